// Chooses the delimiter, by splitting the start of the text at each in turn.
#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "base/diagnostic.h"
#include "runtime/formats/csv_sheet.h"

namespace tdl::runtime {
namespace {

using Kind = Reading::Kind;
using Row = Sheet::Row;

/// Whole lines, which hold enough that is no comment.
std::string_view sample_of(std::string_view text) {
  constexpr std::size_t wanted_bytes = 1 << 16;
  constexpr std::size_t wanted_lines = 4;
  std::size_t end = 0;
  for (std::size_t bytes = 0, lines = 0;
       end < text.size() && (bytes < wanted_bytes || lines < wanted_lines);) {
    const std::size_t length = line_length(text.substr(end));
    if (text[end] != '#') {
      bytes += length;
      ++lines;
    }
    end += length;
  }
  return text.substr(0, end);
}

/// What one delimiter makes of the sample.
struct Trial {
  Trial(std::string_view sample, char delimiter)
      : sheet(sample, delimiter),
        rows(sheet.sample(std::numeric_limits<std::size_t>::max())),
        table(sheet.heaviest_block(rows, 2)) {
    bool is_in_data = false;
    for (const Row& row : rows) {
      const std::size_t bytes_before = numeric_bytes;
      bool row_has_text = false;
      bool row_has_comma = false;
      for (std::size_t column = 0; column < row.width; ++column) {
        const std::string_view cell = sheet.cell(row, column);
        const Kind kind = read_cell(cell).kind;
        numeric_bytes += kind == Kind::number ? cell.size() : 0;
        if (!cell.empty() && row.width == table.width) filled_columns.insert(column);
        row_has_text |= kind == Kind::text;
        row_has_comma |= kind == Kind::text && cell.find(',') != std::string_view::npos;
      }
      const bool has_number = numeric_bytes > bytes_before;
      split_rows += row.width > 1 ? 1 : 0;
      lone_numbers += row.width == 1 && has_number ? 1 : 0;
      is_in_data |= has_number && row.width > 1;
      has_header |= !is_in_data && row.width == table.width;
      is_ragged |= is_in_data && row.width != table.width;
      has_text |= is_in_data && row_has_text;
      has_comma_in_text |= is_in_data && row_has_comma;
    }
  }

  bool splits_most_rows() const { return split_rows * 2 >= rows.size(); }

  Sheet sheet;
  std::vector<Row> rows;
  Sheet::Block table;
  std::size_t numeric_bytes = 0;
  std::size_t split_rows = 0;
  std::size_t lone_numbers = 0;
  std::set<std::size_t> filled_columns;
  bool has_header = false;
  // From the first row of data on:
  bool is_ragged = false;
  bool has_text = false;
  bool has_comma_in_text = false;
};

/// Whether the tabs of `marked` only align columns, or its commas are decimal, as in `1,5 2,5`.
bool is_better_spaced(const Trial& marked, const Trial& spaced, bool may_be_aligned) {
  if (spaced.table.rows < marked.table.rows || spaced.is_ragged) return false;
  const char delimiter = marked.sheet.delimiter();
  if (delimiter == '\t' && marked.is_ragged)
    return spaced.table.width >= marked.table.width || !spaced.has_text;
  if (marked.has_header) return false;
  if (!marked.has_text) {
    return delimiter == '\t' && may_be_aligned && marked.filled_columns.size() == spaced.table.width &&
           marked.table.width > spaced.table.width;
  }
  return !spaced.has_text || (delimiter == ',' && marked.table.width > 2 && !spaced.has_comma_in_text);
}

char choose_delimiter(std::string_view sample, bool may_be_aligned, Warnings& warnings) {
  std::vector<Trial> trials;
  for (const char delimiter : {',', '\t', ';', '|'}) trials.emplace_back(sample, delimiter);
  const Trial spaced(sample, ' ');
  const Trial& commas = trials.front();

  // Were a delimiter tried that is nowhere in the table, `1,5` would pass for one number.
  const Trial* best = &*std::ranges::max_element(trials, {}, [&](const Trial& trial) {
    return std::tuple(&trial == &commas || trial.splits_most_rows(), trial.numeric_bytes, trial.split_rows);
  });
  if (best->splits_most_rows() && best->table.rows > 0)
    return is_better_spaced(*best, spaced, may_be_aligned) ? ' ' : best->sheet.delimiter();

  // The table is under a long preface, or has spaces between its cells, or has one column.
  const Trial* table = &*std::ranges::max_element(
      trials, {}, [](const Trial& trial) { return std::pair(trial.table.weight, trial.numeric_bytes); });
  if (spaced.table.weight > table->table.weight) table = &spaced;
  if (table->table.rows == 0 || table->table.rows < commas.lone_numbers) return best->sheet.delimiter();
  if (table->table.rows > commas.lone_numbers) return table->sheet.delimiter();
  const bool is_one_column = table != &spaced || spaced.is_ragged || spaced.rows[0].width == 1;
  if (is_one_column) return best->sheet.delimiter();
  const auto lone = std::ranges::find_if(
      commas.rows, [&](const Row& row) { return commas.sheet.reading(row, 0).kind == Kind::number; });
  if (!spaced.has_text && commas.sheet.cell(*lone, 0).find(' ') != std::string_view::npos) {
    warnings.push_back({lone->line,
                        "each space is read as separating cells, though it may separate "
                        "thousands; tabs or commas between cells would settle it"});
    return ' ';
  }
  return best->sheet.delimiter();
}

/// Without a last line such as `[2 rows x 3 columns]`, which pandas prints under a frame.
std::string_view without_printed_size(std::string_view text) {
  const std::string_view filled = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::size_t last_line = filled.find_last_of("\r\n") + 1;
  std::string words(filled.substr(last_line));
  std::erase_if(words, [](char byte) { return byte == ' ' || (byte >= '0' && byte <= '9'); });
  return words == "[rowsxcolumns]" ? text.substr(0, last_line) : text;
}

}  // namespace

Sheet parse_sheet(std::string_view text, bool may_be_aligned, Warnings& warnings) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.ends_with('\x1A')) text.remove_suffix(1);  // how DOS ends a file
  if (text.find('\0') != std::string_view::npos)
    throw Error("it is not UTF-8 text; save it as \"CSV UTF-8\"");
  text = without_printed_size(text);
  if (text.starts_with("sep=") && text.size() > 4)  // Excel's declaration
    return {text.substr(line_length(text)), text[4], 2};
  return {text, choose_delimiter(sample_of(text), may_be_aligned, warnings)};
}

}  // namespace tdl::runtime
