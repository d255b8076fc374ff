#pragma once
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/operation.h"

namespace tdl::ir {

/// Appends operations to the innermost open region. It folds constants, index arithmetic and reads of
/// views, drops the checks that it can prove, and reuses an equal earlier operation, so a call may return
/// any value that means the same.
///
///     const Value i = make_index(n, "i");
///     builder.open({i});
///     const Value y = builder.apply(Primitive::exp, {builder.read(x, {Size(i)})});
///     const Values results = builder.map(builder.close({y}));
class Builder {
 public:
  using ElementFunction = std::function<Value(const Sizes& index)>;

  /// Given to each new operation.
  Location location;

  void open(Values parameters = {});
  /// Opens a branch of an `if`, in which `condition` is known to equal `holds`.
  void open_branch(const Value& condition, bool holds);
  /// The region may be dropped instead of used.
  Region close(Values results = {});
  std::size_t depth() const { return scopes_.size(); }
  /// Drops open regions until `depth` remain, as after an exception.
  void abandon(std::size_t depth);

  /// Says that the operation whose region is about to be built will overwrite `tensors`, so that no read of
  /// them is moved into it.
  void consume(const Values& tensors);
  /// Whether a new read of what `op` uses would come after something overwrote it.
  bool reads_consumed(const Operation& op) const;
  /// Whether `size >= 0` here, given the enclosing branches and earlier checks.
  bool proves_non_negative(const Size& size) const;
  /// Whether `0 <= index < size` here, as the machine computes it.
  bool proves_inside(const Size& index, const Size& size) const;
  /// What is known to be `>= 0` here.
  const Sizes& facts() const { return facts_; }

  /// Any primitive but a cast.
  Value apply(Primitive primitive, Values operands);
  Value cast(const Value& value, ElementType type);
  /// The bool that says `size >= 0` of each, with negative terms moved to the other side.
  Value all_non_negative(const Sizes& sizes);
  /// A tensor constant, or for rank 0 a scalar one.
  Value data(const Tensor& tensor);
  /// `index`, checked against `size` unless it is provably in range.
  Size bound(const Size& index, const Size& size);
  /// With an empty index, `tensor` is a scalar and is returned.
  Value read(const Value& tensor, Sizes index);
  Value stack(Values elements);
  Value reshape(const Value& tensor, Sizes shape);
  Value update(const Value& tensor, const std::vector<Slice>& where, const Value& elements);
  void add_to(const Value& accumulator, Sizes index, const Value& scalar);
  void check(const Value& condition, Message message, const Values& integers = {});
  Values effect(Effect effect, Values leaves);
  /// The effect that sums each of `leaves` over the job's processes; none if there are no leaves.
  Values all_reduce(Values leaves);
  /// A `copy`, `stop_gradient` or `barrier`.
  Value wrap(Kind kind, const Value& value);

  Values map(Region body);
  /// A map of one result, whose reads are never replaced by its body.
  Value layout(Region body);
  Value reduce(Reducer reducer, Region body);
  Values accumulate(Values initial, Region body);
  Values for_loop(Values initial, Region body);
  Values while_loop(Values initial, Region condition, Region body);
  Values if_else(const Value& condition, Region if_true, Region if_false);
  Values vjp(Values operands, Region body);
  Values jvp(Values operands, Region body);
  Values custom(Values operands, Region body, Region pullback, Region pushforward = {});
  Values checkpoint(Region body);

  /// A map over `shape` of what `element` builds; with an empty shape, that value itself.
  Value tabulate(const Sizes& shape, const ElementFunction& element);
  Value reduce(Reducer reducer, const Sizes& extents, const ElementFunction& element);
  Value fill(const Sizes& shape, const Value& scalar);
  Value zeros(const Type& type);
  /// `tensor[prefix..., :, ...]`.
  Value subtensor(const Value& tensor, const Sizes& prefix);
  /// `accumulator[prefix..., :, ...] += tensor`.
  void add_tensor(const Value& accumulator, const Sizes& prefix, const Value& tensor);

  /// Builds any operation from its kind, operands, sizes, regions and attribute, as the calls above do.
  /// Only a cast and a reshape need their result's type filled in.
  Values emit(Operation operation);
  /// Places a finished operation as it is. It must stand nowhere else in the function.
  void append(const Op& op);

 private:
  struct Scope {
    Region region;
    std::unordered_multimap<std::size_t, Op> available;
    Values consumed;
    std::size_t outer_fact_count = 0;
  };

  std::optional<Values> fold(Operation& operation);
  std::optional<Value> fold_read(const Value& tensor, const Sizes& index);
  Op find_equal(const Op& op, std::size_t hash) const;

  std::vector<Scope> scopes_;
  Sizes facts_;
  std::unordered_set<Value> consumed_;
};

}  // namespace tdl::ir
