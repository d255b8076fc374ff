#include "autodiff/cotangents.h"

#include <algorithm>

namespace tdl::autodiff {
namespace {

using ir::Value;
using ir::Values;

/// A barrier costs nothing, so neither may its adjoint: it shares its operand's cotangent.
Value behind_barriers(Value value) {
  while (value.op()->kind == ir::Kind::barrier) value = Value(value.op()->operands[0]);
  return value;
}

bool is_accumulator(const Value& cotangent) { return cotangent && cotangent.type().is_accumulator; }

}  // namespace

void name_derivative(const Value& derivative, const Value& value) {
  if (!value.name().empty()) derivative.suggest_name("d_" + value.name());
}

Value& Cotangents::cotangent_of(const Value& value) { return cotangents_[behind_barriers(value)]; }

void Cotangents::add(const Value& value, const Value& addend) {
  if (!addend || is_constant(addend, 0) || !activity_.is_active(value)) return;
  Value& cotangent = cotangent_of(value);
  if (!cotangent) {
    cotangent = addend;
  } else if (is_accumulator(cotangent)) {
    builder_.add_tensor(cotangent, {}, addend);
  } else if (addend.is_scalar()) {
    cotangent = builder_.apply(ir::Primitive::add, {cotangent, addend});
  } else {
    accumulate({value}, {}, [&] { add(value, addend); });
  }
}

void Cotangents::add(std::span<const Value> values, const Values& addends) {
  for (std::size_t k = 0; k < addends.size(); ++k) add(values[k], addends[k]);
}

void Cotangents::add_at(const Value& tensor, const ir::Sizes& index, const Value& addend) {
  if (!activity_.is_active(tensor)) return;
  accumulate({tensor}, {}, [&] { builder_.add_to(cotangent_of(tensor), index, addend); });
}

Value Cotangents::take(const Value& value) {
  const auto found = cotangents_.find(value);
  if (found == cotangents_.end() || !found->second) return {};
  name_derivative(found->second, value);
  return std::exchange(found->second, {});
}

Values Cotangents::take(const Values& values) {
  Values taken;
  for (const Value& value : values) taken.push_back(take(value));
  return taken;
}

Value Cotangents::or_zeros(const Value& cotangent, const Value& value) {
  return cotangent ? cotangent : builder_.zeros(primal_(value.type()));
}

Values Cotangents::held(const Values& values) {
  Values found;
  for (const Value& value : values) {
    if (!activity_.is_active(value) || value.type().is_accumulator || is_accumulator(cotangent_of(value)))
      continue;
    found.push_back(behind_barriers(value));
  }
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

ir::Variables Cotangents::variables_for(const Values& values) {
  ir::Variables variables;
  for (const Value& value : values) variables.push_back(&cotangent_of(value));
  return variables;
}

Value Cotangents::accumulate(const Values& outer, const Values& indices, const std::function<void()>& body,
                             const Value& own) {
  const Values values = held(outer);
  if (values.empty() && indices.empty()) {
    body();
    return {};
  }
  Values so_far;
  for (const Value& value : values) {
    so_far.push_back(std::exchange(cotangent_of(value), ir::make_accumulator(primal_(value.type()))));
    name_derivative(cotangent_of(value), value);
    if (so_far.back()) builder_.consume({so_far.back()});
  }
  builder_.open(indices);
  body();
  ir::Region region = builder_.close();

  // Only the accumulators that were added to become parameters; the other cotangents stay as they were.
  const Values used = free_values(region);
  Values touched;
  Values initial;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Value accumulator = std::exchange(cotangent_of(values[k]), so_far[k]);
    if (!std::binary_search(used.begin(), used.end(), accumulator)) continue;
    region.parameters.push_back(accumulator);
    touched.push_back(values[k]);
    initial.push_back(or_zeros(so_far[k], values[k]));
    builder_.consume({initial.back()});
  }
  if (own) {
    region.parameters.push_back(own);
    initial.push_back(builder_.zeros(own.type()));
  }
  const Values results = builder_.accumulate(initial, std::move(region));
  for (std::size_t k = 0; k < touched.size(); ++k)
    name_derivative(cotangent_of(touched[k]) = results[k], touched[k]);
  return own ? results.back() : Value();
}

void Cotangents::repeat(const Values& outer, const Value& index, const ir::Variables& variables,
                        const std::function<void()>& body) {
  const Values values = held(outer);
  Values zeros(values.size());
  for (std::size_t k = 0; k < values.size(); ++k) {
    Value& cotangent = cotangent_of(values[k]);
    if (!cotangent) cotangent = zeros[k] = or_zeros({}, values[k]);
  }
  build_for(builder_, index, variables + variables_for(values), body);
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (cotangent_of(values[k]) == zeros[k]) cotangent_of(values[k]) = {};
  }
}

void Cotangents::branch(const Values& outer, const Value& condition, const ir::Variables& variables,
                        const std::function<void(bool)>& body) {
  const Values values = held(outer);
  std::vector<bool> is_touched(values.size());
  build_if(builder_, condition, variables + variables_for(values), [&](bool holds) {
    body(holds);
    for (std::size_t k = 0; k < values.size(); ++k) {
      Value& cotangent = cotangent_of(values[k]);
      is_touched[k] = is_touched[k] || cotangent;
      cotangent = or_zeros(cotangent, values[k]);
    }
  });
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (!is_touched[k]) cotangent_of(values[k]) = {};
  }
}

}  // namespace tdl::autodiff
