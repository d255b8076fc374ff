#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/formats/npy_type.h"

namespace tdl::runtime {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;

const PythonLiteral& value_of(const PythonLiteral& header, std::string_view key) {
  for (std::size_t k = 0; k + 1 < header.items.size(); k += 2) {
    if (header.items[k].text == key) return header.items[k + 1];
  }
  throw Error(fmt::format("its header has no '{}'", key));
}

/// The bytes between neighbours along each axis.
std::vector<std::size_t> strides_of(const std::vector<std::int64_t>& shape, std::size_t width,
                                    bool is_column_major) {
  std::vector<std::size_t> strides(shape.size());
  for (std::size_t k = 0; k < shape.size(); ++k) {
    const std::size_t axis = is_column_major ? k : shape.size() - 1 - k;
    strides[axis] = std::exchange(width, width * static_cast<std::size_t>(shape[axis]));
  }
  return strides;
}

Tensor allocate_bytes(std::size_t size) {
  return Tensor::allocate(ElementType::u8, {static_cast<std::int64_t>(size)});
}

/// A dense, row-major copy of elements that are `width` bytes wide, the first of which is at `source`.
Tensor gather(const Tensor& bytes, std::size_t source, std::size_t width,
              const std::vector<std::int64_t>& shape, const std::vector<std::size_t>& strides) {
  const std::size_t size = stored_bytes(width, shape);
  const Tensor dense = allocate_bytes(size);
  std::vector<std::int64_t> index(shape.size(), 0);
  for (std::size_t target = 0; target < size; target += width) {
    std::memcpy(dense.data.get() + target, bytes.data.get() + source, width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      source += strides[axis];
      if (++index[axis] < shape[axis]) break;
      source -= strides[axis] * static_cast<std::size_t>(std::exchange(index[axis], 0));
    }
  }
  return dense;
}

std::variant<Tensor, Unusable> decode_field(const NpyType::Field& field, const Tensor& bytes,
                                            std::vector<std::int64_t> shape,
                                            std::vector<std::size_t> strides) {
  if (const auto* unusable = std::get_if<Unusable>(&field.type)) return *unusable;
  const auto type = std::get<StoredType>(field.type);
  if (field.name.empty() && !field.is_complex && strides == strides_of(shape, type.width, false))
    return decode(type, shape, bytes.data);
  shape.insert(shape.end(), field.shape.begin(), field.shape.end());
  strides.insert(strides.end(), field.strides.begin(), field.strides.end());
  return decode(type, shape, gather(bytes, field.offset, type.width, shape, strides).data);
}

}  // namespace

Entries decode_npy(const ReadBytes& read, std::size_t size) {
  const auto take = [&](std::size_t count) {
    if (count > size) throw Error("it is truncated: it ends inside its header");
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    size -= count;
    return bytes;
  };
  const std::string start = take(std::min(size, magic.size()));
  if (start.starts_with('\x80'))
    throw Error("it is a Python pickle, which is never loaded; write it with numpy.save");
  if (!magic.starts_with(start)) throw Error("it is not a NumPy array: it does not start with \\x93NUMPY");
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) throw Error(fmt::format("its .npy version is {}, not 1, 2 or 3", version));
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > longest_header)
    throw Error(
        fmt::format("its header claims {} bytes, which is past the limit of {}", length, longest_header));
  const PythonLiteral header = parse_python_literal(take(length), /*is_latin1=*/version < 3);

  const NpyType type = parse_npy_type(value_of(header, "descr"));
  if (type.fields.empty()) return {{"", Unusable{"it is a structured array with no fields"}}};
  if (const auto* unusable = std::get_if<Unusable>(&type.fields[0].type);
      unusable != nullptr && type.fields[0].name.empty()) {
    return {{"", *unusable}};
  }
  const std::size_t width = type.width.value_or(0);
  const bool is_column_major = value_of(header, "fortran_order").text == "True";
  const std::vector<std::int64_t> shape = parse_npy_shape(value_of(header, "shape"));
  if (const std::size_t needed = stored_bytes(width, shape); needed != size) {
    throw Error(fmt::format("it is {}: its shape needs {} bytes of data, but it has {}",
                            needed > size ? "truncated" : "inconsistent", needed, size));
  }
  const Tensor bytes = allocate_bytes(size);
  read(bytes.data.get(), size);
  Entries entries;
  for (const NpyType::Field& field : type.fields)
    entries.push_back({field.name,
                       decode_field(field, bytes, shape, strides_of(shape, width, is_column_major)),
                       field.is_complex});
  return entries;
}

std::string npy_header(const Tensor& tensor, bool is_complex) {
  constexpr std::size_t alignment = 64;
  std::string shape;
  for (const std::int64_t size : std::span(tensor.shape).first(tensor.shape.size() - (is_complex ? 1 : 0)))
    shape += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                   is_complex ? fmt::format("<c{}", 2 * byte_size(tensor.element))
                                              : npy_type_code(stored_type_of(tensor.element)),
                                   shape);
  const std::size_t unpadded = magic.size() + 4 + header.size() + 1;
  header += std::string((alignment - unpadded % alignment) % alignment, ' ') + '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

Entries read_npy(const std::string& path) {
  const MappedFile file = map_file(path);
  std::size_t position = 0;
  const ReadBytes read = [&](void* destination, std::size_t count) {
    position += file.text().copy(static_cast<char*>(destination), count, position);
  };
  return decode_npy(read, file.size);
}

void write_npy(const std::string& path, const Tensor& tensor, bool is_complex) {
  write_file(path, {npy_header(tensor, is_complex), bytes_of(tensor)});
}

}  // namespace tdl::runtime
