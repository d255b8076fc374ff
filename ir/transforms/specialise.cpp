#include "ir/transforms/specialise.h"

#include "ir/rewriter.h"

namespace tdl::ir {

Function specialise(const Function& function, const std::map<std::string, std::int64_t>& sizes) {
  Builder builder;
  Rewriter rewriter(builder);
  Values parameters;
  for (const Value& parameter : function.body.parameters) {
    const auto fixed = sizes.find(parameter.name());
    if (parameter.op()->kind == Kind::size_variable && fixed != sizes.end()) {
      rewriter.bind(parameter, Size(fixed->second).value());
    } else {
      parameters.push_back(rewriter.renew({parameter})[0]);
    }
  }
  builder.open(parameters);
  return function.with_body(
      builder.close(rewriter.inline_region(function.body, rewriter(function.body.parameters))));
}

}  // namespace tdl::ir
