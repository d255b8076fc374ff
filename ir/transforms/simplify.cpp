#include "ir/transforms/simplify.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/analysis.h"
#include "ir/division.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

bool may_run_forever(const Op& op) { return contains({.operations = {op}}, Kind::while_loop); }

class Simplifier : public Rewriter {
 public:
  using Rewriter::Rewriter;

  bool has_hoisted() const { return hoisted_; }

  Values rewrite(const Op& op) override {
    const bool repeats = op->kind == Kind::map || op->kind == Kind::reduce || op->kind == Kind::accumulate ||
                         op->kind == Kind::for_loop;
    if (!repeats) return clone(op);

    const Region& old_body = op->body();
    Operation loop{.kind = op->kind, .attribute = op->attribute};
    const Values initial = (*this)(op->operands);
    Values results(op->types.size());
    Values parameters = renew(indices_of(old_body));
    const std::size_t index_count = parameters.size();
    for (std::size_t k = 0; k < index_count; ++k) {
      if (extent_of(parameters[k]) == 1) bind(old_body.parameters[k], Size(0).value());
    }
    for (std::size_t k = 0; k < initial.size(); ++k) {
      const Value& carried = old_body.parameters[index_count + k];
      if (op->kind == Kind::for_loop ? old_body.results[k] == carried
                                     : std::ranges::none_of(old_body.operations, [&](const Op& inner) {
                                         return inner->uses(carried);
                                       })) {
        bind(carried, results[k] = initial[k]);
      } else {
        parameters.push_back(renew({carried})[0]);
        loop.operands.push_back(initial[k]);
      }
    }
    builder.consume(loop.operands);
    builder.open(parameters);
    for (const Op& inner : old_body.operations) visit(inner);
    Values yielded;
    for (std::size_t k = 0; k < old_body.results.size(); ++k) {
      if (!results[k]) yielded.push_back((*this)(old_body.results[k]));
    }
    loop.regions.push_back(builder.close(std::move(yielded)));
    hoist_from(loop.regions[0], op->kind);
    // With nothing to carry, a loop can only add to outer totals, in any order.
    if (op->kind == Kind::for_loop && loop.operands.empty() && !op->has_effect && !op->has_check)
      loop.kind = Kind::accumulate;

    if (const auto guarded = unswitched(loop)) return {*guarded};

    const Values computed = builder.emit(std::move(loop));
    auto next = computed.begin();
    for (Value& result : results) {
      if (!result) result = *next++;
    }
    return results;
  }

 private:
  /// A reduction whose terms all stand under one outer condition is done under that condition.
  std::optional<Value> unswitched(const Operation& loop) {
    const Region& body = loop.body();
    if (loop.kind != Kind::reduce || !is_guarded_term(body, loop.reducer())) return std::nullopt;
    const Operation& choice = *body.results[0].op();
    if (!slice_for(body, {choice.operands[0]}).empty() ||
        !std::ranges::all_of(body.operations, &Operation::is_pure)) {
      return std::nullopt;
    }
    builder.open_branch(choice.operands[0], true);
    const Region terms = without_guard(body);
    Region taken = builder.close({builder.reduce(loop.reducer(), terms)});
    hoisted_ = true;
    return builder.if_else(choice.operands[0], std::move(taken), choice.regions[1])[0];
  }

  /// Whether it may run although the loop around it makes no trips. An index may have been in range only
  /// because there was a trip, as `i // 4` is, and have lost its `i` since.
  bool may_run_early(const Op& op) const {
    const auto is_safe = [&](const Size& index, const Size& size) {
      return !is_free_of_data(index) || builder.proves_inside(index, size);
    };
    return !op->has_check && !op->has_bound && !may_run_forever(op) &&
           (op->kind != Kind::read || std::ranges::equal(op->sizes, op->operands[0].type().shape, is_safe));
  }

  /// Whether it is a check of sizes, such as that an axis is not empty, on which no read that could leave the
  /// loop relies.
  bool is_only_about_sizes(const Operation& check, const Region& body) const {
    if (check.kind != Kind::check || !is_primitive(check.operands[0], Primitive::less) ||
        !std::ranges::all_of(check.operands[0].op()->free_values, is_size_variable))
      return false;
    bool is_needless = true;
    walk(body, [&](const Op& op) {
      for (std::size_t axis = 0; op->kind == Kind::read && axis < op->sizes.size(); ++axis) {
        const Size& index = op->sizes[axis];
        is_needless = is_needless && builder.proves_inside(index, op->operands[0].type().shape[axis]) &&
                      !may_divide_by_zero(index);
      }
    });
    return is_needless;
  }

  /// A check in a nest would keep it from being split.
  void check_if_entered(const Operation& check, const Region& body) {
    Value passes = check.operands[0];
    for (const Size& extent : extents_of(body))
      passes = builder.apply(Primitive::bit_or, {passes, builder.all_non_negative({-wrapped(extent)})});
    const Location outer = std::exchange(builder.location, check.location);
    builder.check(passes, std::get<Message>(check.attribute),
                  {check.operands.begin() + 1, check.operands.end()});
    builder.location = outer;
    hoisted_ = true;
  }

  void hoist_from(Region& body, Kind kind) {
    const bool is_entered = std::ranges::all_of(
        extents_of(body), [&](const Size& extent) { return builder.proves_non_negative(extent - 1); });
    // What is overwritten would have to be copied on each trip instead.
    std::unordered_set<const Operation*> overwritten;
    walk(body, [&](const Op& op) {
      for (const Value& tensor : consumed_operands(*op)) {
        if (!tensor.is_scalar() && !indices_of(body).empty()) overwritten.insert(tensor.op().get());
      }
    });
    for (const Value& next : body.results) {
      if (kind == Kind::for_loop && !next.is_scalar()) overwritten.insert(next.op().get());
    }

    std::unordered_set<const Operation*> inside;
    for (const Value& parameter : body.parameters) inside.insert(parameter.op().get());
    bool after_check = false;
    const Region whole = body;  // erasing leaves gaps in `body` until it ends
    std::erase_if(body.operations, [&](const Op& op) {
      const bool varies = std::ranges::any_of(
          op->free_values, [&](const Value& value) { return inside.contains(value.op().get()); });
      const bool pinned = op->has_effect || op->adds_outside || op->kind == Kind::barrier ||
                          op->kind == Kind::copy || overwritten.contains(op.get()) ||
                          (after_check && (op->kind != Kind::primitive || may_divide_by_zero(*op)));
      if (!varies && !pinned && !is_entered && is_only_about_sizes(*op, whole)) {
        check_if_entered(*op, body);
        return true;
      }
      if (varies || pinned || (!is_entered && !may_run_early(op))) {
        inside.insert(op.get());
        after_check = after_check || op->kind == Kind::check || op->has_effect;
        return false;
      }
      builder.append(op);
      hoisted_ = true;
      return true;
    });
  }

  bool hoisted_ = false;
};

}  // namespace

Function simplify(const Function& function) {
  Builder builder;
  Simplifier simplifier(builder);
  Function result = simplifier.run(function);
  // Hoisted operations have not yet been merged with their equals.
  if (simplifier.has_hoisted()) result = Rewriter(builder).run(result);
  return remove_dead_code(result);
}

}  // namespace tdl::ir
