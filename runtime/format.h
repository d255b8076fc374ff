#pragma once
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/structure.h"

namespace tdl::runtime {

/// `f32[2, 3]`.
std::string type_text(const Tensor& tensor);
/// `(f32, Linear[4])`.
std::string type_text(const Tree& value);

/// The most that a tensor's element has, as in NumPy. A scalar has all that identify it.
constexpr int default_decimals = 8;
constexpr std::int64_t default_elements = 1000;

/// As NumPy prints it, in TDL's syntax: a line for each row, aligned, and elided beyond `most_elements`.
/// Rows are wrapped to `width` columns, unless that is 0.
std::string format_tensor(const Tensor& tensor, std::size_t width = 0,
                          std::int64_t most_elements = default_elements, int decimals = default_decimals);
/// The same for a value that is one real or complex tensor.
std::string format_leaf(const Tree& leaf, std::size_t width = 0,
                        std::int64_t most_elements = default_elements, int decimals = default_decimals);

/// As `print` shows it: `(1, Point(x=0.5, y=[1.0, 2.0]))`.
std::string format_value(const Tree& value, int decimals = default_decimals);

/// `type = value`, with a struct, or a tuple that is too large for a line, as a tree.
std::string format_typed(const std::string& type, const Tree& value, std::size_t width,
                         int decimals = default_decimals);

/// Appends `block`, indenting its later lines to the column where its first starts.
void append_block(std::string& text, std::string_view block);

/// A table of `words`, running down its columns.
std::string in_columns(std::span<const std::string> words, std::size_t width);

/// The columns that `text` takes on a terminal.
std::size_t display_width(std::string_view text);

/// Gives each of `structures` its share of `leaves`.
std::vector<Tree> split_leaves(std::span<const Structure> structures, std::span<const Tensor> leaves);

}  // namespace tdl::runtime
