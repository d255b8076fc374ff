#include "autodiff/dependence.h"

#include "autodiff/unknowns.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::autodiff {
namespace {

using ir::Kind;
using ir::Op;
using ir::Region;
using ir::Size;
using ir::Sizes;
using ir::Value;
using ir::Values;

constexpr ElementType reach_type = ElementType::f32;

/// An index, with nothing for each axis on which it may be anywhere.
using Place = std::vector<std::optional<Size>>;

Value converted(ir::Builder& builder, const Value& tensor, ElementType type) {
  return builder.tabulate(tensor.type().shape, [&](const Sizes& index) {
    return builder.cast(builder.read(tensor, index), type);
  });
}

/// Binds each unknown float to its reach. That of a tensor of unknown shape is one scalar for all elements.
/// Both branches of an `if` may run, so no index is trusted: an access that is out of range does nothing.
class Reaches : public ir::Rewriter {
 public:
  Reaches(ir::Builder& target, const Region& region) : Rewriter(target), unknowns_(region) {}

  Value reach(const Value& value) {
    if (unknowns_.include(value) && is_float(value.element())) return (*this)(value);
    return builder.zeros({reach_type, shape_of_reach(value)});
  }

  Values rewrite(const Op& op) override {
    const bool is_known = !unknowns_.include(op->free_values);
    if (op->kind == Kind::effect && op->types.empty()) return {};
    if (!is_known && unknowns_.hide(*op)) return smeared(op);
    switch (op->kind) {
      case Kind::bound: return {is_known ? (*this)(op->sizes[0]).value() : Value()};
      case Kind::read: return {is_known ? element((*this)(op->operands[0]), (*this)(op->sizes)) : read(*op)};
      case Kind::update: return update(op);
      case Kind::add_to:
        add(standing_for(op->operands[0], op->operands[0]), place_of(*op, *op),
            standing_for(op->operands[1], op->operands[0]));
        return {};
      default: return is_known ? clone(op) : followed(op);
    }
  }

 private:
  Values followed(const Op& op) {
    switch (op->kind) {
      case Kind::check: return {};
      case Kind::primitive: return {of_primitive(*op)};
      case Kind::stack:
        return {builder.stack(standing_for(op->operands, Values(op->operands.size(), Value(op))))};
      case Kind::reshape: return {builder.reshape(reach(op->operands[0]), (*this)(op->types[0].shape))};
      case Kind::if_else: return unknowns_.include(op->operands[0]) ? both_branches(op) : rebuilt(op);
      case Kind::map:
      case Kind::reduce:
      case Kind::accumulate:
      case Kind::for_loop:
      case Kind::while_loop: return rebuilt(op);
      default:
        // The rest only mark their operand, or their first region.
        if (op->regions.empty()) return {reach(op->operands[0])};
        bind(op->regions[0].parameters, standing_for(op->operands, op->regions[0].parameters));
        return inlined(op->regions[0], results_of(op));
    }
  }

  Sizes shape_of_reach(const Value& value) const {
    return unknowns_.include(value.type().shape) ? Sizes{} : (*this)(value.type().shape);
  }

  /// What stands for `value` where it flows into `model`.
  Value standing_for(const Value& value, const Value& model) {
    if (value.type().is_accumulator || !unknowns_.include(model)) return (*this)(value);
    return reach(value);
  }

  Values standing_for(Values values, const Values& models) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = standing_for(values[k], models[k]);
    return values;
  }

  Values inlined(const Region& region, const Values& models) {
    for (const Op& op : region.operations) visit(op);
    return standing_for(region.results, models);
  }

  Value sum(const Value& a, const Value& b) {
    return builder.tabulate(a.type().shape, [&](const Sizes& index) {
      return builder.apply(ir::Primitive::add, {builder.read(a, index), builder.read(b, index)});
    });
  }

  Value of_primitive(const ir::Operation& op) {
    if (op.primitive() == ir::Primitive::select && !unknowns_.include(op.operands[0]))
      return builder.apply(op.primitive(),
                           {(*this)(op.operands[0]), reach(op.operands[1]), reach(op.operands[2])});
    Value total = ir::constant(reach_type, 0);
    for (const Value& operand : op.operands) total = sum(total, reach(operand));
    return total;
  }

  /// What `access` gives if each index is inside `shape`, and else `otherwise`.
  Values guarded(std::initializer_list<Sizes> indices, const Sizes& shape,
                 const std::function<Values()>& access, const Values& otherwise) {
    Sizes margins;
    for (const Sizes& index : indices) {
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (!builder.proves_inside(index[axis], shape[axis]))
          margins.insert(margins.end(), {index[axis], shape[axis] - 1 - index[axis]});
      }
    }
    const Value is_inside = builder.all_non_negative(margins);
    if (const auto known = is_inside.constant()) return known->as_bool() ? access() : otherwise;
    builder.open_branch(is_inside, true);
    Region inside = builder.close(access());
    return builder.if_else(is_inside, std::move(inside), {.results = otherwise});
  }

  Value element(const Value& tensor, const Sizes& index) {
    return guarded({index}, tensor.type().shape, [&] { return Values{builder.read(tensor, index)}; },
                   {ir::constant(tensor.element(), 0)})[0];
  }

  /// Where an access goes, as far as that is known outside the operation `around` it.
  Place place_of(const ir::Operation& access, const ir::Operation& around) const {
    const std::function<Size(const Value&)> unchecked = [&](const Value& value) {
      const bool is_inner_bound = value.op()->kind == Kind::bound && !around.uses(value);
      return is_inner_bound ? value.op()->sizes[0].substitute(unchecked) : Size(value);
    };
    const auto is_at_hand = [&](const Value& value) {
      return around.uses(value) && !unknowns_.include(value);
    };
    Place place;
    for (const Size& size : access.sizes) {
      const Size index = size.substitute(unchecked);
      place.push_back(all_values(index, is_at_hand) ? std::optional((*this)(index)) : std::nullopt);
    }
    return place;
  }

  /// Opens a region over the axes that `place` leaves free, and returns the index.
  Sizes open_over(const Place& place, const Sizes& shape) {
    Values free;
    Sizes index;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      index.push_back(place[axis] ? *place[axis] : Size(free.emplace_back(ir::make_index(shape[axis]))));
    builder.open(free.empty() ? ir::make_indices({1}) : free);
    return index;
  }

  Value total_at(const Value& tensor, const Place& place) {
    const Value reaches = reach(tensor);
    if (reaches.is_scalar()) return reaches;
    const Sizes index = open_over(place, reaches.type().shape);
    return builder.reduce(ir::Reducer::sum, builder.close({element(reaches, index)}));
  }

  Value read(const ir::Operation& op) {
    const bool has_reach = unknowns_.include(op.operands[0]);
    if (!has_reach) return ir::constant(reach_type, 0);
    if (unknowns_.include(op.sizes)) return total_at(op.operands[0], place_of(op, op));
    return element(reach(op.operands[0]), (*this)(op.sizes));
  }

  void add(const Value& accumulator, const Place& place, const Value& term) {
    const Sizes index = open_over(place, accumulator.type().shape);
    const auto add_term = [&] {
      builder.add_to(accumulator, index, term);
      return Values{};
    };
    guarded({index}, accumulator.type().shape, add_term, {});
    builder.accumulate({}, builder.close());
  }

  Values update(const Op& op) {
    const Values operands = standing_for(op->operands, Values(2, Value(op)));
    std::vector<ir::Slice> where = slices(*op);
    Sizes first;
    Sizes last;
    auto length = operands[1].type().shape.begin();
    for (auto& [start, step] : where) {
      start = (*this)(start);
      if (step) step = (*this)(*step);
      first.push_back(start);
      last.push_back(step ? start + *step * (*length++ - 1) : start);
    }
    return guarded({first, last}, operands[0].type().shape,
                   [&] { return Values{builder.update(operands[0], where, operands[1])}; }, {operands[0]});
  }

  Values both_branches(const Op& op) {
    Values results = inlined(op->regions[0], results_of(op));
    const Values others = inlined(op->regions[1], results_of(op));
    for (std::size_t k = 0; k < results.size(); ++k) results[k] = sum(results[k], others[k]);
    return results;
  }

  Value renewed(const Value& parameter) {
    if (!unknowns_.include(parameter)) return renew({parameter})[0];
    const ir::Type type{reach_type, shape_of_reach(parameter)};
    const Value reaches =
        parameter.type().is_accumulator ? ir::make_accumulator(type) : ir::make_parameter(type);
    bind(parameter, reaches);
    return reaches;
  }

  /// The same nest, loop or `if`, with reaches for its unknowns.
  Values rebuilt(const Op& op) {
    const Values results = results_of(op);
    const bool is_choice = op->kind == Kind::if_else;
    ir::Operation copy{.kind = op->kind,
                       .operands = is_choice ? (*this)(op->operands) : standing_for(op->operands, results),
                       .attribute = op->attribute};
    if (op->kind == Kind::reduce && unknowns_.include(results)) copy.attribute = ir::Reducer::sum;
    builder.consume(copy.operands);
    for (const Region& region : op->regions) {
      const bool is_first = copy.regions.empty();
      Values parameters;
      for (const Value& parameter : region.parameters) parameters.push_back(renewed(parameter));
      is_choice ? builder.open_branch(copy.operands[0], is_first) : builder.open(parameters);
      const bool is_condition = op->kind == Kind::while_loop && is_first;
      copy.regions.push_back(builder.close(inlined(region, is_condition ? region.results : results)));
    }
    return builder.emit(std::move(copy));
  }

  /// Everything that the operation gives, or adds to, depends on everything that it reads.
  Values smeared(const Op& op) {
    Value total = ir::constant(reach_type, 0);
    const auto count = [&](const Value& value, const Place& place) {
      if (op->uses(value) && unknowns_.include(value) && !value.type().is_accumulator)
        total = sum(total, total_at(value, place));
    };
    const auto count_whole = [&](const Values& values) {
      for (const Value& value : values) count(value, Place(value.type().rank()));
    };
    std::vector<Op> additions;
    ir::walk({.operations = {op}}, [&](const Op& inner) {
      inner->kind == Kind::read ? count(inner->operands[0], place_of(*inner, *op))
                                : count_whole(inner->operands);
      for (const Region& region : inner->regions) count_whole(region.results);
      if (inner->kind == Kind::add_to && op->uses(inner->operands[0])) additions.push_back(inner);
    });
    for (const Op& addition : additions) add((*this)(addition->operands[0]), place_of(*addition, *op), total);
    Values results = results_of(op);
    for (Value& result : results) result = builder.fill(shape_of_reach(result), total);
    return results;
  }

  const Unknowns unknowns_;
};

}  // namespace

bool pushes_reaches(const ir::Operation& operation) {
  return operation.kind == Kind::jvp && std::holds_alternative<Scalar>(operation.attribute);
}

Values push_reaches(ir::Builder& builder, const Region& region, const Values& operands) {
  Reaches reaches(builder, region);
  Values seeds;
  for (const Value& seed : std::span(operands).last(region.parameters.size()))
    seeds.push_back(converted(builder, seed, reach_type));
  reaches.bind(region.parameters, seeds);
  for (const Op& op : region.operations) reaches.visit(op);
  Values values;
  Values pushed;
  for (const Value& result : region.results) {
    values.push_back(builder.zeros(reaches(result.type())));
    pushed.push_back(converted(builder, reaches.reach(result), result.element()));
  }
  return joined(values, pushed);
}

}  // namespace tdl::autodiff
