#pragma once
#include <cstdint>
#include <string>

namespace tdl::runtime {

enum class Format : std::uint8_t { npy, npz, safetensors, shards, csv, tsv, other_table, idx, png, jpeg };

/// Throws an Error if the name implies none.
Format format_of(const std::string& path);
bool is_gzipped(const std::string& path);

}  // namespace tdl::runtime
