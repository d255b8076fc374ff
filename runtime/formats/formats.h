// The readers and writers behind runtime/files.h. Their errors leave it to the caller to name the file.
#pragma once
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/structure.h"

namespace tdl::runtime {

/// Why an entry cannot be used. The rest of its file still can.
struct Unusable {
  std::string reason;
};

struct Entry {
  std::string name;
  std::variant<Tensor, Unusable> content;
  bool is_complex = false;  // see base/complex.h
};
using Entries = std::vector<Entry>;

/// A doubt about how a text file was read.
struct Warning {
  std::size_t line;
  std::string message;
};
using Warnings = std::vector<Warning>;

Entries read_npy(const std::string& path);
Entries read_npz(const std::string& path);
Entries read_safetensors(const std::string& path);
Entries read_shards(const std::string& index_path, std::vector<std::string>& shard_paths);
Entries read_idx(const std::string& path);
/// `[height, width]` for grey, or else with an axis of 2 to 4 channels. The content says if it is PNG or
/// JPEG.
Entries read_image(const std::string& path);
/// The named columns, or a matrix whose name is empty.
Entries read_csv(const std::string& path, bool may_be_aligned, Warnings& warnings);

void write_npy(const std::string& path, const Tensor& tensor, bool is_complex);
void write_npz(const std::string& path, const Tree& value);
void write_safetensors(const std::string& path, const Tree& value);
void write_idx(const std::string& path, const Tensor& tensor, bool compress);
void write_png(const std::string& path, const Tensor& tensor);
void write_csv(const std::string& path, const Tree& value, char delimiter, bool compress);

/// Copies the next bytes of a stream, all of which are there.
using ReadBytes = std::function<void(void* destination, std::size_t count)>;
/// The fields of a structured array, or else a tensor whose name is empty.
Entries decode_npy(const ReadBytes& read, std::size_t size);
std::string npy_header(const Tensor& tensor, bool is_complex);

inline std::string_view bytes_of(const Tensor& tensor) { return {tensor.as<char>(), tensor.bytes()}; }

/// Deflate packs no more than this many bytes into one, which bounds what a compressed file can hold.
constexpr std::size_t greatest_deflate_ratio = 1032;

}  // namespace tdl::runtime
