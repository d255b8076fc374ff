#include "ir/control.h"

#include <algorithm>

namespace tdl::ir {
namespace {

Values values_of(const Variables& variables) {
  Values values;
  for (const Value* variable : variables) values.push_back(*variable);
  return values;
}

void assign(const Variables& variables, const Values& values) {
  for (std::size_t k = 0; k < variables.size(); ++k) *variables[k] = values[k];
}

/// Opens a region that takes `leading`, then a parameter for each variable, and returns those.
Values open_carrying(Builder& builder, Values leading, const Variables& variables) {
  for (Value* variable : variables) leading.push_back(*variable = make_parameter(variable->type()));
  builder.open(std::move(leading));
  return values_of(variables);
}

void build_while(Builder& builder, const Variables& variables, const std::function<Values()>& condition,
                 const std::function<void()>& body) {
  const Values initial = values_of(variables);
  builder.consume(initial);
  open_carrying(builder, {}, variables);
  Region test = builder.close(condition());
  open_carrying(builder, {}, variables);
  body();
  assign(variables, builder.while_loop(initial, std::move(test), builder.close(values_of(variables))));
}

}  // namespace

Variables variables_in(Values& values) {
  Variables variables;
  for (Value& value : values) {
    if (value) variables.push_back(&value);
  }
  return variables;
}

Variables operator+(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void build_for(Builder& builder, const Value& index, const Variables& variables,
               const std::function<void()>& body) {
  const Values initial = values_of(variables);
  builder.consume(initial);
  const Values parameters = open_carrying(builder, {index}, variables);
  body();
  const Values next = values_of(variables);
  const Values results = builder.for_loop(initial, builder.close(next));
  for (std::size_t k = 0; k < variables.size(); ++k) {
    *variables[k] = next[k] == parameters[k] ? initial[k] : results[k];
  }
}

void build_fors(Builder& builder, std::span<const Value> indices, const Variables& variables,
                const std::function<void()>& body) {
  if (indices.empty()) return body();
  build_for(builder, indices[0], variables,
            [&] { build_fors(builder, indices.subspan(1), variables, body); });
}

void build_if(Builder& builder, const Value& condition, const Variables& variables,
              const std::function<void(bool)>& branch) {
  const Values initial = values_of(variables);
  std::vector<Region> branches;
  for (const bool holds : {true, false}) {
    assign(variables, initial);
    builder.open_branch(condition, holds);
    branch(holds);
    branches.push_back(builder.close(values_of(variables)));
  }
  const Values results = builder.if_else(condition, branches[0], branches[1]);
  for (std::size_t k = 0; k < variables.size(); ++k) {
    const bool is_unchanged = branches[0].results[k] == initial[k] && branches[1].results[k] == initial[k];
    *variables[k] = is_unchanged ? initial[k] : results[k];
  }
}

Values rebuild_carrying(Rewriter& rewriter, const Operation& op, const Variables& extra,
                        const RegionRunner& run) {
  Values own = is_loop(op) ? rewriter(op.operands) : Values(op.types.size());
  Variables variables;
  for (Value& value : own) variables.push_back(&value);
  const auto run_body = [&](Values arguments) {
    arguments.insert(arguments.end(), own.begin(), own.end());
    for (std::size_t k = 0; k < arguments.size(); ++k)
      arguments[k].suggest_name(op.body().parameters[k].name());
    assign(variables, run(op.body(), arguments));
  };
  if (op.kind == Kind::for_loop) {
    const Values index = rewriter.renew(indices_of(op.body()));
    build_for(rewriter.builder, index[0], variables + extra, [&] { run_body(index); });
  } else if (op.kind == Kind::while_loop) {
    build_while(
        rewriter.builder, variables + extra, [&] { return rewriter.inline_region(op.regions[0], own); },
        [&] { run_body({}); });
  } else {
    build_if(rewriter.builder, rewriter(op.operands[0]), variables + extra,
             [&](bool holds) { assign(variables, run(op.regions[holds ? 0 : 1], {})); });
  }
  return own;
}

}  // namespace tdl::ir
