// Finds the table in a sheet: the titles above it, its header, and which columns are numbers.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <span>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/formats/csv_cells.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {
namespace {

using Row = Sheet::Row;
using Rows = std::span<const Row>;

constexpr std::size_t sample_rows = 200;
constexpr std::size_t most_title_rows = 100;

/// Which decimal marks some cell shows beyond doubt.
struct Marks {
  bool point = false;
  bool comma = false;

  void note(const Reading& reading) {
    point |= reading.decimal_mark == '.' && !reading.is_ambiguous;
    comma |= reading.decimal_mark == ',' && !reading.is_ambiguous;
  }
  bool is_known() const { return point || comma; }
  bool is_only(char mark) const { return point == (mark == '.') && comma == (mark == ','); }
};

std::string quoted(std::string_view cell) {
  std::string text = fmt::format("{:.40}", cell);
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' '; }, ' ');
  return fmt::format("'{}{}'", text, text.size() < cell.size() ? "…" : "");
}

class TableReader {
 public:
  explicit TableReader(const Sheet& sheet) : sheet_(sheet), body_(sheet.rows()) {
    if (body_.empty()) throw Error("it has no rows");
    find_header();
    find_width();
    refuse_totals();
  }

  Entries read() const {
    std::vector<Column> columns = read_columns();
    if (!header_) return {{"", matrix(columns)}};
    if (has_default_names()) return {{"", matrix(std::span(columns).subspan(1))}};
    Entries entries;
    std::map<std::string, std::size_t> positions;
    for (std::size_t column = 0; column < width_; ++column) {
      const std::string name(name_of(column));
      if (name.empty() || name.starts_with("Unnamed: ")) continue;  // an index, as pandas and R write it
      if (const auto [earlier, is_new] = positions.emplace(name, entries.size()); is_new) {
        entries.push_back({name, columns[column]});
      } else {
        entries[earlier->second].content =
            Unusable{at(*header_, column, "an earlier column has the same name")};
      }
    }
    return entries;
  }

 private:
  using Column = std::variant<Tensor, Unusable>;

  static std::string at(const Row& row, std::size_t column, std::string_view message) {
    return fmt::format("line {}, column {}: {}", row.line, column + 1, message);
  }

  Reading reading(const Row& row, std::size_t column) const { return read_cell(sheet_.cell(row, column)); }
  bool is_comment(const Row& row) const { return sheet_.cell(row, 0).starts_with("# "); }

  std::size_t count_cells(const Row& row, Reading::Kind kind) const {
    std::size_t count = 0;
    for (std::size_t column = 0; column < row.width; ++column)
      count += reading(row, column).kind == kind ? 1 : 0;
    return count;
  }

  /// The width without the empty cells at the end.
  std::size_t used_width(const Row& row) const {
    std::size_t width = row.width;
    while (width > 0 && sheet_.cell(row, width - 1).empty()) --width;
    return width;
  }

  std::string_view name_of(std::size_t column) const {
    return sheet_.cell(*header_, column)
        .substr(column == 0 && is_comment(*header_) ? 2 : 0);  // numpy.savetxt
  }

  /// For each column of the first rows, whether it holds numbers.
  std::vector<bool> numeric_columns() const {
    std::vector<bool> numeric;
    const Rows sample = body_.first(std::min(body_.size(), sample_rows));
    for (const Row& row : sample.subspan(sample.size() / 2)) {
      numeric.resize(std::max(numeric.size(), row.width));
      for (std::size_t column = 0; column < row.width; ++column) {
        if (reading(row, column).kind == Reading::Kind::number) numeric[column] = true;
      }
    }
    return numeric;
  }

  /// Whether `row` has text where the table has numbers, or is nothing but text.
  bool is_label(const Row& row, const std::vector<bool>& numeric) const {
    if (reading(row, 0).decimal_mark != 0) return false;  // data with a slip in it
    for (std::size_t column = 0; column < std::min(row.width, numeric.size()); ++column) {
      if (numeric[column] && reading(row, column).kind == Reading::Kind::text) return true;
    }
    return count_cells(row, Reading::Kind::text) > 0 && count_cells(row, Reading::Kind::number) == 0;
  }

  /// Whether the first row is `,0,1,2`, which pandas writes for a frame made from a matrix.
  bool has_default_names() const {
    const Row& first = header_ ? *header_ : body_[0];
    for (std::size_t column = 1; column < first.width; ++column) {
      if (sheet_.cell(first, column) != std::to_string(column - 1)) return false;
    }
    return first.width > 1 && sheet_.cell(first, 0).empty();
  }

  /// Whether the best label has too few names to head a table `width` wide. Under one name, `1,5` may be one
  /// number or two, so that is left to be refused.
  bool is_title(const Row& label, std::size_t width) const {
    if (is_comment(label)) return label.width < width;
    const bool may_be_decimals = label.width == 1 && width == 2 && sheet_.delimiter() == ',';
    return used_width(label) == 1 && !may_be_decimals && used_width(body_.back()) > 1;
  }

  /// Nothing says whether a last row of totals is meant as data.
  void refuse_totals() const {
    if (body_.size() < 2) return;
    const auto is_total = [&](const Row& row) {
      const std::string word(sheet_.cell(row, 0));
      return std::ranges::any_of(std::array{"total", "totals", "grand total", "total:"},
                                 [&](const char* label) { return strcasecmp(word.c_str(), label) == 0; });
    };
    if (std::ranges::count_if(body_, is_total) == 1 && is_total(body_.back())) {
      throw Error(
          at(body_.back(), 0, "the last row looks like totals; delete it, or if it is data, rename it"));
    }
  }

  /// Of the labels at the top, the header is the first with the most names; titles come before it.
  void find_header() {
    const std::vector<bool> numeric = numeric_columns();
    std::optional<std::size_t> best;
    const auto rank = [&](const Row& row) {
      const std::size_t unnamed_index = sheet_.cell(row, 0).empty() ? 1 : 0;
      return std::pair(count_cells(row, Reading::Kind::text) + unnamed_index, !is_comment(row));
    };
    for (std::size_t k = 0; k < std::min(body_.size(), most_title_rows); ++k) {
      const Row& row = body_[k];
      if (is_label(row, numeric)) {
        if (!best || rank(row) > rank(body_[*best])) best = k;
      } else if (used_width(row) >= numeric.size() ||
                 (!best && reading(row, 0).kind != Reading::Kind::text && used_width(row) > 1)) {
        break;  // a shorter line, such as `2024` or `Subject,12`, may stand among the titles
      }
    }
    if (!best && has_default_names()) best = 0;
    if (!best) return;
    if (!is_title(body_[*best], numeric.size())) header_ = body_[*best];
    body_ = body_.subspan(*best + 1);
    while (!body_.empty() && is_comment(body_[0]) && body_[0].width < numeric.size())
      body_ = body_.subspan(1);
    if (!header_ && body_.empty()) throw Error("it has no rows");
  }

  void find_width() {
    const Row& first = header_ ? *header_ : body_[0];
    width_ = std::max<std::size_t>(used_width(first), 1);
    for (const Row& row : body_) {
      if (used_width(row) <= first.width) width_ = std::max(width_, used_width(row));
    }
    for (const Row& row : body_) {
      if (row.width >= width_ && used_width(row) <= width_) continue;
      std::vector<Note> notes;
      if (row.width > width_ && sheet_.delimiter() == ',') {
        notes.push_back(
            {Note::Kind::help, "a cell that holds a comma, such as a decimal comma, needs quotes"});
      }
      throw Error(
          at(row, std::min(row.width, width_),
             fmt::format("the row has {} cell{}, but {}line {} has {}", row.width, row.width == 1 ? "" : "s",
                         header_ ? "the header on " : "", first.line, width_)),
          {}, notes);
    }
  }

  /// Whether the mark in a cell such as `1,234` is surely the decimal mark.
  bool is_decimal(char mark, Marks in_column, Marks in_file) const {
    if (in_column.is_known()) return in_column.is_only(mark);
    if (in_file.is_known()) return in_file.is_only(mark) || (mark == '.' && sheet_.delimiter() == ',');
    return mark == '.' || sheet_.delimiter() == ';';
  }

  std::vector<Column> read_columns() const {
    struct Survey {
      Marks marks;
      std::map<char, const Row*> first_ambiguous;
    };
    std::vector<Column> columns;
    std::vector<Survey> surveys(width_);
    for (std::size_t column = 0; column < width_; ++column) {
      columns.emplace_back(Tensor::allocate(ElementType::f64, {std::ssize(body_)}));
    }
    for (std::size_t k = 0; k < body_.size(); ++k) {
      for (std::size_t column = 0; column < width_; ++column) {
        const auto* values = std::get_if<Tensor>(&columns[column]);
        if (values == nullptr) continue;
        const Reading cell = reading(body_[k], column);
        values->as<double>()[k] = cell.value;
        surveys[column].marks.note(cell);
        if (cell.is_ambiguous) surveys[column].first_ambiguous.try_emplace(cell.decimal_mark, &body_[k]);
        if (cell.kind == Reading::Kind::text) {
          columns[column] = Unusable{
              at(body_[k], column, quoted(sheet_.cell(body_[k], column)) + " is text, not a number")};
          surveys[column] = {};
        }
      }
    }

    Marks in_file;
    for (const Survey& survey : surveys)
      in_file = {in_file.point || survey.marks.point, in_file.comma || survey.marks.comma};
    for (std::size_t column = 0; column < width_; ++column) {
      const Survey& survey = surveys[column];
      for (const auto& [mark, row] : survey.first_ambiguous) {
        if (survey.first_ambiguous.size() == 1 && is_decimal(mark, survey.marks, in_file)) continue;
        columns[column] =
            Unusable{at(*row, column,
                        fmt::format("in {}, '{}' may be a decimal mark or a thousands separator; save the "
                                    "file with decimal points and no separators",
                                    quoted(sheet_.cell(*row, column)), mark))};
        break;
      }
    }
    return columns;
  }

  Tensor matrix(std::span<const Column> columns) const {
    const Tensor result = Tensor::allocate(ElementType::f64, {std::ssize(body_), std::ssize(columns)});
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (const auto* unusable = std::get_if<Unusable>(&columns[column])) {
        throw Error(unusable->reason, {},
                    {{Note::Kind::help,
                      "a file with no header is a matrix; with a name for each column on its first "
                      "line, only the columns that are used must be numbers"}});
      }
      const double* values = std::get<Tensor>(columns[column]).as<double>();
      for (std::size_t k = 0; k < body_.size(); ++k)
        result.as<double>()[k * columns.size() + column] = values[k];
    }
    return result;
  }

  const Sheet& sheet_;
  Rows body_;
  std::optional<Row> header_;
  std::size_t width_ = 0;
};

}  // namespace

Entries read_csv(const std::string& path) { return TableReader(Sheet::parse(map_file(path).text())).read(); }

}  // namespace tdl::runtime
