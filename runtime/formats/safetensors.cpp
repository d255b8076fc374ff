#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/complex.h"
#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/formats/stored_type.h"

namespace tdl::runtime {
namespace {

using Json = nlohmann::json;
using Kind = StoredType::Kind;
using Length = std::uint64_t;  // of the header, which it precedes

constexpr Length longest_header = 100'000'000;

struct NamedType {
  std::string_view name;
  StoredType type;
  bool is_complex = false;  // with parts of that type
};

constexpr std::array<NamedType, 19> types{{
    {"F8_E4M3", {Kind::e4m3, 1}},         {"F8_E4M3FNUZ", {Kind::e4m3_fnuz, 1}},
    {"F8_E5M2", {Kind::e5m2, 1}},         {"F8_E5M2FNUZ", {Kind::e5m2_fnuz, 1}},
    {"F8_E8M0", {Kind::e8m0, 1}},         {"F16", {Kind::floating, 2}},
    {"BF16", {Kind::brain_floating, 2}},  {"F32", {Kind::floating, 4}},
    {"F64", {Kind::floating, 8}},         {"C64", {Kind::floating, 4}, true},
    {"I8", {Kind::signed_integer, 1}},    {"I16", {Kind::signed_integer, 2}},
    {"I32", {Kind::signed_integer, 4}},   {"I64", {Kind::signed_integer, 8}},
    {"U8", {Kind::unsigned_integer, 1}},  {"U16", {Kind::unsigned_integer, 2}},
    {"U32", {Kind::unsigned_integer, 4}}, {"U64", {Kind::unsigned_integer, 8}},
    {"BOOL", {Kind::boolean, 1}},
}};

struct Description {
  std::string name;
  std::string type;
  std::vector<std::int64_t> shape;
  std::size_t begin = 0;
  std::size_t end = 0;
};

std::vector<std::int64_t> naturals(const Json& object, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number_unsigned(); })) {
    throw Error(fmt::format("its '{}' is not a list of non-negative integers", key));
  }
  return list->get<std::vector<std::int64_t>>();
}

Description describe(const std::string& name, const Json& object, std::size_t data_size) {
  const auto type = object.find("dtype");
  if (type == object.end() || !type->is_string()) throw Error("it has no 'dtype'");
  const std::vector<std::int64_t> offsets = naturals(object, "data_offsets");
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1]) {
    throw Error("its 'data_offsets' are not a start and an end");
  }
  Description description{name, type->get<std::string>(), naturals(object, "shape"),
                          static_cast<std::size_t>(offsets[0]), static_cast<std::size_t>(offsets[1])};
  if (description.end > data_size) {
    throw Error(fmt::format("the file is truncated: this ends at byte {} of the data, but there are {}",
                            description.end, data_size));
  }
  if (const auto* known = std::ranges::find(types, description.type, &NamedType::name);
      known != types.end()) {
    if (known->is_complex) description.shape.push_back(2);
    const std::size_t needed = stored_bytes(known->type.width, description.shape);
    if (needed != description.end - description.begin) {
      throw Error(fmt::format("its shape needs {} bytes, but it has {}", needed,
                              description.end - description.begin));
    }
  }
  return description;
}

std::vector<Description> parse_header(std::string_view text, std::size_t data_size) {
  const Json header = Json::parse(text.begin(), text.end(), nullptr, false);
  if (!header.is_object()) throw Error("it is not a safetensors file: its header is not a JSON object");
  std::vector<Description> descriptions;
  for (const auto& [name, object] : header.items()) {
    try {
      if (name != "__metadata__") descriptions.push_back(describe(name, object, data_size));
    } catch (const Error& error) {
      throw Error(fmt::format("entry '{}': {}", name, error.what()));
    }
  }
  std::ranges::stable_sort(descriptions, {}, [](const Description& d) { return std::pair(d.begin, d.end); });
  for (std::size_t k = 1; k < descriptions.size(); ++k) {
    if (descriptions[k].begin < descriptions[k - 1].end) {
      throw Error(
          fmt::format("the data of '{}' and '{}' overlap", descriptions[k - 1].name, descriptions[k].name));
    }
  }
  return descriptions;
}

}  // namespace

Entries read_safetensors(const std::string& path) {
  const MappedFile file = map_file(path);
  if (file.text().starts_with("version https://git-lfs")) {
    throw Error("it is a Git LFS pointer; fetch the real file with `git lfs pull`");
  }
  Length length = 0;
  if (file.size < sizeof length) throw Error("it is truncated: it ends before its header");
  std::memcpy(&length, file.data.get(), sizeof length);
  if (length > file.size - sizeof length) {
    throw Error(
        fmt::format("it is truncated, or not a safetensors file: its header claims {} of its {} bytes",
                    length, file.size));
  }
  if (length > longest_header)
    throw Error(fmt::format("its header of {} bytes is past the limit of {}", length, longest_header));
  const std::size_t start = sizeof length + length;
  Entries entries;
  for (const Description& description :
       parse_header(file.text().substr(sizeof length, length), file.size - start)) {
    const auto* known = std::ranges::find(types, description.type, &NamedType::name);
    if (known == types.end()) {
      entries.push_back(
          {description.name, Unusable{fmt::format("TDL has no type for its {} elements", description.type)}});
    } else {
      const std::shared_ptr<std::byte> bytes(file.data, file.data.get() + start + description.begin);
      entries.push_back({description.name, decode(known->type, description.shape, bytes), known->is_complex});
    }
  }
  return entries;
}

void write_safetensors(const std::string& path, const Tree& value) {
  const std::vector<std::string> names = value.structure.leaf_paths();
  // The format allows no padding, so the widest elements go first to keep all of them aligned.
  std::vector<std::size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t k) { return byte_size(value.leaves[k].element); });

  const std::vector<bool> are_complex = complex_leaves(value.structure);
  Json header = Json::object();
  std::vector<std::string_view> pieces(2);
  std::size_t offset = 0;
  for (const std::size_t k : order) {
    const Tensor& tensor = value.leaves[k];
    Json& entry = header[names[k]];
    entry["dtype"] = std::ranges::find(types, stored_type_of(tensor.element), &NamedType::type)->name;
    entry["shape"] = tensor.shape;
    // The format has no wider complex type, so those stay pairs.
    if (are_complex[k] && tensor.element == ElementType::f32) {
      entry["dtype"] = "C64";
      entry["shape"].erase(tensor.shape.size() - 1);
    }
    entry["data_offsets"] = {offset, offset + tensor.bytes()};
    offset += tensor.bytes();
    pieces.push_back(bytes_of(tensor));
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const Length length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof length};
  pieces[1] = text;
  write_file(path, pieces);
}

}  // namespace tdl::runtime
