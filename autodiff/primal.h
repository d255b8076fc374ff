#pragma once
#include <utility>

#include "autodiff/activity.h"
#include "autodiff/partials.h"
#include "ir/rewriter.h"

namespace tdl::autodiff {

/// Emits the function that is being differentiated, or a part of it once more, and maps each of its values to
/// the latest one emitted.
class Primal : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  /// While it lives, says whether what is emitted has run before. If so its effects and assertions are
  /// dropped.
  class Repeat {
   public:
    Repeat(Primal& primal, bool repeats) : flag_(primal.repeats_), before_(std::exchange(flag_, repeats)) {}
    Repeat(const Repeat&) = delete;
    Repeat& operator=(const Repeat&) = delete;
    ~Repeat() { flag_ = before_; }

   private:
    bool& flag_;
    bool before_;
  };

  ir::Values rewrite(const ir::Op& op) override;
  bool repeats() const { return repeats_; }

  /// The next run of the map's body, at `index`, reads what it yields from the map's own results.
  void recall_results(const ir::Op& map, const ir::Sizes& index);
  /// Binds the results of an operation that was emitted some other way.
  void define(const ir::Op& op, const ir::Values& results);

  Application application(const ir::Op& primitive, const Activity& activity) const;
  /// The elements of `tensor` that are where an update writes.
  ir::Value elements_under(const ir::Operation& update, const ir::Value& tensor);
  /// How many elements equal the result of a maximum or minimum, as a float.
  ir::Value count_ties(const ir::Op& reduce);
  /// `seed` if the element that the reduce's body has just given is one of those, else zero.
  ir::Value if_tied(const ir::Op& reduce, const ir::Value& seed);

  /// The accumulators whose additions are dropped, because the nest that owns them is not being emitted.
  std::unordered_set<ir::Value> muted;

 private:
  bool repeats_ = false;
  std::unordered_map<const ir::Operation*, ir::Value> recalled_;
};

/// Whether it is a check that later indices may rely on, which even a repeat must keep.
bool is_guard(const ir::Operation& op);

}  // namespace tdl::autodiff
