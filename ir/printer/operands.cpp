// How printed code refers to values, and declares their names.
#include "base/complex.h"
#include "ir/printer/statements.h"

namespace tdl::ir::printer {

Expression StatementPrinter::expression(const Value& value) const {
  if (const auto constant = value.constant()) return literal(*constant);
  return value.is_floating() ? expression(value.op()->sizes[0]) : expressions_.at(value);
}

Expression StatementPrinter::expression(const Size& size) const {
  if (size.constant() || size.variable()) return expression(size.value());
  const auto spelling = [this](const Value& value) {
    const Expression own = expression(value);
    return value.element() == ElementType::i64 ? own.at(Precedence::atom) : call("i64", {own.text}).text;
  };
  return {to_string(size, spelling), Precedence::sum};
}

Expressions StatementPrinter::expressions(std::span<const Value> values) const {
  Expressions result;
  for (const Value& value : values) result.push_back(expression(value));
  return result;
}

Texts StatementPrinter::typed(std::span<const Value> values) const {
  Texts result;
  for (const Value& value : values) result.push_back(expression(value).typed());
  return result;
}

Texts StatementPrinter::texts(const Sizes& sizes) const {
  Texts result;
  for (const Size& size : sizes) result.push_back(expression(size).at(Precedence::sum));
  return result;
}

std::vector<Leaf> StatementPrinter::leaves(std::span<const Value> values) const {
  std::vector<Leaf> result;
  for (const Value& value : values) result.push_back({value.element(), texts(value.type().shape)});
  return result;
}

Text StatementPrinter::index_text(const Size& index) const {
  // A leading minus would count from the end.
  const Text text = expression(index).at(Precedence::sum);
  return text.starts_with('-') ? "0 - " + text.substr(1) : text;
}

Text StatementPrinter::element_text(const Text& tensor, const Sizes& index) const {
  Texts items;
  for (const Size& size : index) items.push_back(index_text(size));
  return index.empty() ? tensor : tensor + "[" + join(items, ", ") + "]";
}

/// `index` holds the indices of the arrays that enclose this part of the tree.
Text StatementPrinter::tree_text(const Structure& structure, std::span<const Value> values, Texts index) {
  if (structure.kind == Structure::Kind::text) return quoted(structure.name);
  if (structure.kind == Structure::Kind::symbol) return structure.name;
  if (is_complex(structure)) {
    const Text pairs = expression(values[0]).at(Precedence::atom);
    const bool is_scalar = values[0].type().rank() == index.size() + 1;
    if (!is_scalar) index.emplace_back("...");
    const Text start = pairs + "[" + join(index, ", ") + (index.empty() ? "" : ", ");
    const Text number = call("complex", {start + "0]", start + "1]"}).text;
    return expression(values[0]).typed() == expression(values[0]).text
               ? number
               : call(Text(complex_name_of(values[0].element())), {number}).text;
  }
  if (structure.kind == Structure::Kind::leaf) {
    const Expression leaf = expression(values[0]);
    return index.empty() ? leaf.typed() : leaf.at(Precedence::atom) + "[" + join(index, ", ") + "]";
  }
  std::vector<Leaf> types;
  for (const Value& value : values)
    types.push_back({value.element(), Texts(value.type().rank() - index.size())});
  const std::size_t mark = names_.mark();
  Texts ranges;
  while (!values.empty() && ranges.size() < structure.array_rank) {
    const Text extent = texts({values[0].type().shape[index.size()]})[0];
    ranges.push_back(index.emplace_back(names_.fresh_index("")) + " in 0.." + extent);
  }
  const bool is_record = structure.kind == Structure::Kind::record;
  Texts items;
  for (const auto part : split_leaves(structure, values)) {
    const std::size_t k = items.size();
    items.push_back((is_record ? field_name(structure, k) + "=" : "") +
                    tree_text(structure.children[k], part, index));
  }
  names_.release(mark);
  const Text element = is_record ? call(structs_.name(structure, types), items).text : tuple(items);
  return ranges.empty() ? element : comprehension("[", element, "for " + join(ranges, ", "), "]");
}

Text StatementPrinter::range_clause(const Values& indices, bool shows_progress) {
  Text ranges;
  for (const Value& index : indices) {
    const Text name = names_.fresh_index(index.name());
    const Text range = "0.." + expression(extent_of(index)).at(Precedence::sum);
    const Text binder = name + " in " + (shows_progress ? "progress(" + range + ")" : range);
    ranges = ranges.empty() ? binder : continued(ranges + ",", binder);
    bind(index, {name});
  }
  return "for " + ranges;
}

Texts StatementPrinter::declare(std::span<const Value> parameters) {
  Texts declared;
  for (const Value& value : parameters) bind(value, {declared.emplace_back(names_.fresh(value.name()))});
  return declared;
}

}  // namespace tdl::ir::printer
