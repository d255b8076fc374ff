#include <algorithm>

#include "frontend/elaborate/calls.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/indexing.h"
#include "frontend/elaborate/jumps.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/operators.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/limits.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

using syntax::Operator;

class Evaluator {
 public:
  Evaluator(Context& context, const syntax::Node& node) : context_(context), node_(node) {}

  Value operator()(const syntax::Number& number) const {
    const Numeric value = untyped(number.value);
    return number.is_imaginary ? make_complex(value.with(ir::constant(ElementType::f64, 0)), value) : value;
  }
  Value operator()(const syntax::String& string) const { return Text{string.text}; }
  Value operator()(const syntax::None&) const { return None{}; }
  Value operator()(const syntax::Name& name) const {
    return observed(look_up(context_, name.text), name.text);
  }
  Value operator()(const syntax::Unary& unary) const {
    return apply_operator(context_, unary.op, of(unary.operand));
  }
  Value operator()(const syntax::Tuple& tuple) const {
    return make_tuple(evaluate_items(context_, tuple.items));
  }
  Value operator()(const syntax::Array& array) const {
    return stack(context_, evaluate_items(context_, array.items));
  }
  Value operator()(const syntax::Comprehension& form) const { return evaluate_comprehension(context_, form); }
  Value operator()(const syntax::Generator& generator) const {
    return evaluate_generator(context_, generator);
  }
  Value operator()(const syntax::Index& index) const { return evaluate_index(context_, index); }
  Value operator()(const syntax::If& choice) const { return evaluate_if(context_, choice); }
  Value operator()(const syntax::Block& block) const { return evaluate_block(context_, block); }
  Value operator()(const syntax::Jump& jump) const { return evaluate_jump(context_, jump); }
  Value operator()(const syntax::Function&) const { return capture(context_, node_); }

  Value operator()(const syntax::Binary& binary) const {
    const Value left = of(binary.left);
    if (binary.op == Operator::logical_and || binary.op == Operator::logical_or) {
      return short_circuit(context_, binary.op, left, [&] { return of(binary.right); });
    }
    const Value right = of(binary.right);
    if (binary.op == Operator::matmul)
      return call(context_, prelude_function(context_, "matmul"), {{left, right}});
    return apply_operator(context_, binary.op, left, right);
  }

  Value operator()(const syntax::Comparison& comparison) const {
    return chain(comparison, 0, of(comparison.operands[0]));
  }

  Value operator()(const syntax::Member& member) const {
    return observed(member_of(context_, of(member.base), member.name, syntax::text_of(member.base->location)),
                    member.name);
  }

  Value operator()(const syntax::Call& form) const {
    const Value callee = of(form.callee);
    Arguments arguments;
    for (const syntax::Node& argument : form.arguments) {
      if (const auto* keyword = argument->as<syntax::Keyword>()) {
        arguments.named.emplace_back(keyword->name, of(keyword->value));
      } else if (!arguments.named.empty()) {
        context_.fail_at(argument->location, "an argument without a name cannot follow one with a name");
      } else {
        for (Value& value : evaluate_items(context_, {argument}))
          arguments.positional.push_back(std::move(value));
      }
    }
    return call(context_, callee, std::move(arguments));
  }

  Value operator()(const syntax::Assignment& assignment) const {
    assign(context_, assignment);
    return make_tuple({});
  }
  Value operator()(const syntax::For& loop) const {
    run_for(context_, loop);
    return make_tuple({});
  }
  Value operator()(const syntax::While&) const {
    run_while(context_, node_);
    return make_tuple({});
  }

  Value operator()(const syntax::Range&) const {
    context_.fail("a range stands only after `for … in`",
                  help("a slice is `x[a:b]`, and `arange(n)` is a tensor"));
  }
  Value operator()(const syntax::Spread&) const {
    context_.fail("`*` spreads a tuple only in an index, a tuple or a call");
  }
  template <typename Other>
  Value operator()(const Other&) const {
    context_.fail("this is not an expression");
  }

 private:
  Value of(const syntax::Node& node) const { return evaluate(context_, node); }

  /// The name ends the node.
  Value observed(Value value, const std::string& name) const {
    const Location& whole = node_->location;
    if (context_.modules.options.observe)
      context_.observe({whole.file, whole.end - static_cast<std::uint32_t>(name.size()), whole.end}, value);
    return value;
  }

  Value chain(const syntax::Comparison& comparison, std::size_t link, const Value& left) const {
    const Value right = of(comparison.operands[link + 1]);
    Value holds = apply_operator(context_, comparison.ops[link], left, right);
    if (link + 1 == comparison.ops.size()) return holds;
    return short_circuit(context_, Operator::logical_and, holds,
                         [&] { return chain(comparison, link + 1, right); });
  }

  Context& context_;
  const syntax::Node& node_;
};

void count_step(Context& context) {
  if (++context.steps > context.step_limit) {
    context.fail(
        fmt::format("this function unrolls past the limit of {} compile-time steps", context.step_limit),
        help("every call is inlined and every loop over a tuple is unrolled; a loop over a range is not"));
  }
  if (context.depth > limits::evaluation_depth) {
    context.fail(
        fmt::format("expressions and calls nest deeper than the limit of {}", limits::evaluation_depth));
  }
}

}  // namespace

Value evaluate(Context& context, const syntax::Node& node) {
  const auto at = context.at(node->location);
  const Override deeper(context.depth, context.depth + 1);
  count_step(context);
  try {
    return std::visit(Evaluator(context, node), node->form);
  } catch (const Error& error) {
    // A fault in a data file, or in the size of a value, does not know its place.
    if (error.diagnostics.front().location.file || !context.builder.location.file) throw;
    context.fail(error.what(), error.diagnostics.front().notes);
  }
}

const Values& spread_items(const Context& context, const Value& value) {
  if (value.aggregate() == nullptr || !value.aggregate()->is_tuple) {
    context.fail(fmt::format("`*` spreads a tuple, but was given {}", type_name(value)));
  }
  return value.aggregate()->children;
}

Values evaluate_items(Context& context, const syntax::Nodes& items) {
  Values values;
  for (const syntax::Node& item : items) {
    const auto* spread = item->as<syntax::Spread>();
    Value value = evaluate(context, spread != nullptr ? spread->operand : item);
    if (spread == nullptr) {
      values.push_back(std::move(value));
    } else {
      std::ranges::copy(spread_items(context, value), std::back_inserter(values));
      context.steps += values.size() / 8;
    }
  }
  return values;
}

std::size_t field_position(const Context& context, const Value& base, const std::string& name,
                           std::string_view receiver) {
  const Aggregate* aggregate = base.aggregate();
  if (const auto position = aggregate != nullptr ? aggregate->find(name) : std::nullopt) return *position;
  std::vector<Note> advice;
  if (aggregate != nullptr && !aggregate->is_tuple) {
    advice = suggest(name, aggregate->fields, "its fields are");
  } else if (aggregate != nullptr) {
    advice = help("a tuple's elements are read with `t[0]`");
  } else if (base.numeric() != nullptr) {
    constexpr std::size_t longest = 40;
    if (receiver.size() > longest) receiver = "x";
    const bool is_function = context.modules.prelude().find(name) != nullptr;
    advice = help(is_function ? fmt::format("a tensor has no methods: write `{}({})`", name, receiver)
                              : member_habit(receiver, name));
  }
  context.fail(fmt::format("{} has no field `{}`", type_name(base), name), advice);
}

Value member_of(Context& context, const Value& base, const std::string& name, std::string_view receiver) {
  if (const auto* module = base.as<const Module*>())
    return value_of(context, (*module)->member(name, context.builder.location));
  const std::size_t position = field_position(context, base, name, receiver);
  return usable(context, base.aggregate()->children[position]);
}

}  // namespace tdl::frontend
