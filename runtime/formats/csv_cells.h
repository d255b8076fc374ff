#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tdl::runtime {

/// The cells of delimited text, without its empty rows.
class Sheet {
 public:
  struct Row {
    std::size_t line;  // where it starts
    std::size_t first_cell;
    std::size_t width;
  };

  /// Takes the delimiter that finds the most numbers. Throws an Error at a quote that is never closed.
  static Sheet parse(std::string_view text);

  char delimiter() const { return delimiter_; }
  const std::vector<Row>& rows() const { return rows_; }
  /// Empty beyond the row's end.
  std::string_view cell(const Row& row, std::size_t column) const;

 private:
  Sheet(std::string_view text, char delimiter, std::size_t first_line, bool is_sample);
  std::size_t numeric_bytes() const;
  /// As numpy.savetxt writes by default. Throws an Error if each row is also one number, such as `10 200`.
  static bool is_table_of_spaced_numbers(std::string_view sample);

  char delimiter_;
  std::string text_;                     // of all cells, end to end
  std::vector<std::size_t> offsets_{0};  // where each cell starts, and the last ends
  std::vector<Row> rows_;
};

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

}  // namespace tdl::runtime
