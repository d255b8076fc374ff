#include <fmt/core.h>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/format.h"
#include "runtime/formats/csv_cells.h"
#include "runtime/formats/formats.h"
#include "runtime/formats/gzip.h"

namespace tdl::runtime {
namespace {

std::string header_cell(const std::string& name) {
  if (name.find_first_of(",;|\t\"\r\n") == std::string::npos && read_cell(name).kind == Reading::Kind::text)
    return name;
  std::string cell = "\"";
  for (const char byte : name) cell.append(byte == '"' ? 2 : 1, byte);
  return cell + '"';
}

std::int64_t row_count(const Tensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape[0]; }

void check_is_table(const Tree& value, const std::vector<std::string>& names) {
  const auto refuse = [](const std::string& reason) {
    return Error(reason, {},
                 {{Note::Kind::help,
                   "a table is a matrix, or a struct or tuple of vectors of one "
                   "length; .npz and .safetensors hold any value"}});
  };
  if (names.empty()) throw refuse("the value holds no tensor");
  const bool is_lone = value.structure.kind == Structure::Kind::leaf;
  for (std::size_t k = 0; k < names.size(); ++k) {
    const Tensor& leaf = value.leaves[k];
    if (leaf.shape.size() > (is_lone ? 2 : 1)) {
      throw refuse(fmt::format("{} is {}", is_lone ? "the value" : "'" + names[k] + "'", type_text(leaf)));
    }
    if (row_count(leaf) != row_count(value.leaves[0])) {
      throw refuse(fmt::format("'{}' has {} rows, but '{}' has {}", names[0], row_count(value.leaves[0]),
                               names[k], row_count(leaf)));
    }
  }
}

}  // namespace

void write_csv(const std::string& path, const Tree& value, char delimiter, bool compress) {
  const std::vector<std::string> names = value.structure.leaf_paths();
  check_is_table(value, names);
  std::string text;
  // A tuple's names would read back as a row of numbers.
  if (value.structure.kind == Structure::Kind::record) {
    for (const std::string& name : names) text += header_cell(name) + delimiter;
    text.back() = '\n';
  }
  for (std::int64_t row = 0; row < row_count(value.leaves[0]) && value.leaves[0].count() > 0; ++row) {
    for (const Tensor& leaf : value.leaves) {
      const std::int64_t width = leaf.shape.size() == 2 ? leaf.shape[1] : 1;
      for (std::int64_t k = 0; k < width; ++k) text += to_string(leaf.get(row * width + k)) + delimiter;
    }
    if (!text.empty()) text.back() = '\n';
  }
  (compress ? write_gzipped_file : write_file)(path, {text});
}

}  // namespace tdl::runtime
