#include "runtime/formats/gzip.h"

#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

constexpr unsigned buffer_bytes = 1U << 17U;

std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> open_stream(const std::string& path, const char* mode) {
  gzFile_s* stream = gzopen(path.c_str(), mode);
  if (stream == nullptr) throw Error(std::strerror(errno));
  gzbuffer(stream, buffer_bytes);
  return {stream, gzclose};
}

}  // namespace

GzipReader::GzipReader(const std::string& path) : stream_(open_stream(path, "rbe")) {}

bool GzipReader::is_compressed() const { return gzdirect(stream_.get()) == 0; }

std::size_t GzipReader::read_some(void* destination, std::size_t count) const {
  const std::size_t got = gzfread(destination, 1, count, stream_.get());
  int code = Z_OK;
  gzerror(stream_.get(), &code);
  if (code != Z_OK) throw Error(code == Z_BUF_ERROR ? "it is truncated" : "its compressed data is damaged");
  return got;
}

std::string GzipReader::read_rest() const {
  std::string bytes;
  std::string block(buffer_bytes, '\0');
  while (const std::size_t got = read_some(block.data(), block.size())) bytes.append(block, 0, got);
  return bytes;
}

void write_gzipped_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  auto stream = open_stream(path, "wbe");
  for (const std::string_view piece : pieces) {
    if (gzfwrite(piece.data(), 1, piece.size(), stream.get()) != piece.size())
      throw Error(std::strerror(errno));
  }
  if (gzclose(stream.release()) != Z_OK) throw Error(std::strerror(errno));
}

}  // namespace tdl::runtime
