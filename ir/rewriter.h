#pragma once
#include <unordered_map>

#include "ir/builder.h"
#include "ir/function.h"

namespace tdl::ir {

/// Copies IR into a builder, replacing old values by new ones; a value with no replacement stands for
/// itself. A pass overrides `rewrite` for the operations that it changes.
class Rewriter {
 public:
  explicit Rewriter(Builder& target) : builder(target) {}
  Rewriter(const Rewriter&) = default;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  void bind(const Value& old_value, Value new_value);
  void bind(const Values& old_values, const Values& new_values);
  Value operator()(const Value& value) const;
  Values operator()(const Values& values) const;
  Size operator()(const Size& size) const;
  Sizes operator()(const Sizes& sizes) const;
  Type operator()(const Type& type) const;
  /// Where an update writes.
  std::vector<Slice> slices_of(const Operation& update) const;

  /// The values that replace `op`'s results, null for one that nothing will use. By default, those of
  /// `clone`.
  virtual Values rewrite(const Op& op) { return clone(op); }
  /// Emits `op` again, with `rewrite` applied inside its regions. An `if` on a constant becomes its branch.
  Values clone(const Op& op);
  /// Rewrites `op` at its location, and binds and names its results.
  void visit(const Op& op);

  /// Binds each parameter to a new one like it, and returns the new ones.
  Values renew(const Values& parameters);
  /// Rewrites the region's operations into the open region, and returns its results.
  Values inline_region(const Region& region, const Values& arguments);
  Region clone_region(const Region& region);
  /// The function with its body rewritten. Parameters are kept, so types may be compared across passes.
  Function run(const Function& function);

  Builder& builder;

 private:
  std::unordered_map<Value, Value> replacements_;
};

}  // namespace tdl::ir
