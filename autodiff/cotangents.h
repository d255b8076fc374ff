#pragma once
#include "autodiff/primal.h"
#include "ir/control.h"

namespace tdl::autodiff {

/// The cotangent so far of each active value. It is empty, meaning zero, until something is added to it.
/// Inside a nest, that of an outer value is an accumulator, so that reading one element never costs a whole
/// tensor.
class Cotangents {
 public:
  Cotangents(Primal& primal, const Activity& activity)
      : primal_(primal), builder_(primal.builder), activity_(activity) {}

  /// Both ignore an inactive value, and the first an empty addend.
  void add(const ir::Value& value, const ir::Value& addend);
  void add(std::span<const ir::Value> values, const ir::Values& addends);
  void add_at(const ir::Value& tensor, const ir::Sizes& index, const ir::Value& addend);

  /// The finished cotangent, which may be empty.
  ir::Value take(const ir::Value& value);
  ir::Values take(const ir::Values& values);
  ir::Value or_zeros(const ir::Value& cotangent, const ir::Value& value);

  /// The active ones among `values` whose cotangents are not accumulators.
  ir::Values held(const ir::Values& values);
  /// Emits an `accumulate` over `indices` of `body`, which may add to the cotangents of the `outer` values.
  /// It may also add to the accumulator `own`, whose total is returned.
  ir::Value accumulate(const ir::Values& outer, const ir::Values& indices, const std::function<void()>& body,
                       const ir::Value& own = {});
  /// `build_for` and `build_if`, also carrying the cotangents of the `outer` values.
  void repeat(const ir::Values& outer, const ir::Value& index, const ir::Variables& variables,
              const std::function<void()>& body);
  void branch(const ir::Values& outer, const ir::Value& condition, const ir::Variables& variables,
              const std::function<void(bool holds)>& body);

 private:
  ir::Value& cotangent_of(const ir::Value& value);
  ir::Variables variables_for(const ir::Values& values);

  Primal& primal_;
  ir::Builder& builder_;
  const Activity& activity_;
  std::unordered_map<ir::Value, ir::Value> cotangents_;
};

/// Names a derivative after its value.
void name_derivative(const ir::Value& derivative, const ir::Value& value);

}  // namespace tdl::autodiff
