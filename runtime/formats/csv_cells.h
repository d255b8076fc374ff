#pragma once
#include <cstdint>
#include <string_view>

namespace tdl::runtime {

/// What a cell says.
struct Reading {
  enum class Kind : std::uint8_t { text, missing, number };
  Kind kind = Kind::text;
  double value = 0;
  char decimal_mark = 0;  // '.' or ',', if the cell shows one or implies one by how it groups thousands
  /// As in `1,234`, whose mark may instead separate thousands.
  bool is_ambiguous = false;
};

Reading read_cell(std::string_view cell);

/// A missing value to most writers, but zero in accounts.
bool is_dash(std::string_view cell);

}  // namespace tdl::runtime
