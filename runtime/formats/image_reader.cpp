#include <fmt/core.h>
#include <png.h>
#include <turbojpeg.h>

#include <cstring>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {
namespace {

Tensor allocate_image(std::int64_t height, std::int64_t width, std::int64_t channels) {
  constexpr std::int64_t most_pixels = 1 << 28;
  if (height * width > most_pixels)
    throw Error(fmt::format("it has {} by {} pixels, which is past the limit of 2^28", height, width));
  return Tensor::allocate(ElementType::u8,
                          channels == 1 ? std::vector{height, width} : std::vector{height, width, channels});
}

/// The samples as they are stored, with no change of gamma.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : rest_(bytes) { png_set_read_fn(png_, this, take); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Tensor read() {
    png_read_info(png_, info_);
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png_);
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png_, info_) < 8)
      png_set_expand_gray_1_2_4_to_8(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const std::int64_t height = png_get_image_height(png_, info_);
    const Tensor image =
        allocate_image(height, png_get_image_width(png_, info_), png_get_channels(png_, info_));
    const bool is_wide = png_get_bit_depth(png_, info_) == 16;
    const Tensor stored = is_wide ? Tensor::allocate(ElementType::u8, {2 * image.count()}) : image;
    for (std::int64_t row = 0; row < passes * height; ++row)
      png_read_row(png_, stored.as<png_byte>() + row % height * png_get_rowbytes(png_, info_), nullptr);
    if (!is_wide) return image;
    const Tensor wide = Tensor::allocate(ElementType::i32, image.shape);
    for (std::int64_t k = 0, count = wide.count(); k < count; ++k)
      wide.as<std::int32_t>()[k] = png_get_uint_16(stored.as<png_byte>() + 2 * k);
    return wide;
  }

 private:
  static void take(png_struct* png, png_byte* destination, std::size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) throw Error("it is truncated: it ends inside the image");
    std::memcpy(destination, rest.data(), count);
    rest.remove_prefix(count);
  }

  [[noreturn]] static void fail(png_struct* /*png*/, const char* message) {
    throw Error(fmt::format("it is a damaged PNG: {}", message));
  }

  std::string_view rest_;
  png_struct* png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, [](png_struct*, const char*) {});
  png_info* info_ = png_create_info_struct(png_);
};

Tensor read_jpeg(const MappedFile& file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto succeed = [&](int status) {
    if (status != 0) throw Error(fmt::format("it is a damaged JPEG: {}", tjGetErrorStr2(decoder.get())));
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data.get());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  succeed(tjDecompressHeader3(decoder.get(), bytes, file.size, &width, &height, &subsampling, &colours));
  if (colours == TJCS_CMYK || colours == TJCS_YCCK) throw Error("it is a JPEG in CMYK; save it in RGB");
  const Tensor image = allocate_image(height, width, colours == TJCS_GRAY ? 1 : 3);
  succeed(tjDecompress2(decoder.get(), bytes, file.size, image.as<unsigned char>(), width, 0, height,
                        colours == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB,
                        TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS));
  return image;
}

}  // namespace

Entries read_image(const std::string& path) {
  const MappedFile file = map_file(path);
  if (file.text().starts_with("\x89PNG")) return {{"", PngReader(file.text()).read()}};
  if (file.text().starts_with("\xFF\xD8")) return {{"", read_jpeg(file)}};
  throw Error("it does not start as a PNG or a JPEG does");
}

}  // namespace tdl::runtime
