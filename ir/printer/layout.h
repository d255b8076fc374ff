// Source text with marks in it, which say where a line may be broken if it is too long.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace tdl::ir::printer {

using Text = std::string;
using Texts = std::vector<Text>;

Text join(const Texts& items, std::string_view separator);
/// `open a, b close` on one line, or with an item on each.
Text list(std::string_view open, const Texts& items, std::string_view close);
/// `(a,)` or `(a, b)`.
Text tuple(const Texts& items);
/// A lone item as it is, or a tuple of any other number.
Text tuple_unless_single(const Texts& items);
/// `left right`, breaking between them.
Text continued(const Text& left, const Text& right);
/// `open element clause close`, as in a comprehension.
Text comprehension(std::string_view open, const Text& element, const Text& clause, std::string_view close);
/// `{ line }`, or a line each between braces.
Text braces(const Texts& lines);
/// Braces whose lines always stand alone.
Text tall_braces(const Texts& lines);
/// An `if` with those lines in its branches, and no `else` if the second has none.
Text conditional(const Text& condition, const Texts& if_true, const Texts& if_false);
/// A string literal.
Text quoted(std::string_view text);

bool is_multiline(const Text& text);
/// Whether the name occurs as a whole word.
bool mentions(const Text& text, std::string_view name);
bool is_name_character(char character);

/// Chooses the line breaks, and drops the marks.
std::string lay_out(const Text& text);

}  // namespace tdl::ir::printer
