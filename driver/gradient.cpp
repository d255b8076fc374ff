#include "driver/gradient.h"

#include <algorithm>

#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::driver {
namespace {

using ir::Value;
using ir::Values;

using ir::is_size_variable;

bool has_float(const Values& leaves) {
  return std::ranges::any_of(leaves, [](const Value& leaf) { return is_float(leaf.element()); });
}

/// The positions of the parameters named in `wrt`.
std::vector<std::size_t> chosen_parameters(const ir::Function& function, const std::vector<Values>& leaves,
                                           const std::vector<std::string>& wrt) {
  std::vector<std::size_t> chosen;
  std::string names;
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (wrt.empty() && has_float(leaves[k])) chosen.push_back(k);
    names += (k == 0 ? "`" : ", `") + function.parameters[k].name + "`";
  }
  for (const std::string& name : wrt) {
    const auto found = std::ranges::find(function.parameters, name, &ir::Parameter::name);
    if (found == function.parameters.end()) {
      throw Error("`" + function.name + "` has no parameter `" + name + "`", function.location,
                  {{Note::Kind::note, names.empty() ? "it has none" : "its parameters are " + names, {}}});
    }
    if (std::ranges::count(wrt, name) > 1) throw Error("`" + name + "` is named twice in --wrt");
    chosen.push_back(static_cast<std::size_t>(found - function.parameters.begin()));
  }
  if (chosen.empty()) {
    throw Error("`" + function.name + "` has no parameter with a float in it to differentiate",
                function.location);
  }
  return chosen;
}

/// `type`, with a new size variable among `parameters` for each size that a signature could not spell: one
/// that depends on data, or on a field.
ir::Type outer_type(ir::Type type, const Values& whole_parameters, Values& parameters) {
  const auto has_name = [&](const Value& value) {
    return is_size_variable(value) || std::ranges::count(whole_parameters, value) > 0;
  };
  for (ir::Size& size : type.shape) {
    if (all_values(size, has_name)) continue;
    const auto end = std::ranges::find_if_not(parameters, is_size_variable);
    size = ir::Size(*parameters.insert(end, ir::make_size_variable("Count")));
  }
  return type;
}

/// `tensor`, after checking that it has the shape that its cotangent was given.
Value with_shape(ir::Builder& builder, const Value& tensor, const ir::Sizes& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Values sizes{tensor.type().shape[axis].value(), shape[axis].value()};
    builder.check(builder.apply(ir::Primitive::equal, sizes),
                  {{"the result has a size of ", ", but its cotangent has ", ""}}, sizes);
  }
  return builder.reshape(tensor, shape);
}

}  // namespace

ir::Function gradient_function(const ir::Function& function, const std::vector<std::string>& wrt) {
  const std::vector<Values> leaves = parameter_leaves(function);
  ir::Function gradient{.name = function.name + "_grad",
                        .parameters = function.parameters,
                        .result = {.kind = Structure::Kind::tuple, .children = {function.result}},
                        .location = function.location};
  Values inputs;
  for (const std::size_t k : chosen_parameters(function, leaves, wrt)) {
    inputs.insert(inputs.end(), leaves[k].begin(), leaves[k].end());
    gradient.result.children.push_back(function.parameters[k].structure);
  }

  const Values& results = function.body.results;
  Values parameters = function.body.parameters;
  Values seeds;
  if (function.result.kind == Structure::Kind::leaf && results[0].is_scalar() && has_float(results)) {
    seeds = {ir::constant(results[0].element(), 1)};
  } else {
    Values whole;
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      if (function.parameters[k].structure.kind == Structure::Kind::leaf) whole.push_back(leaves[k][0]);
    }
    for (const Value& result : results)
      seeds.push_back(ir::make_parameter(outer_type(result.type(), whole, parameters)));
    parameters.insert(parameters.end(), seeds.begin(), seeds.end());
    std::string name = "d_result";
    while (std::ranges::count(function.parameters, name, &ir::Parameter::name) > 0) name += "_";
    gradient.parameters.push_back({name, function.result});
  }

  // Integers have no derivative, and shapes may name them, so they stay outside.
  Values floats = inputs;
  std::erase_if(floats, [](const Value& leaf) { return !is_float(leaf.element()); });
  ir::Builder builder;
  builder.location = function.location;
  builder.open(parameters);
  ir::Rewriter rewriter(builder);
  builder.open(rewriter.renew(floats));
  Values yielded = rewriter.inline_region(function.body, rewriter(function.body.parameters));
  for (std::size_t k = 0; k < seeds.size(); ++k)
    yielded[k] = with_shape(builder, yielded[k], seeds[k].type().shape);
  ir::Region body = builder.close(yielded);
  floats.insert(floats.end(), seeds.begin(), seeds.end());
  const Values outputs = builder.vjp(floats, std::move(body));
  auto cotangent = outputs.begin() + std::ssize(results);
  Values returned(outputs.begin(), cotangent);
  for (const Value& leaf : inputs)
    returned.push_back(is_float(leaf.element()) ? *cotangent++ : builder.zeros(leaf.type()));
  gradient.body = builder.close(returned);
  return gradient;
}

}  // namespace tdl::driver
