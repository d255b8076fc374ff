// Turns the rows under a table's heading into columns of numbers.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <span>

#include "base/diagnostic.h"
#include "base/unicode.h"
#include "runtime/file_system.h"
#include "runtime/formats/csv_header.h"
#include "runtime/formats/gzip.h"

namespace tdl::runtime {
namespace {

using Row = Sheet::Row;
using Kind = Reading::Kind;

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
  std::string whole(cell);
  std::ranges::replace_if(whole, [](unsigned char byte) { return byte < ' '; }, ' ');
  whole = printable(whole);
  const std::string text = fmt::format("{:.40}", whole);
  return fmt::format("'{}{}'", text, text.size() < whole.size() ? "…" : "");
}

class TableReader {
 public:
  TableReader(const Sheet& sheet, Warnings& warnings)
      : sheet_(sheet),
        warnings_(warnings),
        heading_(find_heading(sheet, warnings)),
        header_(heading_.header) {
    for (const Row& row : std::span(sheet.rows()).subspan(heading_.first_data_row)) {
      if (is_data(row)) body_.push_back(row);
    }
    refuse_totals();
    drop_footer();
    if (!header_ && body_.empty()) throw Error("it has no rows");
    find_width();
    warn_of_spacers();
  }

  Entries read() const {
    const std::vector<Column> columns = read_columns();
    if (!header_) return unnamed(columns);
    const std::size_t index_columns = heading_.names[0].empty() ? 1 : 0;
    if (are_positions(heading_.names, index_columns))
      return unnamed(std::span(columns).subspan(index_columns));
    Entries entries;
    std::map<std::string, std::size_t> positions;
    for (std::size_t column = 0; column < width_; ++column) {
      const std::string name = as_utf8(heading_.names[column]);
      if (name.empty() || name.starts_with("Unnamed: ")) continue;  // an index, as pandas and R write it
      if (const auto [earlier, is_new] = positions.emplace(name, entries.size()); is_new) {
        entries.push_back({name, columns[column].content});
      } else if (!are_equal(entries[earlier->second].content, columns[column].content)) {
        entries[earlier->second].content =
            Unusable{at(*header_, column, "an earlier column has the same name")};
      }
    }
    return entries;
  }

 private:
  using Content = std::variant<Tensor, Unusable>;
  struct Column {
    Content content;
    std::size_t position;
  };

  static std::string at(const Row& row, std::size_t column, std::string_view message) {
    return fmt::format("line {}, column {}: {}", row.line, column + 1, message);
  }

  static bool are_equal(const Content& left, const Content& right) {
    return std::holds_alternative<Tensor>(left) && std::holds_alternative<Tensor>(right) &&
           bytes_of(std::get<Tensor>(left)) == bytes_of(std::get<Tensor>(right));
  }

  bool repeats_header(const Row& row) const {
    if (!header_ || row.width != header_->width) return false;
    for (std::size_t column = 0; column < row.width; ++column) {
      if (sheet_.cell(row, column) != sheet_.cell(*header_, column)) return false;
    }
    return sheet_.count(row, Kind::text) > 0;
  }

  bool is_data(const Row& row) const {
    if (is_rule(sheet_, row) || repeats_header(row)) return false;
    const bool is_whole = row.width == heading_.is_numeric.size();
    const std::string_view first = sheet_.cell(row, 0);
    const bool is_among_numbers =
        heading_.is_numeric[0] || (!body_.empty() && sheet_.reading(body_.back(), 0).decimal_mark != 0);
    const bool is_struck_out =
        is_among_numbers && first.starts_with('#') && read_cell(first.substr(1)).kind == Kind::number;
    if (!row.is_comment && !is_struck_out) {
      if (row.has_open_quote && is_whole)
        warnings_.push_back({row.line, "a quote is never closed, so it is read as part of its cell"});
      return true;
    }
    if (sheet_.delimiter() == ' ' || !is_whole || (!header_ && body_.empty())) return false;
    if (sheet_.count(row, Kind::number) == 0) {
      // A label such as `#ff0000`, with nothing known about it.
      const bool is_label = !heading_.is_numeric[0] && !first.starts_with("# ");
      return is_label && row.width > 1 && sheet_.used_width(row) < row.width;
    }
    warnings_.push_back({row.line, is_among_numbers
                                       ? "this row is skipped as a comment, since it starts with '#'"
                                       : "this row is read as data, though it starts with '#'"});
    return !is_among_numbers;
  }

  /// Notes under the table, which start with text where its rows start with a number.
  void drop_footer() {
    const std::size_t width = heading_.is_numeric.size();
    if (width < 2 || !heading_.is_numeric[0]) return;
    std::size_t end = body_.size();
    for (; end > 0; --end) {
      const Row& row = body_[end - 1];
      const bool is_like_data = sheet_.used_width(row) > 1 && row.width == width &&
                                sheet_.count(row, Kind::number) * 2 >= sheet_.used_width(row);
      if (is_like_data || sheet_.reading(row, 0).kind != Kind::text) break;
      if (sheet_.delimiter() != ' ' && row.width == width && sheet_.count(row, Kind::number) > 0) break;
    }
    if (end == 0 || end == body_.size()) return;
    warnings_.push_back({body_[end].line, "from here on the file is skipped, as notes under the table"});
    body_.resize(end);
  }

  /// A spreadsheet's spacer looks the same as pandas' row of missing values.
  void warn_of_spacers() const {
    if (body_.empty()) return;
    const std::size_t top = (header_ ? *header_ : body_[0]).line;
    for (const std::size_t line : sheet_.spacer_lines()) {
      if (line < top || line > body_.back().line) continue;
      warnings_.push_back(
          {line, "this row of empty cells is skipped; if it is a row of missing values, write NA in a cell"});
    }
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

  void find_width() {
    const Row& first = header_ ? *header_ : body_[0];
    const std::size_t first_width = header_ ? heading_.names.size() : first.width;
    width_ = std::max<std::size_t>(sheet_.used_width(first) + first_width - first.width, 1);
    width_ = std::min(width_, first_width);
    for (const Row& row : body_) {
      if (sheet_.used_width(row) <= first_width) width_ = std::max(width_, sheet_.used_width(row));
    }
    for (const Row& row : body_) {
      if (row.width >= width_ && sheet_.used_width(row) <= width_) continue;
      std::vector<Note> notes;
      if (row.has_open_quote) {
        notes.push_back({Note::Kind::note, "a quote on that line is never closed"});
      } else if (row.width > width_ && sheet_.delimiter() == ',') {
        notes.push_back(
            {Note::Kind::help, "a cell that holds a comma, such as a decimal comma, needs quotes"});
      } else if (sheet_.delimiter() == ' ') {
        notes.push_back(
            {Note::Kind::help, "between spaces, a cell that is empty or holds a space needs quotes"});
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
      const Row* first_dash = nullptr;
    };
    std::vector<Column> columns;
    std::vector<Survey> surveys(width_);
    for (std::size_t column = 0; column < width_; ++column) {
      columns.push_back({Tensor::allocate(ElementType::f64, {std::ssize(body_)}), column});
    }
    for (std::size_t k = 0; k < body_.size(); ++k) {
      for (std::size_t column = 0; column < width_; ++column) {
        const auto* values = std::get_if<Tensor>(&columns[column].content);
        if (values == nullptr) continue;
        const Reading cell = sheet_.reading(body_[k], column);
        values->as<double>()[k] = cell.value;
        surveys[column].marks.note(cell);
        if (cell.is_ambiguous) surveys[column].first_ambiguous.try_emplace(cell.decimal_mark, &body_[k]);
        if (cell.kind == Kind::missing && surveys[column].first_dash == nullptr &&
            is_dash(sheet_.cell(body_[k], column))) {
          surveys[column].first_dash = &body_[k];
        }
        if (cell.kind == Kind::text) {
          columns[column].content = Unusable{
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
      if (survey.first_dash != nullptr) {
        warnings_.push_back(
            {survey.first_dash->line,
             fmt::format("each dash in column {} is read as a missing value, not as zero", column + 1)});
      }
      for (const auto& [mark, row] : survey.first_ambiguous) {
        if (survey.first_ambiguous.size() == 1 && is_decimal(mark, survey.marks, in_file)) continue;
        columns[column].content =
            Unusable{at(*row, column,
                        fmt::format("in {}, '{}' may be a decimal mark or a thousands separator; save the "
                                    "file with decimal points and no separators",
                                    quoted(sheet_.cell(*row, column)), mark))};
        break;
      }
    }
    return columns;
  }

  /// Whether the column is of labels, and not of numbers with a slip among them.
  bool is_mostly_text(const Column& column) const {
    std::ptrdiff_t balance = 0;
    for (const Row& row : body_) {
      const Kind kind = sheet_.reading(row, column.position).kind;
      balance += kind == Kind::text ? 1 : kind == Kind::number ? -1 : 0;
    }
    return balance > 0;
  }

  /// A matrix, or if there are labels beside the numbers, columns that are named by their positions.
  Entries unnamed(std::span<const Column> columns) const {
    const auto is_usable = [](const Column& column) {
      return std::holds_alternative<Tensor>(column.content);
    };
    const auto is_labels = [&](const Column& column) { return !is_usable(column) && is_mostly_text(column); };
    if (std::ranges::none_of(columns, is_usable) || std::ranges::none_of(columns, is_labels))
      return {{"", matrix(columns)}};
    Entries entries;
    for (const Column& column : columns) entries.push_back({std::to_string(entries.size()), column.content});
    return entries;
  }

  Tensor matrix(std::span<const Column> columns) const {
    const Tensor result = Tensor::allocate(ElementType::f64, {std::ssize(body_), std::ssize(columns)});
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (const auto* unusable = std::get_if<Unusable>(&columns[column].content)) {
        throw Error(unusable->reason, {},
                    {{Note::Kind::help,
                      "a file with no header is a matrix; with a name for each column on its first "
                      "line, only the columns that are used must be numbers"}});
      }
      const double* values = std::get<Tensor>(columns[column].content).as<double>();
      for (std::size_t k = 0; k < body_.size(); ++k)
        result.as<double>()[k * columns.size() + column] = values[k];
    }
    return result;
  }

  const Sheet& sheet_;
  Warnings& warnings_;
  Heading heading_;
  const std::optional<Row>& header_;
  std::vector<Row> body_;
  std::size_t width_ = 0;
};

}  // namespace

Entries read_csv(const std::string& path, bool may_be_aligned, Warnings& warnings) {
  const GzipReader file(path);
  const Sheet sheet = file.is_compressed() ? parse_sheet(file.read_rest(), may_be_aligned, warnings)
                                           : parse_sheet(map_file(path).text(), may_be_aligned, warnings);
  if (sheet.rows().empty()) throw Error("it has no rows");
  std::ranges::copy(sheet.warnings(), std::back_inserter(warnings));
  return TableReader(sheet, warnings).read();
}

}  // namespace tdl::runtime
