#pragma once
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct gzFile_s;

namespace tdl::runtime {

/// Reads a gzipped file as what it holds, and any other as it is.
class GzipReader {
 public:
  explicit GzipReader(const std::string& path);

  bool is_compressed() const;
  /// Gives fewer bytes only at the end.
  std::size_t read_some(void* destination, std::size_t count) const;
  std::string read_rest() const;

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

/// As `write_file`.
void write_gzipped_file(const std::string& path, const std::vector<std::string_view>& pieces);

}  // namespace tdl::runtime
