#include "ir/transforms/specialise.h"

#include "ir/rewriter.h"

namespace tdl::ir {
namespace {

Function replace_size_variables(const Function& function,
                                const std::function<Value(const Value&)>& replacement) {
  Builder builder;
  Rewriter rewriter(builder);
  Values arguments;
  Values parameters;
  for (const Value& parameter : function.body.parameters) {
    const bool is_size = parameter.op()->kind == Kind::size_variable;
    arguments.push_back(is_size ? replacement(parameter) : rewriter.renew({parameter})[0]);
    rewriter.bind(parameter, arguments.back());
    if (!arguments.back().is_floating()) parameters.push_back(arguments.back());
  }
  builder.open(parameters);
  return function.with_body(builder.close(rewriter.inline_region(function.body, arguments)));
}

}  // namespace

Function specialise(const Function& function, const std::map<std::string, std::int64_t>& sizes) {
  return replace_size_variables(function, [&](const Value& variable) {
    const auto fixed = sizes.find(variable.name());
    return fixed == sizes.end() ? variable : Size(fixed->second).value();
  });
}

Function assume_positive_sizes(const Function& function) {
  return replace_size_variables(function,
                                [](const Value& variable) { return make_size_variable(variable.name(), 1); });
}

}  // namespace tdl::ir
