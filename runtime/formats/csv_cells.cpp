#include "runtime/formats/csv_cells.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

constexpr std::size_t sample_bytes = 1 << 16;
constexpr std::array missing_words{"", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None"};
constexpr std::string_view digits = "0123456789";

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  if (end != text.end() || text.empty() || text.starts_with('-')) return std::nullopt;
  return failure == std::errc() ? value
                                : std::strtod(std::string(text).c_str(), nullptr);  // beyond f64's range
}

/// Whether `text` is digits in groups of three, as in `12,345,678`.
bool is_grouped(std::string_view text, char separator) {
  const std::size_t first = text.find_first_not_of(digits);
  if (first == 0 || first > 3 || text[0] == '0' || (text.size() - first) % 4 != 0) return false;
  for (std::size_t k = first; k < text.size(); ++k) {
    if ((k - first) % 4 == 0 ? text[k] != separator : digits.find(text[k]) == std::string_view::npos)
      return false;
  }
  return true;
}

Reading read_unsigned(std::string_view text) {
  if (const auto value = parse_plain(text)) {
    const bool has_point = text.find('.') != std::string_view::npos;
    return {Reading::Kind::number, *value, has_point ? '.' : '\0', has_point && is_grouped(text, '.')};
  }
  for (const auto& [mark, separator] : {std::pair(',', '.'), std::pair('.', ',')}) {
    const std::size_t position = text.find(mark);
    std::string whole(text.substr(0, position));
    if (is_grouped(whole, separator)) std::erase(whole, separator);
    if (position != std::string_view::npos) whole += "." + std::string(text.substr(position + 1));
    if (const auto value = parse_plain(whole))
      return {Reading::Kind::number, *value, mark, is_grouped(text, mark)};
  }
  for (const std::string_view space : {" ", "\u00A0", "\u202F", "'"}) {  // these are never a decimal mark
    std::string spaced(text);
    for (std::size_t k = 0; (k = spaced.find(space, k)) != std::string::npos;)
      spaced.replace(k, space.size(), "_");
    if (spaced != text && is_grouped(std::string_view(spaced).substr(0, spaced.find_first_of(".,")), '_')) {
      std::erase(spaced, '_');
      return read_unsigned(spaced);
    }
  }
  return {};
}

/// Spaces and no-break spaces, which libcsv keeps inside quotes.
std::string_view without_padding(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::size_t line_length(std::string_view text) {
  const auto* end = std::ranges::find_if(text, [](char byte) { return byte == '\r' || byte == '\n'; });
  const auto length = static_cast<std::size_t>(end - text.begin());
  return std::min(length + (text.substr(length).starts_with("\r\n") ? 2 : 1), text.size());
}

}  // namespace

Reading read_cell(std::string_view cell) {
  double sign = 1;
  std::string_view magnitude = cell;
  for (const std::string_view prefix : {"-", "+", "\u2212"}) {
    if (!cell.starts_with(prefix)) continue;
    magnitude.remove_prefix(prefix.size());
    sign = prefix == "+" ? 1 : -1;
  }
  if (Reading reading = read_unsigned(magnitude); reading.kind == Reading::Kind::number) {
    reading.value *= sign;
    return reading;
  }
  if (std::ranges::count(missing_words, cell) > 0) {
    return {Reading::Kind::missing, std::numeric_limits<double>::quiet_NaN()};
  }
  if (cell == "true" || cell == "True" || cell == "TRUE") return {Reading::Kind::number, 1};
  if (cell == "false" || cell == "False" || cell == "FALSE") return {Reading::Kind::number, 0};
  return {};
}

Sheet::Sheet(std::string_view text, char delimiter, std::size_t first_line, bool is_sample)
    : delimiter_(delimiter) {
  struct State {
    Sheet& sheet;
    Row row;
    bool is_in_row = false;
    bool has_quotes = false;
  } state{*this, {first_line, 0, 0}};

  const auto end_cell = [](void* bytes, std::size_t size, void* context) {
    State& state = *static_cast<State*>(context);
    state.has_quotes |= bytes != nullptr;
    state.sheet.text_ += without_padding({static_cast<const char*>(bytes), size});
    state.sheet.offsets_.push_back(state.sheet.text_.size());
    ++state.row.width;
  };
  const auto end_row = [](int /*terminator*/, void* context) {
    auto& [sheet, row, is_in_row, has_quotes] = *static_cast<State*>(context);
    // A lone "" is how pandas writes a missing value in a table of one column.
    if (sheet.offsets_[row.first_cell] != sheet.text_.size() || (row.width == 1 && has_quotes))
      sheet.rows_.push_back(row);
    row = {row.line, sheet.offsets_.size() - 1, 0};
    is_in_row = has_quotes = false;
  };

  csv_parser parser{};
  csv_init(&parser, CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  for (std::size_t line = first_line; !text.empty(); ++line) {
    if (!std::exchange(state.is_in_row, true)) state.row.line = line;
    const std::size_t length = line_length(text);
    if (csv_parse(&parser, text.data(), length, end_cell, end_row, &state) != length) {
      throw Error(fmt::format("line {}: {}", line, csv_strerror(csv_error(&parser))));
    }
    text.remove_prefix(length);
  }
  csv_set_opts(&parser, CSV_EMPTY_IS_NULL | CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, end_cell, end_row, &state) != 0 && !is_sample) {
    throw Error(
        fmt::format("line {}, column {}: a quote is never closed", state.row.line, state.row.width + 1));
  }
}

Sheet Sheet::parse(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos)
    throw Error("it is not UTF-8 text; save it as \"CSV UTF-8\"");
  if (text.starts_with("sep=") && text.size() > 4) {  // Excel's declaration
    return {text.substr(line_length(text)), text[4], 2, false};
  }
  char best = ',';
  std::pair<std::size_t, std::size_t> best_score;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    const Sheet sample(text.substr(0, sample_bytes), delimiter, 1, true);
    const auto split_rows = static_cast<std::size_t>(
        std::ranges::count_if(sample.rows_, [](const Row& row) { return row.width > 1; }));
    // Without this, `1,5` would pass for one number under a delimiter that is nowhere in the table.
    if (delimiter != ',' && split_rows * 2 < sample.rows_.size()) continue;
    if (const std::pair score(sample.numeric_bytes(), split_rows); score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  const bool is_spaced = best_score.second == 0 && is_table_of_spaced_numbers(text.substr(0, sample_bytes));
  return {text, is_spaced ? ' ' : best, 1, false};
}

bool Sheet::is_table_of_spaced_numbers(std::string_view sample) {
  if (sample.size() == sample_bytes) sample = sample.substr(0, sample.find_last_of("\r\n"));
  const Sheet spaced(sample, ' ', 1, true);
  const std::vector<Row>& rows = spaced.rows_;
  const auto is_numbers = [](const Sheet& sheet, const Row& row) {
    for (std::size_t column = 0; column < row.width; ++column) {
      if (read_cell(sheet.cell(row, column)).kind != Reading::Kind::number) return false;
    }
    return true;
  };
  const auto fits = [&](const Row& row) {
    return row.width > 1 && row.width == rows[0].width &&
           (is_numbers(spaced, row) || (&row == rows.data() && rows.size() > 1));
  };
  if (rows.empty() || !std::ranges::all_of(rows, fits)) return false;

  const Sheet whole(sample, '|', 1, true);
  const auto data = std::span(whole.rows_).subspan(is_numbers(spaced, rows[0]) ? 0 : 1);
  if (!std::ranges::all_of(data, [&](const Row& row) { return is_numbers(whole, row); })) return true;
  throw Error(
      fmt::format("line {}: a space may separate cells or thousands; save the file with commas between "
                  "cells, and no separators in numbers",
                  rows.back().line));
}

std::string_view Sheet::cell(const Row& row, std::size_t column) const {
  if (column >= row.width) return {};
  const std::size_t position = row.first_cell + column;
  return std::string_view(text_).substr(offsets_[position], offsets_[position + 1] - offsets_[position]);
}

std::size_t Sheet::numeric_bytes() const {
  std::size_t count = 0;
  for (const Row& row : rows_) {
    for (std::size_t column = 0; column < row.width; ++column) {
      if (read_cell(cell(row, column)).kind == Reading::Kind::number) count += cell(row, column).size();
    }
  }
  return count;
}

}  // namespace tdl::runtime
