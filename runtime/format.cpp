#include "runtime/format.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/complex.h"

namespace tdl::runtime {
namespace {

using Kind = Structure::Kind;

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "[" : ", ", size);
  return text.empty() ? text : text + "]";
}

std::vector<Tree> children_of(const Tree& value) {
  return split_leaves(value.structure.children, value.leaves);
}

/// A string in a file's record is the error message of an entry that is no tensor.
bool is_unusable(const Structure& parent, const Structure& child) {
  return parent.kind == Kind::record && parent.name.empty() && child.kind == Kind::text;
}

/// `outer_rank` axes of every leaf belong to the arrays around the value.
std::string type_within(const Tree& value, std::size_t outer_rank) {
  const Structure& structure = value.structure;
  const std::span shape = value.leaves.empty() ? std::span<const std::int64_t>() : value.leaves[0].shape;
  const std::span own_shape = shape.subspan(std::min(outer_rank, shape.size()));
  const std::string array = shape_text(own_shape.first(std::min(structure.array_rank, own_shape.size())));
  switch (structure.kind) {
    case Kind::leaf:
      if (is_complex(structure))
        return std::string(complex_name_of(value.leaves[0].element)) +
               shape_text(own_shape.first(own_shape.size() - 1));
      return std::string(name_of(value.leaves[0].element)) + shape_text(own_shape);
    case Kind::text: return "string";
    case Kind::symbol: return structure.name;
    case Kind::record: return (structure.name.empty() ? "record" : structure.name) + array;
    case Kind::tuple: break;
  }
  std::string text;
  for (const Tree& child : children_of(value)) {
    text += (text.empty() ? "" : ", ") + type_within(child, outer_rank + structure.array_rank);
  }
  return fmt::format("({}{}){}", text, structure.children.size() == 1 ? "," : "", array);
}

bool has_record(const Structure& structure) {
  return structure.kind == Kind::record || std::ranges::any_of(structure.children, has_record);
}

bool fits(std::string_view text, std::size_t width) {
  return text.find('\n') == std::string_view::npos && display_width(text) <= width;
}

std::string headed(const std::string& heading, const std::string& text, std::size_t width) {
  return heading + (fits(heading + " = " + text, width) ? " = " : " =\n") + text;
}

/// Starts each line of `block` but the first with `prefix`.
std::string indented(std::string_view block, std::string_view prefix) {
  std::string text;
  for (std::size_t k = 0; k < block.size(); ++k) {
    text += block[k];
    if (block[k] != '\n') continue;
    text +=
        block.substr(k + 1).starts_with('\n') ? prefix.substr(0, prefix.find_last_not_of(' ') + 1) : prefix;
  }
  return text;
}

}  // namespace

std::string type_text(const Tensor& tensor) {
  return std::string(name_of(tensor.element)) + shape_text(tensor.shape);
}

std::string type_text(const Tree& value) { return type_within(value, 0); }

std::string format_value(const Tree& value, int decimals) {
  const Structure& structure = value.structure;
  if (structure.kind == Kind::leaf) return format_leaf(value, 0, default_elements, decimals);
  if (structure.kind == Kind::text || structure.kind == Kind::symbol) return structure.name;
  const bool is_record = structure.kind == Kind::record;
  std::string text = structure.name + "(";
  const std::vector<Tree> children = children_of(value);
  for (std::size_t k = 0; k < children.size(); ++k) {
    if (k > 0) text += ", ";
    if (is_record) text += structure.fields[k] + "=";
    const Structure& child = children[k].structure;
    if (is_unusable(structure, child)) {
      text += "<unusable data>";
    } else {
      append_block(text,
                   child.kind == Kind::text ? '"' + child.name + '"' : format_value(children[k], decimals));
    }
  }
  return text + (!is_record && children.size() == 1 ? ",)" : ")");
}

std::string format_typed(const std::string& heading, const Tree& value, std::size_t width, int decimals) {
  const Structure& structure = value.structure;
  if (structure.kind == Kind::symbol) return heading;
  if (structure.kind == Kind::text) return fmt::format("{} = \"{}\"", heading, structure.name);
  if (structure.kind == Kind::leaf)
    return headed(heading, format_leaf(value, width, default_elements, decimals), width);
  if (!has_record(structure)) {
    if (std::string line = heading + " = " + format_value(value, decimals); fits(line, width)) return line;
  }

  constexpr std::size_t narrowest = 40;
  constexpr std::int64_t most_elements = 100;  // fewer than for a lone tensor, so that the tree stays in view
  const std::size_t inner_width = std::max(width, narrowest + 3) - 3;
  std::string text = heading;
  const std::vector<Tree> children = children_of(value);
  for (std::size_t k = 0; k < children.size(); ++k) {
    const Tree& child = children[k];
    std::string block = (structure.kind == Kind::record ? structure.fields[k] : std::to_string(k)) + ": ";
    if (is_unusable(structure, child.structure)) {
      block += "unusable data";
    } else if (child.structure.kind == Kind::leaf) {
      block = headed(block + type_text(child), format_leaf(child, inner_width, most_elements, decimals),
                     inner_width);
    } else {
      block = format_typed(block + type_text(child), child, inner_width, decimals);
    }
    const bool is_last = k + 1 == children.size();
    text += (is_last ? "\n└─ " : "\n├─ ") + indented(block, is_last ? "   " : "│  ");
  }
  return text;
}

void append_block(std::string& text, std::string_view block) {
  if (block.find('\n') == std::string_view::npos) {
    text += block;
  } else {
    text +=
        indented(block, std::string(display_width(std::string_view(text).substr(text.rfind('\n') + 1)), ' '));
  }
}

std::string in_columns(std::span<const std::string> words, std::size_t width) {
  std::size_t column_width = 1;
  for (const std::string& word : words) column_width = std::max(column_width, display_width(word) + 2);
  const std::size_t columns = std::max<std::size_t>(width / column_width, 1);
  const std::size_t rows = (words.size() + columns - 1) / columns;
  std::string text;
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t k = row; k < words.size(); k += rows) {
      text += k + rows < words.size() ? fmt::format("{:{}}", words[k], column_width) : words[k] + "\n";
    }
  }
  return text;
}

std::size_t display_width(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](unsigned char byte) { return byte >> 6U != 2; }));
}

std::vector<Tree> split_leaves(std::span<const Structure> structures, std::span<const Tensor> leaves) {
  std::vector<Tree> trees;
  for (const Structure& structure : structures) {
    const std::span own = leaves.first(structure.leaf_count());
    trees.push_back({structure, {own.begin(), own.end()}});
    leaves = leaves.subspan(own.size());
  }
  return trees;
}

}  // namespace tdl::runtime
