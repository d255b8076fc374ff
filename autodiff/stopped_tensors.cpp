#include "autodiff/stopped_tensors.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/transforms/few_elements.h"

namespace tdl::autodiff {
namespace {

using namespace ir;

/// The versions of a carried tensor, if each is only read until the next one takes its place.
class Versions {
 public:
  Versions(const Op& loop, std::size_t position) { is_chain_ = follow_loop(loop, position); }

  bool suit() const { return is_chain_ && has_stop_; }
  bool include(const Value& value) const { return versions_.contains(value); }

 private:
  bool follow_loop(const Op& loop, std::size_t position) {
    versions_.emplace(loop, position);
    return std::ranges::all_of(loop->regions, [&](const Region& region) {
      const Value first = carried_parameter(region, position);
      const Value last = follow(region, first);
      return &region == &loop->body() ? last && place_in(region.results, last) == position : last == first;
    });
  }

  static std::optional<std::size_t> place_in(const Values& values, const Value& value) {
    if (std::ranges::count(values, value) != 1) return std::nullopt;
    return std::ranges::find(values, value) - values.begin();
  }

  /// The last version in the region, or empty if they are no chain.
  Value follow(const Region& region, Value version) {
    Values earlier;
    versions_.insert(version);
    for (const Op& op : region.operations) {
      if (std::ranges::any_of(earlier, [&](const Value& old) { return op->uses(old); })) return {};
      const Value next = op->uses(version) ? after(op, version) : version;
      if (!next) return {};
      if (next != version) earlier.push_back(std::exchange(version, next));
      versions_.insert(version);
    }
    return std::ranges::find_first_of(region.results, earlier) == region.results.end() ? version : Value();
  }

  Value after(const Op& op, const Value& version) {
    if (op->kind == Kind::read) return version;
    has_stop_ = has_stop_ || op->kind == Kind::stop_gradient;
    if (op->kind == Kind::stop_gradient) return Value(op);
    if (op->kind == Kind::update)
      return is_small_part(op->operands[1].type().shape, version.type().shape) ? Value(op) : Value();
    if (const auto position = place_in(op->operands, version)) {
      const bool carries = is_loop(*op) && !is_used_in_regions(*op, version) && follow_loop(op, *position);
      return carries ? Value(op, *position) : Value();
    }
    if (std::ranges::count(op->operands, version) > 0) return {};
    std::vector<std::optional<std::size_t>> places;
    bool only_reads = true;
    for (const Region& region : op->regions) {
      const Value last = follow(region, version);
      places.push_back(place_in(region.results, last));
      only_reads = only_reads && last == version && std::ranges::count(region.results, last) == 0;
    }
    if (only_reads) return version;
    return op->kind == Kind::if_else && places[0] && places[0] == places[1] ? Value(op, *places[0]) : Value();
  }

  std::unordered_set<Value> versions_;
  bool is_chain_ = false;
  bool has_stop_ = false;
};

class Stamper : public Rewriter {
 public:
  Stamper(const Rewriter& outer, const Versions& versions) : Rewriter(outer), versions_(versions) {}

  Values stamp(const Op& loop, std::size_t position) {
    const Sizes shape = (*this)(loop->types[position].shape);
    stamps_ = builder.fill(shape, stops_);
    Values results = rewrite(loop);
    results[position] =
        builder.tabulate(shape, [&](const Sizes& index) { return element(results[position], index); });
    return results;
  }

  Values rewrite(const Op& op) override {
    const auto is_version = std::bind_front(&Versions::include, &versions_);
    if (op->kind == Kind::read && is_version(op->operands[0]))
      return {element((*this)(op->operands[0]), (*this)(op->sizes))};
    if (std::ranges::none_of(results_of(op), is_version)) return clone(op);
    if (op->kind == Kind::stop_gradient) {
      stops_ = (Size(stops_) + 1).value();
      return (*this)(op->operands);
    }
    if (op->kind != Kind::update)
      return rebuild_carrying(*this, *op, {&stamps_, &stops_},
                              std::bind_front(&Rewriter::inline_region, this));
    stamps_ =
        builder.update(stamps_, slices_of(*op), builder.fill((*this)(op->operands[1].type().shape), stops_));
    return clone(op);
  }

 private:
  Value element(const Value& tensor, const Sizes& index) {
    const Value value = builder.read(tensor, index);
    const Value is_new = builder.apply(Primitive::equal, {builder.read(stamps_, index), stops_});
    return builder.apply(Primitive::select, {is_new, value, builder.wrap(Kind::stop_gradient, value)});
  }

  const Versions& versions_;
  Value stops_ = Size(0).value();
  Value stamps_;
};

std::optional<std::size_t> stopped_position(const Op& op) {
  if (!is_loop(*op) || !contains(op->body(), Kind::stop_gradient)) return std::nullopt;
  for (std::size_t k = 0; k < op->types.size(); ++k) {
    if (is_small_part({}, op->types[k].shape) && Versions(op, k).suit()) return k;
  }
  return std::nullopt;
}

class Finder : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    const auto position = stopped_position(op);
    return position ? Stamper(*this, Versions(op, *position)).stamp(op, *position) : clone(op);
  }
};

}  // namespace

Region stop_by_element(Builder& builder, Region region) {
  for (;;) {
    bool has_any = false;
    walk(region, [&](const Op& op) { has_any = has_any || stopped_position(op); });
    if (!has_any) return region;
    region = Finder(builder).clone_region(region);
  }
}

}  // namespace tdl::autodiff
