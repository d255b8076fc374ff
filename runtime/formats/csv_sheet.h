#pragma once
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/csv_cells.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {

/// The cells of delimited text, without its empty rows. The delimiter ' ' is any run of spaces and tabs.
class Sheet {
 public:
  struct Row {
    std::size_t line;  // where it starts
    std::size_t first_cell;
    std::size_t width;
    bool is_comment;      // between spaces, its first cell has lost the `#`
    bool is_like_prose;   // a space follows a delimiter
    bool has_open_quote;  // which was taken for an ordinary character
  };

  Sheet(std::string_view text, char delimiter, std::size_t first_line = 1);

  char delimiter() const { return delimiter_; }
  const std::vector<Row>& rows() const { return rows_; }
  const Warnings& warnings() const { return warnings_; }
  /// The lines of the rows that have nothing but delimiters.
  const std::vector<std::size_t>& spacer_lines() const { return spacer_lines_; }

  /// Empty beyond the row's end.
  std::string_view cell(const Row& row, std::size_t column) const;
  Reading reading(const Row& row, std::size_t column) const { return read_cell(cell(row, column)); }
  bool is_quoted(const Row& row, std::size_t column) const;
  /// Between spaces, the characters of its line before the cell starts, and before it ends.
  struct Extent {
    std::size_t start;
    std::size_t end;
  };
  Extent extent(const Row& row, std::size_t column) const { return extents_[row.first_cell + column]; }
  std::size_t count(const Row& row, Reading::Kind kind) const;
  /// The width without the empty cells at the end.
  std::size_t used_width(const Row& row) const;

  /// The first rows that are no comments, at most `limit` of them.
  std::vector<Row> sample(std::size_t limit) const;

  /// The rows of one width that hold a number.
  struct Block {
    std::size_t width = 0;
    std::size_t rows = 0;
    std::size_t weight = 0;  // in which a row with no text counts for more, since prose has numbers too
  };
  Block heaviest_block(std::span<const Row> rows, std::size_t least_width = 1) const;

 private:
  char delimiter_;
  std::string text_;                     // of all cells, end to end
  std::vector<std::size_t> offsets_{0};  // where each cell starts, and the last ends
  std::vector<bool> is_quoted_;
  std::vector<Extent> extents_;
  std::vector<Row> rows_;
  std::vector<std::size_t> spacer_lines_;
  Warnings warnings_;
};

/// The length of the first line, with its end.
std::size_t line_length(std::string_view text);

/// Splits `text` at the delimiter that finds a table of numbers in it. If `may_be_aligned`, tabs around a
/// column that is always empty are only white space.
Sheet parse_sheet(std::string_view text, bool may_be_aligned, Warnings& warnings);

}  // namespace tdl::runtime
