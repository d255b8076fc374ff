#pragma once
#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/csv_sheet.h"

namespace tdl::runtime {

/// What stands above a table's data.
struct Heading {
  std::optional<Sheet::Row> header;
  std::vector<std::string> names;  // one for each cell of a row that the header covers; an index has ""
  std::size_t first_data_row = 0;
  std::vector<bool> is_numeric;  // for each column, whether it is mostly numbers in the first rows
};

Heading find_heading(const Sheet& sheet, Warnings& warnings);

/// Such as `-----  ---`, which is drawn under a header or around a table.
bool is_rule(const Sheet& sheet, const Sheet::Row& row);

/// Whether `names`, from `first` on, are 0, 1, 2…, as pandas names the columns of a frame made from a matrix.
bool are_positions(const std::vector<std::string>& names, std::size_t first);

}  // namespace tdl::runtime
