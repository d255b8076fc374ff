// What works in place, as assignments to variables: updates, loops, and an `if` that only changes variables.
#include <algorithm>

#include "ir/analysis.h"
#include "ir/printer/statements.h"

namespace tdl::ir::printer {
namespace {

bool steps_progress(const Region& body) {
  return std::ranges::any_of(body.operations,
                             [](const Op& op) { return is_effect(*op, Effect::Kind::progress_step); });
}

}  // namespace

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

}  // namespace tdl::ir::printer
