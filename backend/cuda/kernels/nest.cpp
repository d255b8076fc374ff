#include "backend/cuda/kernels/nest.h"

#include <algorithm>

#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/rewriter.h"

namespace tdl::cuda {
namespace {

using ir::Kind;

class Fuser : public ir::Rewriter {
 public:
  Fuser(ir::Builder& target, Frame& frame, const Sizes& rows, const Sizes& columns)
      : Rewriter(target), frame_(frame) {
    for (const Size& extent : rows) nest.rows.push_back(ir::make_index(ir::maximum(extent, 0)));
    for (const Size& extent : columns) nest.columns.push_back(ir::make_index(ir::maximum(extent, 0)));
    Values indices = nest.rows;
    indices.insert(indices.end(), nest.columns.begin(), nest.columns.end());
    builder.open(indices);
    axes_ = std::move(indices);
  }

  /// Binds the member's indices, and its inputs to parameters, so that no read is folded through them to a
  /// tensor that is gone.
  void enter(const Form& member, const std::vector<std::pair<Value, std::size_t>>& axes) {
    for (const Value& index : ir::indices_of(member.op->body())) bind(index, Size(0).value());
    for (const Op& reduction : member.reductions) {
      for (const Value& index : reduction->body().parameters) bind(index, Size(0).value());
    }
    for (const auto& [index, axis] : axes) bind(index, axes_[axis]);
    for (const Value& value : member.op->free_values) {
      if (elements_.contains(value) || std::ranges::count(nest.uses, value) > 0) continue;
      nest.uses.push_back(value);
      if (!value.is_scalar()) bind(value, ir::make_parameter(value.type(), value.name()));
      if (frame_.buffers.contains(value)) frame_.buffers[(*this)(value)] = frame_.buffers.at(value);
    }
    builder.location = member.op->location;
  }

  /// Computes the member's elements, and stores those that have a destination.
  void complete(const Form& member, const Destinations& destinations, bool is_per_row) {
    const ir::Region& body = member.op->body();
    const Values elements = member.is_total() ? rewrite(member.op) : visit_all(body.operations, body.results);
    for (const Value& result : ir::results_of(member.op)) {
      const Value& element = elements[result.position()];
      elements_.emplace(result, element);
      if (is_per_row) row_values_.push_back(element);
      const Sizes index = member.is_total() ? Sizes{} : (*this)(ir::as_sizes(body.parameters));
      if (const auto found = destinations.find(result); found != destinations.end())
        store(member.is_total() ? element : body.results[result.position()], found->second, index,
              is_per_row);
    }
  }

  /// A term of the member's one reduction.
  Value term_of(const Form& member) {
    const ir::Operation& reduction = *member.reductions[0];
    if (!member.is_total()) visit_all(ir::slice_for(member.op->body(), reduction.free_values), {});
    return visit_all(reduction.body().operations, reduction.body().results)[0];
  }

  Value sum(ir::Reducer reducer, const Value& term) {
    return nest.sums.emplace_back(Nest::Sum{ir::make_parameter({term.element()}), reducer, term}).result;
  }

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::stack) return {Value()};
    if (op->kind == Kind::read && elements_.contains(op->operands[0])) return {elements_.at(op->operands[0])};
    if (std::ranges::count(shared, op) == 0) return clone(op);
    return {sum(op->reducer(),
                given_term ? given_term : visit_all(op->body().operations, op->body().results)[0])};
  }

  Nest finish(std::string note) {
    nest.body = builder.close(row_values_);
    nest.note = std::move(note);
    return std::move(nest);
  }

  Nest nest;
  std::vector<Op> shared;  // the reductions that become sums
  Value given_term;

 private:
  Values visit_all(const std::vector<Op>& operations, const Values& results) {
    for (const Op& op : operations) visit(op);
    return (*this)(results);
  }

  /// `value` is a scalar of the member's, or a stack of them.
  void store(const Value& value, const Buffer& buffer, Sizes index, bool is_per_row) {
    if (value.is_scalar())
      return nest.stores.push_back({(*this)(value), buffer, std::move(index), is_per_row});
    index.emplace_back(0);
    for (const Value& element : value.op()->operands) {
      store(element, buffer, index, is_per_row);
      index.back() = index.back() + 1;
    }
  }

  Frame& frame_;
  Values axes_;
  std::unordered_map<Value, Value> elements_;  // of the members' results
  Values row_values_;
};

}  // namespace

bool Nest::may_fault() const {
  return std::ranges::any_of(body.operations, [](const Op& op) { return op->has_bound || op->has_check; });
}

Nest fuse(Frame& frame, const Cluster& cluster, const Destinations& destinations, bool is_split,
          bool is_pointwise) {
  const std::vector<Form>& members = cluster.members();
  const Sizes rows = is_pointwise ? Sizes{} : cluster.rows();
  ir::Builder builder;
  Fuser fuser(builder, frame, rows, is_pointwise ? ir::extents_of({members[0].outer}) : cluster.columns());
  for (const Form& member : members) {
    auto axes = cluster.axes_of(member);
    if (is_pointwise) axes.resize(member.outer.size());
    fuser.enter(member, axes);
    fuser.shared = is_pointwise ? std::vector<Op>{} : member.reductions;
    if (cluster.crosses(member)) {
      fuser.nest.partials.push_back({&member, fuser.term_of(member), true});
    } else if (!fuser.shared.empty() && (is_split || (member.is_total() && !rows.empty()))) {
      const Value term = fuser.term_of(member);
      const bool is_over_rows = member.is_total() && !rows.empty() && member.inner.size() == rows.size();
      fuser.nest.partials.push_back(
          {&member, is_over_rows ? term : fuser.sum(member.reductions[0]->reducer(), term), false});
    } else {
      fuser.complete(member, destinations, !is_pointwise && member.outer.size() == rows.size());
    }
  }
  const std::string others = members.size() > 1 ? std::to_string(members.size()) + " nests from " : "";
  return fuser.finish(others + schedule::describe(*members[0].op));
}

Nest finish_from_parts(Frame& frame, const Form& member, const Buffer& partials,
                       const Destinations& destinations, bool is_split) {
  ir::Builder builder;
  Fuser fuser(builder, frame, ir::extents_of({member.outer}), {partials.shape[0]});
  std::vector<std::pair<Value, std::size_t>> axes;
  for (const Value& index : member.outer) axes.emplace_back(index, axes.size());
  fuser.enter(member, axes);
  const Value tensor = ir::make_parameter({member.reductions[0]->types[0].element, partials.shape});
  frame.buffers[tensor] = partials;
  Sizes index = ir::as_sizes(fuser.nest.rows);
  index.emplace(index.begin(), fuser.nest.columns[0]);
  fuser.shared = member.reductions;
  fuser.given_term = builder.read(tensor, index);
  if (is_split) {
    fuser.nest.partials.push_back(
        {&member, fuser.sum(member.reductions[0]->reducer(), fuser.given_term), false});
  } else {
    fuser.complete(member, destinations, true);
  }
  return fuser.finish("parts of " + schedule::describe(*member.op));
}

}  // namespace tdl::cuda
