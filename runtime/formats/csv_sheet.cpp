// Splits text into cells. Real files break RFC 4180's rules for quotes in two ways, which only the width of
// the table tells apart:
//
//     "He said "no" twice, loudly",1     the quotes inside are not doubled
//     "Heat" remake,1                    the first quote opens nothing
#include "runtime/formats/csv_sheet.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace tdl::runtime {
namespace {

using Kind = Reading::Kind;

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

std::string_view without_padding(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

/// Such as `#N/A` and `#DIV/0!`, which start no comment.
bool starts_with_spreadsheet_error(std::string_view text) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"#N/A", "#DIV/0!", "#VALUE!", "#REF!",
                                                                     "#NUM!", "#NULL!", "#NAME?"},
                             [&](std::string_view error) { return text.starts_with(error); });
}

/// One row as it stands in the text.
struct Record {
  struct Cell {
    std::string_view text;
    bool is_quoted;
  };
  std::vector<Cell> cells;
  std::size_t length = 0;  // with its line end
  bool spans_lines = false;
  bool is_marked = false;  // as a comment is
  bool is_like_prose = false;
  bool has_inner_quote = false;    // that is not doubled
  bool has_inner_opening = false;  // such a one, where it would open a cell
  bool has_open_quote = false;
};

/// Splits the first row of a text.
class RowSplitter {
 public:
  /// Unless `keeps_to_line`, a quoted cell runs to the first quote that ends a cell.
  RowSplitter(std::string_view text, char delimiter, bool keeps_to_line, Record& record)
      : text_(text), delimiter_(delimiter), keeps_to_line_(keeps_to_line), record_(record) {}

  void split() {
    record_.cells.clear();
    record_ = {std::move(record_.cells)};
    std::size_t at = after_blanks(0);
    record_.is_marked = starts_comment(at);
    while (is_spaced() && starts_comment(at)) at = after_blanks(at + 1);
    while (!is_spaced() || !(is_row_end(at) || (!record_.is_marked && starts_comment(at)))) {
      at = after_blanks(take_cell(at));
      if (is_spaced()) continue;
      if (is_row_end(at)) break;
      record_.is_like_prose |= !is_row_end(at + 1) && is_blank(text_[at + 1]);
      at = after_blanks(at + 1);
    }
    record_.length = at + line_length(text_.substr(at));
  }

 private:
  bool is_spaced() const { return delimiter_ == ' '; }
  bool is_blank(char byte) const {
    return byte == ' ' || byte == '\f' || (byte == '\t' && delimiter_ != byte);
  }
  bool is_delimiter(char byte) const { return is_spaced() ? is_blank(byte) : byte == delimiter_; }
  bool is_row_end(std::size_t at) const { return at == text_.size() || is_line_end(text_[at]); }

  std::size_t after_blanks(std::size_t at) const {
    while (at < text_.size() && is_blank(text_[at])) ++at;
    return at;
  }

  bool starts_comment(std::size_t at) const {
    if (is_row_end(at)) return false;
    if (text_[at] == '#') return !starts_with_spreadsheet_error(text_.substr(at));
    return text_[at] == '%' && is_spaced() && record_.cells.empty();
  }

  bool ends_cell(std::size_t quote) const {
    const std::size_t next = is_spaced() ? quote + 1 : after_blanks(quote + 1);
    return is_row_end(next) || is_delimiter(text_[next]);
  }

  bool starts_cell(std::size_t quote) const {
    const std::size_t before = text_.find_last_not_of(is_spaced() ? "\"" : "\" ", quote);
    return before == std::string_view::npos || is_line_end(text_[before]) || is_delimiter(text_[before]);
  }

  /// The quote that pairs with `opening`. Only within a line may it stand before the cell's end.
  std::optional<std::size_t> closing_quote(std::size_t opening) {
    for (std::size_t at = opening + 1; at < text_.size(); ++at) {
      if (is_line_end(text_[at])) {
        if (keeps_to_line_) break;
        record_.spans_lines = true;
      }
      if (text_[at] != '"' && text_[at] != '\\') continue;
      const std::string_view pair = text_.substr(at, 2);
      const bool is_escape = pair == "\\\"";  // as R writes a quote
      record_.has_inner_quote |= is_escape;
      if (pair == "\"\"" || (keeps_to_line_ && is_escape)) {
        ++at;
      } else if (text_[at] == '"') {
        if (ends_cell(at)) return at;
        record_.has_inner_quote = true;
        const bool is_opening = starts_cell(at);
        record_.has_inner_opening |= is_opening;
        if (is_opening && (keeps_to_line_ || record_.spans_lines)) break;
        if (keeps_to_line_) return at;
      }
    }
    return std::nullopt;
  }

  /// Returns the cell's end.
  std::size_t take_cell(std::size_t start) {
    std::size_t end = start;
    if (!is_row_end(start) && text_[start] == '"' && (keeps_to_line_ || !record_.has_open_quote)) {
      const std::optional<std::size_t> closing = closing_quote(start);
      if (closing && ends_cell(*closing)) {
        record_.cells.push_back({text_.substr(start + 1, *closing - start - 1), true});
        return *closing + 1;
      }
      record_.has_open_quote |= !closing;
      end = closing.value_or(start);
    }
    while (!is_row_end(end) && !is_delimiter(text_[end])) ++end;
    std::string_view cell = text_.substr(start, end - start);
    if (const std::size_t note = is_row_end(end) ? cell.find(" #") : std::string_view::npos;
        note != std::string_view::npos &&
        read_cell(without_padding(cell.substr(0, note))).kind == Kind::number) {
      cell = cell.substr(0, note);
    }
    while (!cell.empty() && is_blank(cell.back())) cell.remove_suffix(1);
    record_.cells.push_back({cell, false});
    return end;
  }

  std::string_view text_;
  char delimiter_;
  bool keeps_to_line_;
  Record& record_;
};

/// `#ff0000,3` is data, and `#note`, `# 1,3` and `#t,x` are not.
bool is_comment(const Record& record, char delimiter) {
  if (!record.is_marked || delimiter == ' ') return record.is_marked;
  const std::string_view first = record.cells[0].text;
  return first == "#" || first.starts_with("# ") ||
         std::ranges::all_of(std::span(record.cells).subspan(1), [](const Record::Cell& cell) {
           return cell.text.empty() || read_cell(cell.text).kind == Kind::text;
         });
}

/// `width` is that of the row before.
void split_row(std::string_view text, char delimiter, std::size_t width, Record& record) {
  RowSplitter(text, delimiter, false, record).split();
  const bool is_broken = record.has_open_quote || (record.spans_lines && is_comment(record, delimiter));
  if (!is_broken && !record.has_inner_quote) return;
  Record line;
  RowSplitter(text, delimiter, true, line).split();
  const bool whole_fits = record.cells.size() == width;
  const bool line_fits = line.cells.size() == width;
  bool takes_line = line_fits && !whole_fits;
  if (record.spans_lines && !is_broken) {
    Record next;
    RowSplitter(text.substr(line.length), delimiter, true, next).split();
    takes_line =
        !whole_fits ||
        (line_fits && (next.cells.size() == width || next.is_marked || is_line_end(text[line.length])));
  } else if (record.has_inner_opening) {
    takes_line = line_fits || !whole_fits;
  }
  if (is_broken || takes_line) record = std::move(line);
}

/// Whether each line of a well-formed row would be a row itself, as between two stray quotes.
bool is_several_rows(std::string_view text, char delimiter, std::size_t width) {
  for (Record line; !text.empty(); text.remove_prefix(line.length)) {
    RowSplitter(text, delimiter, true, line).split();
    const auto is_number = [](const Record::Cell& cell) { return read_cell(cell.text).kind == Kind::number; };
    if (line.length > 2 && (line.cells.size() != width || std::ranges::none_of(line.cells, is_number)))
      return false;
  }
  return true;
}

std::size_t count_lines(std::string_view text) {
  std::size_t lines = 0;
  for (; !text.empty(); ++lines) text.remove_prefix(line_length(text));
  return lines;
}

void append_cell(std::string& text, const Record::Cell& cell) {
  std::string_view rest = without_padding(cell.text);
  for (std::size_t at = 0; cell.is_quoted && (at = rest.find("\"\"")) != std::string_view::npos;) {
    text += rest.substr(0, at + 1);
    rest.remove_prefix(at + 2);
  }
  text += rest;
}

/// `source` is the text that `record` was split from.
void append_extents(std::vector<Sheet::Extent>& extents, const Record& record, std::string_view source) {
  const char* at = source.data();
  std::size_t characters = 0;
  const auto characters_before = [&](const char* byte) {
    for (; at < byte; ++at) characters += (*at & 0xC0) == 0x80 ? 0 : 1;
    return characters;
  };
  for (const Record::Cell& cell : record.cells)
    extents.push_back({characters_before(cell.text.begin()), characters_before(cell.text.end())});
}

}  // namespace

std::size_t line_length(std::string_view text) {
  const auto length = static_cast<std::size_t>(std::ranges::find_if(text, is_line_end) - text.begin());
  return std::min(length + (text.substr(length).starts_with("\r\n") ? 2 : 1), text.size());
}

Sheet::Sheet(std::string_view text, char delimiter, std::size_t first_line) : delimiter_(delimiter) {
  Record record;
  for (std::size_t line = first_line, width = 0; !text.empty(); text.remove_prefix(record.length)) {
    split_row(text, delimiter, width, record);
    const std::string_view source = text.substr(0, record.length);
    const Row row{line,
                  is_quoted_.size(),
                  record.cells.size(),
                  is_comment(record, delimiter),
                  record.is_like_prose,
                  record.has_open_quote};
    line += record.spans_lines ? count_lines(source) : 1;
    for (const Record::Cell& cell : record.cells) {
      append_cell(text_, cell);
      offsets_.push_back(text_.size());
      is_quoted_.push_back(cell.is_quoted);
    }
    if (delimiter == ' ') append_extents(extents_, record, source);
    // A lone "" is how pandas writes a missing value in a table of one column.
    if (offsets_[row.first_cell] == text_.size() && !(row.width == 1 && is_quoted(row, 0))) {
      if (row.width > 1) spacer_lines_.push_back(row.line);
      continue;
    }
    rows_.push_back(row);
    if (row.is_comment) continue;
    width = row.width;
    if (record.spans_lines && is_several_rows(source, delimiter, width)) {
      warnings_.push_back({row.line, fmt::format("a quoted cell runs on to line {}, though its lines look "
                                                 "like rows; if they are, remove the stray quotes",
                                                 line - 1)});
    }
  }
}

std::string_view Sheet::cell(const Row& row, std::size_t column) const {
  if (column >= row.width) return {};
  const std::size_t position = row.first_cell + column;
  return std::string_view(text_).substr(offsets_[position], offsets_[position + 1] - offsets_[position]);
}

bool Sheet::is_quoted(const Row& row, std::size_t column) const {
  return column < row.width && is_quoted_[row.first_cell + column];
}

std::size_t Sheet::count(const Row& row, Kind kind) const {
  std::size_t count = 0;
  for (std::size_t column = 0; column < row.width; ++column)
    count += reading(row, column).kind == kind ? 1 : 0;
  return count;
}

std::size_t Sheet::used_width(const Row& row) const {
  std::size_t width = row.width;
  while (width > 0 && cell(row, width - 1).empty()) --width;
  return width;
}

std::vector<Sheet::Row> Sheet::sample(std::size_t limit) const {
  std::vector<Row> rows;
  for (auto row = rows_.begin(); row != rows_.end() && rows.size() < limit; ++row) {
    if (!row->is_comment) rows.push_back(*row);
  }
  return rows;
}

Sheet::Block Sheet::heaviest_block(std::span<const Row> rows, std::size_t least_width) const {
  constexpr std::size_t weight_without_text = 3;
  std::map<std::size_t, Block> blocks;
  for (const Row& row : rows) {
    if (row.width < least_width || count(row, Kind::number) == 0) continue;
    Block& block = blocks[row.width];
    const bool is_pure = row.width > 1 && count(row, Kind::text) == 0;
    block = {row.width, block.rows + 1, block.weight + (is_pure ? weight_without_text : 1)};
  }
  Block heaviest;
  for (const auto& [width, block] : blocks) {
    if (block.weight >= heaviest.weight) heaviest = block;
  }
  return heaviest;
}

}  // namespace tdl::runtime
