#include "backend/lower/frame.h"

#include <algorithm>
#include <limits>

#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {

using ir::Primitive;

Size Frame::resolve(const Size& size, const Row& row) const {
  return size.substitute([&](const Value& value) {
    for (const Row* scope = &row; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->indices.find(value); found != scope->indices.end()) return found->second;
    }
    return Size(value);
  });
}

Sizes Frame::resolve(const Sizes& sizes, const Row& row) const {
  Sizes resolved;
  for (const Size& size : sizes) resolved.push_back(resolve(size, row));
  return resolved;
}

Id Frame::find_scalar(const Value& value, const Row& row) const {
  for (const Row* scope = &row; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->scalars.find(value); found != scope->scalars.end()) return found->second;
  }
  const auto found = counters_.find(value);
  ensure(found != counters_.end(), "a scalar was used before it was lowered");
  return found->second;
}

Id Frame::evaluate(const ir::Atom& atom, const Row& row) {
  if (atom.value && atom.value == lane) return code.lane_numbers(ElementType::i64, lanes);
  if (atom.value) return code.cast(find_scalar(atom.value, row), ElementType::i64);
  const Primitive primitive = atom.kind == ir::Atom::Kind::floor_divide ? Primitive::floor_divide
                              : atom.kind == ir::Atom::Kind::minimum    ? Primitive::minimum
                                                                        : Primitive::maximum;
  return code.apply(primitive, {evaluate(atom.left, row), evaluate(atom.right, row)});
}

Id Frame::evaluate(const Size& resolved, const Row& row) {
  std::vector<Id> addends;
  for (const Size::Term& term : resolved.terms()) {
    Id product = term.coefficient == 1 ? no_id : code.integer(term.coefficient);
    for (const Size::Factor& atom : term.factors) {
      const Id factor = evaluate(*atom, row);
      product = product == no_id ? factor : code.apply(Primitive::multiply, {product, factor});
    }
    addends.push_back(product);
  }
  if (addends.empty() || resolved.offset() != 0) addends.push_back(code.integer(resolved.offset()));
  std::ranges::stable_partition(addends, [&](Id addend) { return code.lanes(addend) == 1; });
  Id sum = addends[0];
  for (std::size_t k = 1; k < addends.size(); ++k) sum = code.apply(Primitive::add, {sum, addends[k]});
  return sum;
}

Id Frame::scalar(const Value& value, const Row& row) {
  if (const auto known = value.constant()) return code.constant(*known);
  return value.element() == ElementType::i64 ? evaluate(resolve(Size(value), row), row)
                                             : find_scalar(value, row);
}

bool Frame::varies(const Size& resolved, const Row& row) const {
  return lanes > 1 && any_value(resolved, [&](const Value& value) {
           return value == lane || code.lanes(find_scalar(value, row)) > 1;
         });
}

bool Frame::varies(const ir::Operation& operation, const Row& row) const {
  return lanes > 1 && (interleaves_tensors || code.lanes(row.mask) > 1 ||
                       std::ranges::any_of(operation.free_values, [&](const Value& value) {
                         if (!value.is_scalar()) return false;
                         return value.element() == ElementType::i64 ? varies(resolve(Size(value), row), row)
                                                                    : code.lanes(find_scalar(value, row)) > 1;
                       }));
}

Id Frame::is_non_negative(const Size& resolved, const Row& row) {
  constexpr std::int64_t reach = 1 << 30;
  if (ir::is_free_of_data(resolved) && ir::proves_non_negative(resolved))
    return code.constant(Scalar::from_bool(true));
  const std::int64_t step = lanes > 1 ? constant_step(resolved, lane) : 0;
  if (step == 0 || std::abs(step) >= reach / lanes || varies(resolved - Size(lane) * step, row)) {
    return code.apply(Primitive::less_equal, {code.integer(0), evaluate(resolved, row)});
  }
  // Compared as 32-bit lanes, which fill no more registers than the floats that they guard.
  const Id first =
      code.apply(Primitive::maximum, {evaluate(resolved - Size(lane) * step, row), code.integer(-reach)});
  const Id clamped =
      code.cast(code.apply(Primitive::minimum, {first, code.integer(reach)}), ElementType::i32);
  const Id needed =
      code.apply(Primitive::multiply, {code.lane_numbers(ElementType::i32, lanes),
                                       code.constant(Scalar::from_integer(ElementType::i32, -step))});
  return code.apply(Primitive::less_equal, {needed, clamped});
}

Id Frame::is_inside(const Size& index, const Size& size, const Row& row) {
  if (varies(index, row) || ir::is_free_of_data(index))
    return code.both(is_non_negative(index, row), is_non_negative(size - 1 - index, row));
  // Flipping both signs makes this one unsigned comparison.
  const Id sign = code.integer(std::numeric_limits<std::int64_t>::min());
  const auto flipped = [&](const Size& side) {
    return code.apply(Primitive::bit_xor, {evaluate(side, row), sign});
  };
  return code.apply(Primitive::less, {flipped(index), flipped(ir::maximum(size, 0))});
}

Size Frame::counter(Id position, const Size& extent) {
  const Value index = ir::make_index(extent);
  define_counter(index, position);
  return Size(index);
}

Sizes Frame::split_counter(Id position, const Sizes& extents) {
  Sizes counters(extents.size());
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    if (extents[axis] == 1) continue;
    const Id extent = evaluate(extents[axis]);
    counters[axis] =
        counter(axis == 0 ? position : code.apply(Primitive::modulo, {position, extent}), extents[axis]);
    position = code.apply(Primitive::floor_divide, {position, extent});
  }
  return counters;
}

Size Frame::name(const Size& resolved, std::int64_t least) {
  if (resolved.constant()) return resolved;
  const Value variable = ir::make_size_variable("", least, static_cast<std::int64_t>(ir::estimate(resolved)));
  define_counter(variable, evaluate(resolved));
  return Size(variable);
}

void Frame::loop(const Size& extent, const std::function<void(const Size&)>& body, const std::string& note) {
  if (extent.constant().value_or(1) <= 0) return;
  if (extent == 1 || (unrolls && extent.constant())) {
    for (std::int64_t position = 0; position < extent.offset(); ++position) body(position);
    return;
  }
  code.loop(
      evaluate(extent),
      [&](Id position) {
        open_loops_.push_back(*counter(position, extent).variable());
        body(Size(open_loops_.back()));
        open_loops_.pop_back();
      },
      note);
}

void Frame::bind_index(const Value& index, const Size& resolved) {
  for (Row& row : rows) row.indices.insert_or_assign(index, resolved);
}

void Frame::with_rows(std::size_t count, const std::function<void()>& body) {
  ensure(rows.size() == 1, "register tiles do not nest");
  std::vector<Row> outer = std::move(rows);
  rows.assign(count, Row{.outer = outer.data(), .mask = outer[0].mask});
  body();
  rows = std::move(outer);
}

void Frame::poll() {
  if ((code.kernel().in_process || code.kernel().is_interruptible) && !unrolls)
    code.emit({loops::Opcode::poll});
}

}  // namespace tdl::schedule
