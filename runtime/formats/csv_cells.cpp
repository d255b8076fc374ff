#include "runtime/formats/csv_cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <utility>

namespace tdl::runtime {
namespace {

constexpr auto missing_words = std::to_array<std::string_view>(
    {"", "?", ".", "..", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "missing", "\\N"});
constexpr std::string_view digits = "0123456789";

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  if (end != text.begin() && end != text.end() && *end == 'D' && text.find('.') != std::string_view::npos) {
    return parse_plain(std::string(text.begin(), end) + 'E' + std::string(end + 1, text.end()));  // Fortran
  }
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
  if (text.find_first_of(digits) > 1) return {};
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
  // Fortran fills a field with stars when it has no number that fits.
  const bool is_starred = cell.size() > 2 && cell.find_first_not_of('*') == std::string_view::npos;
  if (is_starred || is_dash(cell) || std::ranges::count(missing_words, cell) > 0) {
    return {Reading::Kind::missing, std::numeric_limits<double>::quiet_NaN()};
  }
  if (cell == "true" || cell == "True" || cell == "TRUE") return {Reading::Kind::number, 1};
  if (cell == "false" || cell == "False" || cell == "FALSE") return {Reading::Kind::number, 0};
  return {};
}

bool is_dash(std::string_view cell) {
  return cell == "-" || cell == "--" || cell == "\u2013" || cell == "\u2014";
}

}  // namespace tdl::runtime
