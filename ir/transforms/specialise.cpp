#include "ir/transforms/specialise.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/rewriter.h"
#include "ir/size_variable.h"

namespace tdl::ir {
namespace {

/// Guesses the sizes that are not given, so that each parameter is a tensor of ordinary size. Sizes that tie
/// several shapes together are usually widths, and come first; a batch then takes what is left.
class Guesses {
 public:
  Guesses(const Values& parameters, const std::map<std::string, std::int64_t>& given) {
    for (const Value& parameter : parameters) {
      const auto size = given.find(parameter.name());
      if (parameter.op()->kind == Kind::size_variable && size != given.end())
        sizes_[parameter] = size->second;
      if (std::ranges::count(shapes_, parameter.type().shape) == 0) shapes_.push_back(parameter.type().shape);
    }
    for (const Sizes& shape : shapes_) {
      std::unordered_set<Value> seen;
      for (const Size& size : shape) size.for_each_value([&](const Value& value) { seen.insert(value); });
      for (const Value& value : seen) ++shape_counts_[value];
    }
    for (const bool of_widths : {true, false}) {
      std::ranges::stable_sort(shapes_, std::greater(),
                               [&](const Sizes& shape) { return open_sizes(shape, of_widths).size(); });
      for (const Sizes& shape : shapes_) share_out(shape, of_widths);
    }
  }

  std::int64_t of(const Value& variable) const {
    const auto found = sizes_.find(variable);
    return found == sizes_.end() ? SizeVariable(variable).typical() : found->second;
  }

 private:
  /// Once for each axis that holds it.
  Values open_sizes(const Sizes& shape, bool of_widths) const {
    Values open;
    for (const Size& size : shape) {
      size.for_each_value([&](const Value& value) {
        if (!sizes_.contains(value) && (!of_widths || shape_counts_.at(value) > 1)) open.push_back(value);
      });
    }
    return open;
  }

  void share_out(const Sizes& shape, bool of_widths) {
    constexpr double ordinary_elements = 1 << 18;
    const Values open = open_sizes(shape, of_widths);
    if (open.empty()) return;
    double known = 1;
    for (const Size& size : shape) {
      const auto so_far = [&](const Value& value) { return sizes_.contains(value) ? sizes_.at(value) : 1; };
      known *= std::max(static_cast<double>(size.evaluate(so_far)), 1.0);
    }
    const double largest = !of_widths && open.size() == 1 ? 4096 : 256;
    const double each = std::pow(ordinary_elements / known, 1 / static_cast<double>(open.size()));
    const auto guess = std::bit_floor(static_cast<std::uint32_t>(std::clamp(each + 0.5, 32.0, largest)));
    for (const Value& value : open) sizes_[value] = guess;
  }

  std::vector<Sizes> shapes_;
  std::unordered_map<Value, int> shape_counts_;
  std::unordered_map<Value, std::int64_t> sizes_;
};

}  // namespace

Function specialise(const Function& function, const std::map<std::string, std::int64_t>& sizes) {
  Builder builder;
  Rewriter rewriter(builder);
  const Guesses guesses(function.body.parameters, sizes);
  Values parameters;
  for (const Value& parameter : function.body.parameters) {
    if (parameter.op()->kind != Kind::size_variable) {
      parameters.push_back(rewriter.renew({parameter})[0]);
    } else if (sizes.contains(parameter.name())) {
      rewriter.bind(parameter, Size(guesses.of(parameter)).value());
    } else {
      const std::int64_t least = SizeVariable(parameter).least();
      rewriter.bind(parameter, parameters.emplace_back(
                                   make_size_variable(parameter.name(), least, guesses.of(parameter))));
    }
  }
  builder.open(parameters);
  return function.with_body(
      builder.close(rewriter.inline_region(function.body, rewriter(function.body.parameters))));
}

}  // namespace tdl::ir
