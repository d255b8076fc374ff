// Tells a table's header from the titles and comments around it, and from its first row of data.
#include "runtime/formats/csv_header.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace tdl::runtime {
namespace {

using Kind = Reading::Kind;
using Row = Sheet::Row;

constexpr std::size_t sample_rows = 400;
constexpr std::size_t most_title_rows = 200;

constexpr const char* may_be_units = "this row is skipped, since it seems to give the columns' units";
constexpr const char* may_be_names =
    "this line is skipped as a title; if it is the header, give it one name for each column";

bool is_whole_number(std::string_view cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_bracketed(std::string_view cell) { return cell.starts_with('(') || cell.starts_with('['); }

bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
bool is_upper(char byte) { return byte >= 'A' && byte <= 'Z'; }

/// As opposed to a name such as `x`, `x1` or `mean_x`.
bool is_word(std::string_view cell) {
  constexpr std::size_t least_length = 3;
  return cell.size() >= least_length && cell.find_first_of("0123456789_") == std::string_view::npos;
}

enum class Verdict : std::uint8_t { no, unlikely, likely, yes };

class HeadingFinder {
 public:
  HeadingFinder(const Sheet& sheet, Warnings& warnings)
      : sheet_(sheet), rows_(sheet.rows()), warnings_(warnings) {
    const std::vector<Row> all = sheet.sample(sample_rows);
    const std::span<const Row> late = std::span(all).subspan(all.size() / 2);
    width_ = sheet.heaviest_block(is_spaced() ? all : late).width;
    if (width_ == 0) width_ = sheet.heaviest_block(all).width;
    if (width_ == 0) width_ = (all.empty() ? rows_ : all).back().width;
    std::ranges::copy_if(all, std::back_inserter(data_), [&](const Row& row) {
      return row.width == width_ && sheet.count(row, Kind::number) > 0;
    });
    data_.erase(data_.begin(), data_.begin() + std::ssize(data_) / 2);
    for (std::size_t column = 0; column < width_; ++column) {
      std::size_t numbers = 0;
      std::size_t texts = 0;
      for (const Row& row : data_) {
        const Reading cell = sheet.reading(row, column);
        numbers += cell.kind == Kind::number && !std::isnan(cell.value) ? 1 : 0;
        texts += cell.kind == Kind::text ? 1 : 0;
      }
      result_.is_numeric.push_back(numbers > 0 && numbers >= texts);
    }
  }

  Heading find() {
    if (is_spaced() || (width_ == 1 && !data_.empty())) {
      find_under_prose();
    } else {
      find_among_labels();
    }
    if (!result_.header || (!result_.header->is_comment && result_.names.size() < width_)) {
      find_header_of_numbers();
    } else if (result_.names.size() == result_.header->width &&
               numbers_are_names(*result_.header) < Verdict::likely && is_mostly_data(*result_.header)) {
      warn(*result_.header, "this row is read as the header, since it has text over a column of numbers");
    }
    return result_;
  }

 private:
  bool is_spaced() const { return sheet_.delimiter() == ' '; }
  void warn(const Row& row, const char* message) { warnings_.push_back({row.line, message}); }
  bool follows_directly(std::size_t k) const { return k > 0 && rows_[k - 1].line + 1 == rows_[k].line; }

  /// Of the cells of `row` in columns of numbers, how many pass `test`.
  template <typename Test>
  std::size_t count_over_numbers(const Row& row, Test test) const {
    std::size_t count = 0;
    for (std::size_t column = 0; column < std::min(row.width, width_); ++column)
      count += result_.is_numeric[column] && test(sheet_.cell(row, column)) ? 1 : 0;
    return count;
  }

  std::size_t count_over_numbers(const Row& row, Kind kind) const {
    return count_over_numbers(
        row, [&](std::string_view cell) { return !cell.empty() && read_cell(cell).kind == kind; });
  }

  std::size_t numeric_columns() const {
    return static_cast<std::size_t>(std::ranges::count(result_.is_numeric, true));
  }

  /// Whether `row` has text where the table has numbers, or is nothing but text.
  bool is_label(const Row& row) const {
    if (sheet_.reading(row, 0).decimal_mark != 0) return false;  // data with a slip in it
    if (count_over_numbers(row, Kind::text) > 0) return true;
    if (numeric_columns() > 0 && count_over_numbers(row, Kind::missing) == numeric_columns()) return false;
    return sheet_.count(row, Kind::text) > 0 && sheet_.count(row, Kind::number) == 0;
  }

  bool is_mostly_data(const Row& row) const {
    const std::size_t numbers = count_over_numbers(row, Kind::number);
    return numbers > 0 && numbers >= count_over_numbers(row, Kind::text);
  }

  /// The cells, without a `#` or a word such as `Data:` that only introduces them.
  std::vector<std::string> names_in(const Row& row) const {
    std::vector<std::string> names(row.width);
    for (std::size_t column = 0; column < row.width; ++column) names[column] = sheet_.cell(row, column);
    if (row.width == width_ + 1 && (names[0] == "#" || (is_spaced() && names[0].ends_with(':')))) {
      names.erase(names.begin());
    } else if (names[0].starts_with("# ")) {  // numpy.savetxt
      names[0].erase(0, names[0].find_first_not_of(' ', 1));
    }
    return names;
  }

  /// Whether a line between spaces is set as a title is: it has a word, and no gap that aligns a column.
  bool is_phrase(const Row& row) const {
    for (std::size_t column = 1; column < row.width; ++column) {
      if (sheet_.extent(row, column).start > sheet_.extent(row, column - 1).end + 1) return false;
    }
    return std::ranges::any_of(names_in(row), is_word);
  }

  /// Such as `Daily readings`, whose words are unlike each other as no names are.
  bool is_sentence(const Row& row) const {
    const std::string_view first = sheet_.cell(row, 0);
    const std::string_view last = sheet_.cell(row, row.width - 1);
    return is_phrase(row) && !first.empty() && is_upper(first[0]) && is_word(last) && is_lower(last[0]);
  }

  /// Whether the first column names the rows and the header leaves it out, as R's `write.table` does.
  Verdict has_row_names(const Row& header, std::size_t first_data_row) const {
    if (header.is_comment || header.width + 1 != width_) return Verdict::no;
    std::set<std::string_view> seen;
    bool are_quoted = sheet_.is_quoted(header, 0);
    bool are_text = true;
    bool are_counted = true;
    bool are_distinct = true;
    bool are_whole = true;
    bool have_last_cells = false;
    bool have_points = false;
    for (const Row& row : std::span(rows_).subspan(first_data_row)) {
      if (row.is_comment || is_rule(sheet_, row) || (is_spaced() && row.width != width_)) continue;
      if (row.width != width_) return Verdict::no;
      const std::string_view name = sheet_.cell(row, 0);
      are_distinct &= seen.insert(name).second;
      are_whole &= is_whole_number(name);
      for (std::size_t column = 1; column < width_ && !have_points; ++column)
        have_points = sheet_.reading(row, column).decimal_mark == '.';
      const std::size_t number = seen.size() - (seen.contains("0") ? 1 : 0);
      are_quoted &= sheet_.is_quoted(row, 0);
      are_text &= read_cell(name).kind == Kind::text;
      are_counted &= name == std::to_string(number);
      have_last_cells |= sheet_.used_width(row) == width_;
    }
    if (!have_last_cells) return Verdict::no;
    if (are_quoted && are_distinct) return Verdict::yes;
    if (is_spaced() && !is_phrase(header)) return Verdict::likely;
    if (!are_distinct || (is_spaced() && !are_text && is_sentence(header))) return Verdict::no;
    if (!is_spaced() && !header.is_like_prose && header.width > 1 && are_whole &&
        (have_points || sheet_.delimiter() != ',')) {
      return Verdict::likely;
    }
    // One word may be a title, and commas may be decimal.
    const bool may_be_counts = are_counted && header.width > 1 && seen.size() > 1;
    return may_be_counts || (are_text && (header.width > 1 || is_spaced())) ? Verdict::likely : Verdict::no;
  }

  void take_header(std::size_t k) {
    const Row& header = rows_[k];
    result_.header = header;
    result_.names = names_in(header);
    const Verdict row_names = has_row_names(header, result_.first_data_row);
    if (row_names >= Verdict::likely) result_.names.insert(result_.names.begin(), "");
    if (row_names == Verdict::likely)
      warn(header, "the header is one name short, so the first column is read as the rows' names");
  }

  // With a mark between cells, a title has few of them.

  /// Of the labels at the top, the header is the first with the most names.
  void find_among_labels() {
    std::optional<std::size_t> best;
    std::tuple<bool, std::size_t, bool, std::size_t, std::ptrdiff_t> best_rank;
    std::size_t paragraph = 0;
    for (std::size_t k = 0, titles = 0; k < rows_.size() && titles < most_title_rows; ++k) {
      const Row& row = rows_[k];
      const std::size_t used = sheet_.used_width(row);
      paragraph += follows_directly(k) ? 0 : 1;
      titles += row.is_comment ? 0 : 1;
      if (is_rule(sheet_, row) || (row.is_comment && !may_name_columns(row))) continue;
      if (!row.is_comment && !is_label(row)) {
        // A shorter line, such as `2024` or `Subject,12`, may stand among the titles.
        if (used >= width_ || (!best && sheet_.reading(row, 0).kind != Kind::text && used > 1)) break;
        continue;
      }
      const bool is_too_wide = used > width_ && !row.is_comment;
      const bool spans_table = used > 1 && used + (row.is_like_prose ? 0 : 1) >= width_ &&
                               count_over_numbers(row, Kind::text) > 0 &&
                               count_over_numbers(row, Kind::number) == 0;
      const std::size_t names = sheet_.count(row, Kind::text) + (sheet_.cell(row, 0).empty() ? 1 : 0);
      const std::tuple rank(spans_table && !is_too_wide && !row.is_comment, is_too_wide ? 0 : names,
                            !row.is_comment, data_.empty() ? 0 : paragraph, -words_of_prose(row));
      if (!best || rank > best_rank) std::tie(best, best_rank) = std::pair(k, rank);
    }
    if (!best) return;
    std::size_t& next = result_.first_data_row;
    next = *best + 1;
    if (is_title(*best)) {
      if (const std::string_view title = sheet_.cell(rows_[*best], 0);
          width_ == 2 && !title.empty() && is_lower(title[0]) && !has_spaces(rows_[*best])) {
        warn(rows_[*best], may_be_names);
      }
      while (next < rows_.size() && is_label(rows_[next]) && is_title(next)) ++next;
      return;
    }
    if (next + 1 < rows_.size() && is_row_of_units(rows_[next])) warn(rows_[next++], may_be_units);
    take_header(*best);
  }

  bool may_name_columns(const Row& comment) const {
    const std::vector<std::string> names = names_in(comment);
    return names.size() >= width_ && (names.size() == width_ || names[width_].empty()) &&
           read_cell(names[0]).kind != Kind::number && names[0].find(": ") == std::string_view::npos &&
           !(comment.is_like_prose && sheet_.count(comment, Kind::number) > 0);
  }

  std::ptrdiff_t words_of_prose(const Row& row) const {
    std::ptrdiff_t words = 0;
    for (std::size_t column = 0; row.is_like_prose && column < row.width; ++column)
      words += 1 + std::ranges::count(sheet_.cell(row, column), ' ');
    return words;
  }

  /// Whether a label has too few names to head the table. Under one name, `1,5` may be one number or two, so
  /// that is left to be refused.
  bool is_title(std::size_t k) const {
    const Row& label = rows_[k];
    if (label.is_comment || has_row_names(label, k + 1) >= Verdict::likely) return false;
    if (label.is_like_prose && label.width != width_ && !data_.empty() &&
        (!data_[0].is_like_prose || (k + 1 < rows_.size() && !follows_directly(k + 1)))) {
      return true;
    }
    const auto ends_in_digits = [&](const Row& row) { return is_whole_number(sheet_.cell(row, 1)); };
    const bool may_be_decimals = label.width == 1 && width_ == 2 && sheet_.delimiter() == ',' &&
                                 std::ranges::all_of(data_, ends_in_digits);
    return sheet_.used_width(label) == 1 && !may_be_decimals &&
           sheet_.used_width(data_.empty() ? rows_.back() : data_.back()) > 1;
  }

  bool is_row_of_units(const Row& row) const {
    if (row.is_comment || sheet_.count(row, Kind::number) > 0 || is_rule(sheet_, row)) return false;
    const std::size_t units = count_over_numbers(row, Kind::text);
    const bool is_labelled_data = units == 0 && sheet_.count(row, Kind::text) > 0;
    return (!is_labelled_data && units + count_over_numbers(row, is_dash) > 1) ||
           count_over_numbers(row, is_bracketed) > 0;
  }

  // With spaces between cells, or one column, any line of prose may be as wide as the table. So only the
  // last lines above the data can be its header.

  void find_under_prose() {
    if (is_spaced() && take_printed_header()) return;
    const auto is_data = [&](const Row& row) {
      return !row.is_comment && row.width == width_ && !is_label(row) && !is_rule(sheet_, row);
    };
    std::size_t& first = result_.first_data_row;
    first = static_cast<std::size_t>(std::ranges::find_if(rows_, is_data) - rows_.begin());
    if (first == rows_.size()) first = 0;
    while (first > 0 && is_ragged_data(first - 1)) --first;

    std::vector<std::size_t> labels;
    std::vector<std::size_t> comments;  // below the last label
    for (std::size_t k = 0; k < first; ++k) {
      const Row& row = rows_[k];
      if (is_rule(sheet_, row) || (row.is_comment && sheet_.cell(row, 0) == "#")) continue;
      (row.is_comment ? comments : labels).push_back(k);
      if (row.is_comment) continue;
      comments.clear();
      if (row.width != width_ && row.width > 1 && sheet_.count(row, Kind::text) == 0 && !may_be_header(k))
        warn(row, "this row of numbers is skipped, since it is not as wide as the table below it");
    }
    if (width_ == 1 && comments.size() > 1 &&
        names_in(rows_[comments.back()])[0].find(' ') != std::string::npos)
      comments.clear();
    if (take_last_as_header(labels) || take_last_as_header(comments) || labels.empty() || !is_spaced())
      return;
    const Row& last = rows_[labels.back()];
    const bool is_told = !warnings_.empty() && warnings_.back().line == last.line;
    const bool is_one_short = last.width + 1 == width_ && sheet_.count(last, Kind::number) == 0;
    if (!is_told && (!is_phrase(last) || is_one_short)) warn(last, may_be_names);
  }

  /// A name for each cell of `row`, if each of `header`'s ends where its column does and none is over the
  /// first column. That is how pandas prints a frame, whose names may hold spaces.
  std::optional<std::vector<std::string>> names_aligned_over(const Row& header, const Row& row) const {
    if (sheet_.extent(header, 0).start <= sheet_.extent(row, 0).end) return std::nullopt;
    std::vector<std::string> names(row.width);
    std::size_t word = 0;
    for (std::size_t column = 1; column < row.width; ++column) {
      const std::size_t end = sheet_.extent(row, column).end;
      for (; word < header.width && sheet_.extent(header, word).end <= end; ++word)
        names[column].append(names[column].empty() ? "" : " ").append(sheet_.cell(header, word));
      if (word > 0 && sheet_.extent(header, word - 1).end != end) return std::nullopt;
    }
    return word == header.width ? std::optional(names) : std::nullopt;
  }

  /// Takes a header that is aligned over all but an index, whose own names may be on the line below.
  bool take_printed_header() {
    const auto is_data = [&](const Row& row) { return row.width == width_ && !is_label(row); };
    for (std::size_t k = 0; k + 1 < rows_.size() && k < most_title_rows; ++k) {
      const Row& header = rows_[k];
      if (header.is_comment || is_rule(sheet_, header)) continue;
      const bool has_names =
          sheet_.count(header, Kind::text) > 0
              ? count_over_numbers(header, [](auto cell) { return read_cell(cell).decimal_mark != 0; }) == 0
              : are_positions(names_in(header), 0);
      const Row& below = rows_[k + 1];
      const bool names_index = k + 2 < rows_.size() && below.width < width_ &&
                               sheet_.count(below, Kind::text) == below.width &&
                               sheet_.extent(below, below.width - 1).end <= sheet_.extent(header, 0).start;
      const std::size_t first = k + (names_index ? 2 : 1);
      const auto names = has_names && follows_directly(k + 1) && is_data(rows_[first])
                             ? names_aligned_over(header, rows_[first])
                             : std::nullopt;
      if (!names) {
        if (is_data(header) || sheet_.count(header, Kind::number) == header.width) return false;
        continue;
      }
      const auto index_width = static_cast<std::size_t>(std::ranges::count_if(*names, &std::string::empty));
      result_.header = header;
      result_.names = *names;
      result_.first_data_row = first;
      if (names_index && below.width == index_width) {
        std::ranges::copy(names_in(below), result_.names.begin());
      } else if (index_width > 1) {
        warn(header, "the columns that have no name above them are read as the rows' names");
      }
      return true;
    }
    return false;
  }

  /// Such a row is kept, to be refused. The very first may instead give the table's size or years.
  bool is_ragged_data(std::size_t k) const {
    const Row& row = rows_[k];
    if (row.is_comment || row.width == width_ || may_be_header(k)) return false;
    const std::size_t numbers = sheet_.count(row, Kind::number);
    if (numbers == row.width) return k > 0;
    return follows_directly(k + 1) && numbers >= std::min<std::size_t>(numeric_columns(), 2) &&
           sheet_.reading(row, row.width - 1).kind == Kind::number &&
           (!result_.is_numeric[0] || sheet_.reading(row, 0).kind == Kind::number);
  }

  bool may_be_header(std::size_t k) const {
    const Row& row = rows_[k];
    const std::vector<std::string> names = names_in(row);
    if (!is_spaced()) {
      if (row.is_comment) return row.width == 1 && read_cell(names[0]).kind == Kind::text;
      return is_label(row) && (row.width == 1 || !row.is_like_prose);
    }
    if (names.size() != width_) {
      const bool has_names = sheet_.count(row, Kind::number) == 0 || sheet_.is_quoted(row, 0) ||
                             (names.size() > 1 && are_positions(names, 0));
      return has_names && has_row_names(row, std::max(k + 1, result_.first_data_row)) >= Verdict::likely;
    }
    const auto is_prose = [&](std::string_view word) {
      if (word == "=" || word.ends_with(',') || word.ends_with(':')) return true;
      return row.is_comment && read_cell(word).kind == Kind::number;
    };
    if (!sheet_.is_quoted(row, 0) && std::ranges::any_of(names, is_prose)) return false;
    return !row.is_comment || std::set(names.begin(), names.end()).size() == names.size();
  }

  /// The last of `candidates`, or the one above if the last gives units.
  bool take_last_as_header(const std::vector<std::size_t>& candidates) {
    constexpr std::size_t too_wide_for_chance = 4;  // that two lines of prose both have as many words
    if (candidates.empty()) return false;
    std::size_t chosen = candidates.back();
    if (candidates.size() > 1 && may_be_header(candidates.end()[-2])) {
      const Row& last = rows_[chosen];
      const std::size_t above = candidates.end()[-2];
      const bool is_pair = last.width == width_ && follows_directly(chosen);
      const bool is_units =
          is_bracketed(sheet_.cell(last, last.width - 1)) && is_bracketed(names_in(last)[0]);
      if (is_units || (is_pair && width_ >= too_wide_for_chance && sheet_.count(last, Kind::number) == 0)) {
        if (!last.is_comment) warn(last, may_be_units);
        chosen = above;
      } else if (is_pair && !last.is_comment && width_ == 1 && !has_spaces(rows_[above])) {
        warn(last, "this line is read as the header, and the one above it as a title");
      }
    }
    if (!may_be_header(chosen)) {
      if (const Row& row = rows_[chosen]; !row.is_comment && row.width == width_ && is_mostly_data(row))
        warn(row, "this row is skipped as a title, since it has text over a column of numbers");
      return false;
    }
    take_header(chosen);
    return true;
  }

  bool has_spaces(const Row& row) const { return sheet_.cell(row, 0).find(' ') != std::string_view::npos; }

  // Names that are numbers look like a row of data.

  std::vector<double> numbers_in(const Row& row) const {
    std::vector<double> numbers;
    for (std::size_t column = 0; column < row.width; ++column) {
      if (const Reading cell = sheet_.reading(row, column); cell.kind == Kind::number)
        numbers.push_back(cell.value);
    }
    return numbers;
  }

  static bool is_year(double number) {
    return number >= 1700 && number <= 2200 && number == std::floor(number);
  }

  /// The difference between neighbours if it is always the same, or else 0.
  static double step_of(const std::vector<double>& numbers) {
    for (std::size_t k = 2; k < numbers.size(); ++k) {
      if (numbers[k] - numbers[k - 1] != numbers[1] - numbers[0]) return 0;
    }
    return numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
  }

  /// Whether some row of data, other than `row`, passes `test`.
  template <typename Test>
  bool is_common(const Row& row, Test test) const {
    return std::ranges::any_of(data_,
                               [&](const Row& other) { return other.line != row.line && test(other); });
  }

  Verdict numbers_are_names(const Row& row) const {
    constexpr double longest_step_of_years = 10;
    constexpr double least_wavelength = 100;
    const std::vector<double> numbers = numbers_in(row);
    if (numbers.empty() || !is_common(row, [](const Row&) { return true; })) return Verdict::no;
    const auto is_all_quoted = [&](const Row& some) {
      for (std::size_t column = 0; column < some.width; ++column) {
        if (!sheet_.is_quoted(some, column) && sheet_.reading(some, column).kind == Kind::number)
          return false;
      }
      return true;
    };
    if (is_all_quoted(row) && !is_common(row, is_all_quoted) &&
        std::ranges::none_of(names_in(row), [](auto name) { return read_cell(name).is_ambiguous; }) &&
        numbers.size() == numeric_columns() && sheet_.is_quoted(row, 0)) {
      return Verdict::yes;
    }

    const std::string_view corner = sheet_.cell(row, 0);
    if (corner.empty() && are_positions(names_in(row), 1)) return Verdict::yes;
    const bool has_label = corner.empty() || sheet_.count(row, Kind::text) > 0;
    if (!corner.empty() && !result_.is_numeric[0] &&
        is_common(row, [&](const Row& other) { return sheet_.cell(other, 0) == corner; })) {
      return Verdict::no;
    }
    if (count_over_numbers(row, is_whole_number) != count_over_numbers(row, Kind::number)) return Verdict::no;
    const double step = step_of(numbers);
    const auto are_years = [&](const Row& some) {
      for (std::size_t column = 0; column < row.width; ++column) {
        if (sheet_.reading(row, column).kind == Kind::number && !is_year(sheet_.reading(some, column).value))
          return false;
      }
      return true;
    };
    if (are_years(row) && !is_common(row, are_years) &&
        std::set(numbers.begin(), numbers.end()).size() == numbers.size()) {
      if (!has_label) return numbers.size() > 1 ? Verdict::unlikely : Verdict::no;
      return step != 0 && std::abs(step) <= longest_step_of_years ? Verdict::yes : Verdict::likely;
    }
    const bool are_counted = step == 1 && numbers[0] == 0;
    if (are_counted && !has_label) {
      // pandas seldom writes spaces, and `%g` writes whole numbers without a point.
      const auto is_plain = [&](const Row& other) { return count_over_numbers(other, is_whole_number) > 0; };
      return is_spaced() && is_common(row, is_plain) ? Verdict::no : Verdict::unlikely;
    }
    if (!has_label || step <= 0 ||
        is_common(row, [&](const Row& other) { return step_of(numbers_in(other)) == step; }))
      return Verdict::no;
    if (are_counted || (numbers.size() > 2 && numbers[0] >= least_wavelength)) return Verdict::likely;
    return numbers.size() > 2 ? Verdict::unlikely : Verdict::no;
  }

  void find_header_of_numbers() {
    std::size_t k = result_.first_data_row;
    while (k < rows_.size() && (rows_[k].is_comment || (rows_[k].width < width_ && is_label(rows_[k])))) ++k;
    if (k == rows_.size() || rows_[k].width != width_) return;
    const Verdict verdict = numbers_are_names(rows_[k]);
    if (verdict == Verdict::unlikely)
      warn(rows_[k], "this row is read as data, though it may name the columns; if it does, quote its cells");
    if (verdict == Verdict::likely)
      warn(rows_[k],
           "this row is read as the header, though it may be data; if it is, put a header above it");
    if (verdict < Verdict::likely) return;
    result_.first_data_row = k + 1;
    take_header(k);
  }

  const Sheet& sheet_;
  const std::vector<Row>& rows_;
  Warnings& warnings_;
  std::size_t width_ = 0;  // of most rows that hold numbers
  std::vector<Row> data_;  // some such rows, from far enough down to be no titles
  Heading result_;
};

}  // namespace

Heading find_heading(const Sheet& sheet, Warnings& warnings) { return HeadingFinder(sheet, warnings).find(); }

bool is_rule(const Sheet& sheet, const Row& row) {
  constexpr std::size_t least_length = 3;
  std::size_t longest = 0;
  for (std::size_t column = 0; column < row.width; ++column) {
    const std::string_view cell = sheet.cell(row, column);
    if (cell.find_first_not_of("-=_+: ") != std::string_view::npos) return false;
    longest = std::max(longest, cell.size());
  }
  return longest >= least_length;
}

bool are_positions(const std::vector<std::string>& names, std::size_t first) {
  for (std::size_t column = first; column < names.size(); ++column) {
    if (names[column] != std::to_string(column - first)) return false;
  }
  return names.size() > first;
}

}  // namespace tdl::runtime
