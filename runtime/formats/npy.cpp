#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/formats/stored_type.h"

namespace tdl::runtime {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;
constexpr std::size_t greatest_rank = 64;

constexpr std::array<std::pair<char, StoredType::Kind>, 4> type_codes{{
    {'f', StoredType::Kind::floating},
    {'i', StoredType::Kind::signed_integer},
    {'u', StoredType::Kind::unsigned_integer},
    {'b', StoredType::Kind::boolean},
}};

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The text from the value of `key` on, in the Python dictionary that is the header.
std::string_view value_of(std::string_view header, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const std::size_t start = header.rfind(fmt::format("{0}{1}{0}", quote, key));
    if (start == std::string_view::npos) continue;
    header.remove_prefix(start + key.size() + 2);
    skip_any_of(header, ": ");
    if (!header.empty()) return header;
    break;
  }
  throw Error(fmt::format("its header has no '{}'", key));
}

std::vector<std::int64_t> parse_shape(std::string_view text) {
  std::vector<std::int64_t> shape;
  for (skip_any_of(text, "( "); !text.starts_with(')'); skip_any_of(text, "L, ")) {
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
    if (failure != std::errc()) throw Error("the shape in its header is malformed");
    if (shape.size() > greatest_rank)
      throw Error(fmt::format("it has more than the limit of {} axes", greatest_rank));
    text.remove_prefix(static_cast<std::size_t>(end - text.begin()));
  }
  return shape;
}

std::variant<StoredType, Unusable> parse_type(std::string_view text) {
  if (text.starts_with('['))
    return Unusable{"it is a structured array; save each field as an array of its own"};
  const std::string_view description = text.substr(1, text.find(text[0], 1) - 1);
  std::string_view code = description;
  skip_any_of(code, "<>|=");
  if (code.starts_with('O')) {
    return Unusable{
        "it is a pickled array of Python objects, which is never loaded; save an array of numbers"};
  }
  for (const auto& [letter, kind] : type_codes) {
    for (const std::size_t width : {1, 2, 4, 8, 16}) {
      const bool exists =
          letter == 'f' ? width > 1 && width <= sizeof(long double) : width <= (letter == 'b' ? 1 : 8);
      if (exists && code == fmt::format("{}{}", letter, width)) {
        return StoredType{kind, width, description.starts_with('>')};
      }
    }
  }
  const bool is_text = code.starts_with('U') || code.starts_with('S');
  return Unusable{fmt::format("its elements are {} (NumPy type '{:.20}')",
                              is_text                 ? "text"
                              : code.starts_with('c') ? "complex"
                                                      : "not numbers",
                              description)};
}

/// `columns` holds the elements with the first index varying fastest.
Tensor to_row_major(const Tensor& columns) {
  const Tensor rows = Tensor::allocate(columns.element, columns.shape);
  const std::size_t rank = rows.shape.size();
  const std::size_t width = byte_size(rows.element);
  std::vector<std::int64_t> strides(rank, 1);
  for (std::size_t axis = 1; axis < rank; ++axis) strides[axis] = strides[axis - 1] * rows.shape[axis - 1];
  std::vector<std::int64_t> index(rank, 0);
  for (std::int64_t target = 0, source = 0, count = rows.count(); target < count; ++target) {
    std::memcpy(rows.data.get() + target * width, columns.data.get() + source * width, width);
    for (std::size_t axis = rank; axis-- > 0;) {
      source += strides[axis];
      if (++index[axis] < rows.shape[axis]) break;
      source -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return rows;
}

}  // namespace

std::variant<Tensor, Unusable> decode_npy(const ReadBytes& read, std::size_t size) {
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
  const std::string header = take(length);

  const auto parsed = parse_type(value_of(header, "descr"));
  if (const auto* unusable = std::get_if<Unusable>(&parsed)) return *unusable;
  const auto type = std::get<StoredType>(parsed);
  const bool is_column_major = value_of(header, "fortran_order").starts_with("True");
  const std::vector<std::int64_t> shape = parse_shape(value_of(header, "shape"));
  if (const std::size_t needed = stored_bytes(type.width, shape); needed != size) {
    throw Error(fmt::format("it is {}: its shape needs {} bytes of data, but it has {}",
                            needed > size ? "truncated" : "inconsistent", needed, size));
  }
  const Tensor bytes = Tensor::allocate(ElementType::u8, {static_cast<std::int64_t>(size)});
  read(bytes.data.get(), size);
  auto content = decode(type, shape, bytes.data);
  if (auto* tensor = std::get_if<Tensor>(&content); tensor != nullptr && is_column_major) {
    *tensor = to_row_major(*tensor);
  }
  return content;
}

std::string npy_header(const Tensor& tensor) {
  constexpr std::size_t alignment = 64;
  const StoredType type = stored_type_of(tensor.element);
  const char code =
      std::ranges::find_if(type_codes, [&](const auto& pair) { return pair.second == type.kind; })->first;
  std::string shape;
  for (const std::int64_t size : tensor.shape) shape += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   type.width == 1 ? '|' : '<', code, type.width, shape);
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
  return {{"", decode_npy(read, file.size)}};
}

void write_npy(const std::string& path, const Tensor& tensor) {
  write_file(path, {npy_header(tensor), bytes_of(tensor)});
}

}  // namespace tdl::runtime
