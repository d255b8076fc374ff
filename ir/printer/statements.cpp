#include "ir/printer/statements.h"

#include <algorithm>
#include <array>

#include "ir/analysis.h"

namespace tdl::ir::printer {
namespace {

/// Counting the layout's marks, about what fits on a line.
constexpr std::size_t longest_nested_text = 110;

Text conditional(const Text& condition, const Texts& if_true, const Texts& if_false) {
  const bool chains = if_false.size() == 1 && if_false[0].starts_with("if ");
  const bool is_tall = if_true.size() > 1 || if_false.size() > 1 || chains ||
                       (!if_false.empty() && (condition + join(if_true, "") + if_false[0]).size() > 70);
  const auto enclose = is_tall ? tall_braces : braces;
  const Text head = "if " + condition + " " + enclose(if_true);
  return if_false.empty() ? head : head + " else " + (chains ? if_false[0] : enclose(if_false));
}

Text block_text(const Texts& lines) { return lines.size() == 1 ? lines[0] : tall_braces(lines); }

bool steps_progress(const Region& body) {
  return std::ranges::any_of(body.operations,
                             [](const Op& op) { return is_effect(*op, Effect::Kind::progress_step); });
}

Texts slice_of(const Texts& texts, std::size_t begin, std::size_t end) {
  return {texts.begin() + begin, texts.begin() + end};
}

}  // namespace

Expression StatementPrinter::expression(const Value& value) const {
  if (const auto constant = value.constant()) return literal(*constant);
  return value.is_floating() ? expression(value.op()->sizes[0]) : expressions_.at(value);
}

Expression StatementPrinter::expression(const Size& size) const {
  if (size.constant() || size.variable()) return expression(size.value());
  return {to_string(size, [this](const Value& value) { return expression(value).at(Precedence::atom); }),
          Precedence::sum};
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

Texts StatementPrinter::function_body(const Region& region, const Structure& result) {
  // A result that is indexed to rebuild an array must not be computed inside the comprehension.
  Region used = region;
  if (result.kind != Structure::Kind::leaf) used.results.push_back(boolean(true));
  Block block(used, false);
  print(block);
  const bool is_unit = result.kind == Structure::Kind::tuple && result.children.empty();
  if (!is_unit) block.lines.push_back(tree_text(result, region.results));
  return std::move(block.lines);
}

Texts StatementPrinter::value_block(const Region& region, bool always_tuple) {
  const std::size_t mark = names_.mark();
  Block block(region, false);
  print(block);
  const Texts results = typed(region.results);
  block.lines.push_back(always_tuple ? tuple(results) : tuple_unless_single(results));
  names_.release(mark);
  return std::move(block.lines);
}

Text StatementPrinter::addition(const Text& target, const Value& addend) const {
  const Expression term = expression(addend);
  const bool is_negated = term.precedence == Precedence::unary;
  return target + (is_negated ? " -= " + term.text.substr(1) : " += " + term.text);
}

Text StatementPrinter::assignment(const Text& variable, const Value& value) const {
  const Text source = expression(value).text;
  if (is_primitive(value, Primitive::add) && expression(value).precedence == Precedence::sum &&
      expression(value.op()->operands[0]).text == variable) {
    return addition(variable, value.op()->operands[1]);
  }
  for (const Text sign : {" + ", " - "}) {
    if (value.is_floating() && source == variable + sign + "1") return variable + sign.substr(0, 2) + "= 1";
  }
  return variable + " = " + source;
}

/// The region finds its `inputs`, those that are not empty, in `variables`, and leaves its results there.
Texts StatementPrinter::assigning_block(const Region& region, const Values& inputs, const Texts& variables,
                                        const Values& also_writable) {
  const std::size_t mark = names_.mark();
  Block block(region, true);
  block.writable.insert(also_writable.begin(), also_writable.end());
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!inputs[k]) continue;
    bind(inputs[k], {variables[k]});
    block.writable.insert(inputs[k]);
  }
  print(block);
  Texts targets;
  Texts sources;
  Texts assignments;
  bool is_simultaneous = false;
  for (std::size_t k = 0; k < region.results.size(); ++k) {
    const Text source = expression(region.results[k]).text;
    if (source == variables[k]) continue;
    for (const Text& assigned : targets) is_simultaneous = is_simultaneous || mentions(source, assigned);
    targets.push_back(variables[k]);
    sources.push_back(source);
    assignments.push_back(assignment(variables[k], region.results[k]));
  }
  if (is_simultaneous) assignments = {tuple(targets) + " = " + tuple(sources)};
  block.lines.insert(block.lines.end(), assignments.begin(), assignments.end());
  names_.release(mark);
  return std::move(block.lines);
}

Text StatementPrinter::block_expression(const Region& region) { return block_text(value_block(region)); }

/// A function from a tuple of the region's parameters to a tuple of its results.
Text StatementPrinter::closure(const Region& region) {
  const std::size_t mark = names_.mark();
  const Text argument = names_.fresh("arguments");
  const Text unpacking = "let " + tuple(declare(region.parameters)) + " = " + argument;
  Texts lines = value_block(region, true);
  if (!region.parameters.empty()) lines.insert(lines.begin(), unpacking);
  names_.release(mark);
  return "|" + argument + "| " + tall_braces(lines);
}

void StatementPrinter::print(Block& block) {
  for (const Op& op : block.region.operations) {
    print(op, block);
    ++block.position;
  }
}

void StatementPrinter::print(const Op& op, Block& block) {
  switch (op->kind) {
    case Kind::add_to: {
      const Text target = element_text(expression(op->operands[0]).text, op->sizes);
      return block.lines.push_back(addition(target, op->operands[1]));
    }
    case Kind::update: return print_update(*op, variables_for(op, block)[0], block);
    case Kind::accumulate:
    case Kind::for_loop:
    case Kind::while_loop: return print_loop(*op, variables_for(op, block), block);
    case Kind::check:
    case Kind::effect:
      if (op->types.empty()) return print_effect(*op, block);
      // The program's `import dist` is all that a `join` needs.
      if (op->operands.empty() && !block.usage.is_used(Value(op, 0)) && !block.usage.is_used(Value(op, 1)))
        return;
      break;
    case Kind::map:
      if (op->types.empty()) return print_loop(*op, {}, block);
      break;
    case Kind::if_else:
      if (print_if_statement(op, block)) return;
      break;
    default: break;
  }
  define(op, value_of(op, block), block);
}

void StatementPrinter::define(const Op& op, Expression value, Block& block) {
  const Usage::Nesting nesting = block.usage.nesting(block.position);
  const bool is_tuple = op->types.size() != 1 || (op->kind >= Kind::vjp && op->kind <= Kind::checkpoint);
  if (!is_tuple && nesting != Usage::Nesting::never) {
    const bool is_short = value.text.size() <= longest_nested_text && !is_multiline(value.text);
    const bool keeps_name = !op->names[0].empty() && op->kind != Kind::read;
    if (nesting == Usage::Nesting::always || (is_short && !keeps_name))
      return bind(Value(op), std::move(value));
  }
  Texts names;
  for (const Value& result : results_of(op)) {
    bind(result, {names.emplace_back(block.usage.is_used(result) ? names_.fresh(result.name()) : "_")});
  }
  Text pattern = is_tuple ? tuple(names) : names[0];
  if (op->kind == Kind::vjp || op->kind == Kind::jvp) {
    const std::size_t count = op->body().results.size();
    pattern = tuple({tuple(slice_of(names, 0, count)), tuple(slice_of(names, count, names.size()))});
  }
  const bool is_variable = !is_tuple && op->types[0].rank() > 0 && block.usage.overwritten_at(Value(op));
  if (is_variable) block.writable.emplace(op);
  block.lines.push_back((is_variable ? "var " : "let ") + pattern + " = " + value.typed());
}

Expression StatementPrinter::value_of(const Op& op, Block& block) {
  switch (op->kind) {
    case Kind::data: return literal(std::get<Tensor>(op->attribute));
    case Kind::primitive: return primitive_expression(*op, expressions(op->operands));
    case Kind::bound: return {element_text(call("arange", texts({op->sizes[1]})).text, {op->sizes[0]})};
    case Kind::read: return {element_text(expression(op->operands[0]).at(Precedence::atom), op->sizes)};
    case Kind::stack: return stack_expression(expressions(op->operands));
    case Kind::reshape: return call("reshape", {typed(op->operands)[0], tuple(texts(op->types[0].shape))});
    case Kind::copy:
    case Kind::barrier: return expression(op->operands[0]);
    case Kind::effect:
      if (is_effect(*op, Effect::Kind::join)) return {tuple({"i64(dist.rank())", "i64(dist.size())"})};
      return call("dist.all_reduce", {tuple_unless_single(typed(op->operands))});
    case Kind::stop_gradient: return call("stop_gradient", typed(op->operands));
    case Kind::map:
    case Kind::reduce: return nest_expression(*op);
    case Kind::if_else: {
      const Text condition = expression(op->operands[0]).at(Precedence::disjunction);
      const Texts if_true = value_block(op->regions[0]);
      return {conditional(condition, if_true, value_block(op->regions[1])), Precedence::lowest};
    }
    default: return derivative_expression(*op, block);
  }
}

Expression StatementPrinter::nest_expression(const Operation& op) {
  const Region& body = op.body();
  if (op.kind == Kind::map && body.operations.empty() && body.results.size() == 1 &&
      body.results[0].constant()) {
    return call("full", {tuple(texts(op.types[0].shape)), typed(body.results)[0]});
  }
  const std::size_t mark = names_.mark();
  const Text clause = range_clause(body.parameters);
  const Text element = block_expression(body);
  names_.release(mark);
  if (op.kind == Kind::map) return {comprehension("[", element, clause, "]")};

  constexpr std::array on_numbers{"sum(", "prod(", "max(", "min("};
  constexpr std::array on_bools{"any(", "all(", "any(", "all("};
  const ElementType type = op.types[0].element;
  const auto& spellings = type == ElementType::boolean ? on_bools : on_numbers;
  const Text text = comprehension(spellings[static_cast<std::size_t>(op.reducer())], element, clause, ")");
  // The language widens a sum or product of bytes.
  return type == ElementType::u8 ? call("u8", {text}) : Expression{text};
}

Expression StatementPrinter::derivative_expression(const Operation& op, Block& block) {
  const Texts operands = typed(op.operands);
  const Region& body = op.regions[0];
  const std::size_t inputs = body.parameters.size();
  if (op.kind == Kind::checkpoint) return {call("checkpoint", {closure(body)}).text + "(())"};
  if (op.kind != Kind::custom) {
    Texts seeds = slice_of(operands, inputs, operands.size());
    while (op.kind == Kind::vjp && seeds.size() < body.results.size()) {
      const Type& type = op.types[seeds.size()];
      seeds.push_back(call("full", {tuple(texts(type.shape)), typed({{constant(type.element, 0)}})[0]}).text);
    }
    const Text point = tuple(slice_of(operands, 0, inputs));
    return call(op.kind == Kind::vjp ? "vjp" : "jvp", {closure(body), point, tuple(seeds)});
  }

  const Text name = names_.fresh("rule");
  const std::size_t mark = names_.mark();
  const Texts parameters = declare(body.parameters);
  const Text definition = "def " + call(name, parameters).text + " " + tall_braces(value_block(body, true));
  const std::span<const Value> given = op.body().parameters;
  for (std::size_t k = 0; k < inputs; ++k) bind(given[k], {parameters[k]});
  const Texts pair{names_.fresh("y"), names_.fresh("dy")};
  const Texts unpacked{"let " + tuple(declare(given.subspan(inputs, op.types.size()))) + " = " + pair[0],
                       "let " + tuple(declare(given.last(op.types.size()))) + " = " + pair[1]};
  Texts lines = value_block(op.body());
  lines.insert(lines.begin(), unpacked.begin(), unpacked.end());
  names_.release(mark);
  block.lines.push_back(definition + " " + call("pullback", pair).text + " " + tall_braces(lines));
  return call(name, operands);
}

Text StatementPrinter::declare_variable(const std::string& hint, const Value& initial, Block& block) {
  const bool is_untyped_integer = initial.is_floating() && initial.element() == ElementType::i64;
  const Text text = expression(initial).typed();
  Text name = names_.fresh(hint.empty() ? initial.name() : hint);
  block.lines.push_back("var " + name + " = " + (is_untyped_integer ? call("i64", {text}).text : text));
  return name;
}

/// The `var` that holds each consumed operand, and then the matching result.
Texts StatementPrinter::variables_for(const Op& op, Block& block) {
  Texts variables;
  for (const Value& operand : consumed_operands(*op)) {
    const Value result(op, variables.size());
    std::string hint = result.name();
    if (hint.empty() && !op->regions.empty()) {
      hint = std::span(op->body().parameters).last(op->types.size())[result.position()].name();
    }
    // An accumulate may both start from a value and let its body overwrite it.
    const bool is_reused =
        block.may_overwrite(operand) && (op->kind != Kind::accumulate || !is_used_in_regions(*op, operand));
    variables.push_back(is_reused ? expression(operand).text : declare_variable(hint, operand, block));
    bind(result, {variables.back()});
    block.writable.insert(result);
  }
  return variables;
}

void StatementPrinter::print_update(const Operation& op, const Text& variable, Block& block) {
  const Sizes& counts = op.operands[1].type().shape;
  const Expression elements = expression(op.operands[1]);
  std::size_t next = 0;
  if (!has_unit_steps(op)) {
    // No slice's bounds can say every start, step and count, but a loop can.
    const std::size_t mark = names_.mark();
    const Values indices = make_indices(counts);
    const Text clause = range_clause(indices);
    Sizes index;
    for (const Slice& slice : slices(op)) {
      index.push_back(slice.step ? slice.start + *slice.step * Size(indices[next++]) : slice.start);
    }
    const Text source = element_text(elements.at(Precedence::atom), as_sizes(indices));
    block.lines.push_back(clause + " " + braces({element_text(variable, index) + " = " + source}));
    return names_.release(mark);
  }
  Texts items;
  for (const Slice& slice : slices(op)) {
    const Size end = slice.step ? slice.start + counts[next++] : slice.start;
    const Text first = slice.step && slice.start == 0 ? "" : index_text(slice.start);
    const Text last = end == op.types[0].shape[items.size()] || !slice.step ? "" : index_text(end);
    items.push_back(slice.step ? first + (first.empty() || last.empty() ? ":" : " : ") + last : first);
  }
  while (items.size() > 1 && items.back() == ":") items.pop_back();
  block.lines.push_back(variable + "[" + join(items, ", ") + "] = " + elements.text);
}

void StatementPrinter::print_loop(const Operation& op, const Texts& variables, Block& block) {
  const Region& body = op.body();
  const Values indices = indices_of(body);
  const std::size_t mark = names_.mark();
  Text head = range_clause(indices, steps_progress(body));
  if (op.kind == Kind::while_loop) {
    for (std::size_t k = 0; k < variables.size(); ++k) bind(op.regions[0].parameters[k], {variables[k]});
    const Text condition = block_expression(op.regions[0]);
    head = "while " +
           (is_multiline(condition) || condition.starts_with("if ") ? "(" + condition + ")" : condition);
  }
  const bool runs_once = op.kind == Kind::accumulate && indices.empty();
  Values handed = runs_once ? free_values(body) : Values{};
  std::erase_if(handed, [&](const Value& value) { return !block.may_overwrite(value); });
  const Values carried(body.parameters.begin() + std::ssize(indices), body.parameters.end());
  const Texts lines = assigning_block(body, carried, variables, handed);
  if (runs_once) {
    // Its names now belong to the enclosing block, where nothing after it uses them.
    block.lines.insert(block.lines.end(), lines.begin(), lines.end());
  } else {
    block.lines.push_back(head + " " + braces(lines));
  }
  names_.release(mark);
}

/// Prints an `if` that only changes variables as a statement, and declines any other.
bool StatementPrinter::print_if_statement(const Op& op, Block& block) {
  Values inputs = updated_by(*op);
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k] && block.may_overwrite(inputs[k])) continue;
    if (op->types[k].rank() > 0) return false;
    inputs[k] = {};
  }
  if (!inputs.empty() && std::ranges::none_of(inputs, &Value::operator bool)) return false;
  const Expression condition = expression(op->operands[0]);
  Texts variables;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    variables.push_back(inputs[k] ? expression(inputs[k]).text
                                  : declare_variable(op->names[k], constant(op->types[k].element, 0), block));
  }
  const Texts if_true = assigning_block(op->regions[0], inputs, variables);
  const Texts if_false = assigning_block(op->regions[1], inputs, variables);
  block.lines.push_back(if_true.empty()
                            ? conditional("not " + condition.at(Precedence::atom), if_false, {})
                            : conditional(condition.at(Precedence::disjunction), if_true, if_false));
  for (const Value& result : results_of(op)) {
    bind(result, {variables[result.position()]});
    block.writable.insert(result);
  }
  return true;
}

void StatementPrinter::print_effect(const Operation& op, Block& block) {
  if (op.kind == Kind::check) {
    const Texts operands = typed(op.operands);
    const auto& pieces = std::get<Message>(op.attribute).pieces;
    Texts arguments{operands[0]};
    for (std::size_t k = 0; k < pieces.size(); ++k) {
      // The source's `assert` says this itself.
      std::string_view piece = pieces[k];
      for (const std::string_view prefix : {"assertion failed: ", "assertion failed"}) {
        if (k == 0 && piece.starts_with(prefix)) piece.remove_prefix(prefix.size());
      }
      if (!piece.empty()) arguments.push_back(quoted(piece));
      if (k + 1 < operands.size()) arguments.push_back(operands[k + 1]);
    }
    return block.lines.push_back(call("assert", arguments).text);
  }
  const auto& effect = std::get<Effect>(op.attribute);
  // The loop that they belong to shows the steps of a progress bar.
  if (effect.kind >= Effect::Kind::progress_begin) return;
  const Structure whole{.kind = Structure::Kind::tuple, .children = effect.arguments};
  Texts arguments;
  for (const auto part : split_leaves<Value>(whole, op.operands)) {
    arguments.push_back(tree_text(effect.arguments[arguments.size()], part));
  }
  constexpr std::array functions{"print", "save", "plot"};
  block.lines.push_back(call(functions[static_cast<std::size_t>(effect.kind)], arguments).text);
}

}  // namespace tdl::ir::printer
