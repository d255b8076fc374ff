// This writer is compiled in, so that a library that saves needs no more than zip and zlib.
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <fmt/core.h>
#include <stb/stb_image_write.h>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/format.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {

void write_png(const std::string& path, const Tensor& tensor) {
  const std::vector<std::int64_t>& shape = tensor.shape;
  const std::int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  if (tensor.element != ElementType::u8 || channels > 4 || channels * tensor.count() == 0) {
    throw Error(
        fmt::format("a PNG holds u8[height, width], or that with 1 to 4 channels last, but this is {}",
                    type_text(tensor)),
        {}, {{Note::Kind::help, "for floats from 0 to 1, save `u8(round(255 * clip(x, 0, 1)))`"}});
  }
  // The writer counts bytes in an `int`.
  constexpr std::int64_t most_samples = 1 << 28;
  if (tensor.count() > most_samples) throw Error("the image is past the limit of 2^28 samples");
  int size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
      stbi_write_png_to_mem(tensor.as<unsigned char>(), 0, static_cast<int>(shape[1]),
                            static_cast<int>(shape[0]), static_cast<int>(channels), &size),
      std::free);
  if (!bytes) throw std::bad_alloc();
  write_file(path, {{reinterpret_cast<const char*>(bytes.get()), static_cast<std::size_t>(size)}});
}

}  // namespace tdl::runtime
