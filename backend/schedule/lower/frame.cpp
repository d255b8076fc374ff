#include "backend/schedule/lower/frame.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/prover.h"

namespace tdl::schedule {
namespace {

using ir::Primitive;

bool is_surely_inside(const Sizes& index, const Sizes& shape) {
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (!ir::is_free_of_data(index[axis]) || !ir::proves_non_negative(index[axis]) ||
        !ir::proves_non_negative(shape[axis] - 1 - index[axis])) {
      return false;
    }
  }
  return true;
}

}  // namespace

Buffer Buffer::dense(Id pointer, Sizes shape) {
  Sizes strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return {pointer, std::move(shape), std::move(strides)};
}

bool Buffer::is_dense() const {
  const Sizes packed = dense(pointer, shape).strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != packed[axis]) return false;
  }
  return true;
}

Buffer Buffer::reshaped(Sizes new_shape) const {
  Buffer same = dense(pointer, std::move(new_shape));
  same.offset = offset;
  return same;
}

Buffer Buffer::at(const Sizes& prefix) const {
  Buffer part = *this;
  for (const Size& position : prefix) part = part.along(0, position, std::nullopt);
  return part;
}

Buffer Buffer::along(std::size_t axis, const Size& start, const std::optional<Size>& count,
                     const Size& step) const {
  Buffer part = *this;
  part.offset = offset + start * strides[axis];
  if (count) {
    part.shape[axis] = *count;
    part.strides[axis] = strides[axis] * step;
  } else {
    part.shape.erase(part.shape.begin() + static_cast<std::ptrdiff_t>(axis));
    part.strides.erase(part.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  }
  return part;
}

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
  if (atom.value)
    return atom.value == lane ? code.lane_numbers(ElementType::i64, lanes) : find_scalar(atom.value, row);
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
  bool found = false;
  if (lanes > 1) {
    resolved.for_each_value([&](const Value& value) {
      found = found || value == lane || code.lanes(find_scalar(value, row)) > 1;
    });
  }
  return found;
}

bool Frame::varies(const ir::Operation& operation, const Row& row) const {
  return lanes > 1 &&
         (code.lanes(row.mask) > 1 || std::ranges::any_of(operation.free_values, [&](const Value& value) {
            if (!value.is_scalar()) return false;
            return value.element() == ElementType::i64 ? varies(resolve(Size(value), row), row)
                                                       : code.lanes(find_scalar(value, row)) > 1;
          }));
}

Id Frame::is_non_negative(const Size& resolved, const Row& row) {
  constexpr std::int64_t reach = 1 << 30;
  if (ir::is_free_of_data(resolved) && ir::proves_non_negative(resolved))
    return code.constant(Scalar::from_bool(true));
  const std::int64_t step = lanes > 1 ? resolved.coefficient_of(lane).value_or(0).constant().value_or(0) : 0;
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
  if (extent == 1) return body(0);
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
  if (code.kernel().in_process) code.emit({loops::Opcode::poll});
}

Frame::Access Frame::locate(const Buffer& buffer, const Sizes& resolved, const Row& row) {
  const Size position = buffer.at(resolved).offset;
  Size varying;
  for (const Size::Term& term : position.terms()) {
    if (varies(Size(term), row)) varying = varying + Size(term);
  }
  // The constant comes last, so that neighbouring elements share the rest.
  Id pointer = code.offset(buffer.pointer, evaluate(position - varying - position.offset(), row));
  if (position.offset() != 0) pointer = code.offset(pointer, code.integer(position.offset()));
  if (varying == 0) return {pointer, 0};
  const auto stride = varying.coefficient_of(lane);
  if (stride && varying == *stride * Size(lane) && !varies(*stride, row)) {
    return {pointer, stride, *stride == 1 ? no_id : evaluate(*stride, row)};
  }
  return {pointer, std::nullopt, evaluate(varying, row)};
}

/// Two loads that overlap by one element, so that neither passes the last lane's.
Id Frame::load_every_other(Id pointer, Id mask) {
  const Id first = code.load(pointer, lanes, mask);
  const Id second = code.load(code.offset(pointer, code.integer(lanes - 1)), lanes, mask);
  std::vector<int> picked;
  for (int k = 0; k < lanes; ++k) picked.push_back(2 * k < lanes ? 2 * k : 2 * k + 1);
  return code.shuffle(first, second, std::move(picked));
}

Id Frame::load_reversed(Id pointer, Id mask) {
  std::vector<int> backwards;
  for (int k = lanes; k-- > 0;) backwards.push_back(k);

  const Id elements = code.load(code.offset(pointer, code.integer(1 - lanes)), lanes, mask);
  return code.shuffle(elements, elements, std::move(backwards));
}

Id Frame::load(const Access& access, Id mask) {
  if ((access.stride == Size(2) || access.stride == Size(-1)) && code.lanes(mask) > 1) {
    // LLVM may drop the mask of a load whose lanes are not all used, so a partial vector is gathered.
    const Id loaded =
        code.variable(code.constant(Scalar::from_integer(code.type(access.pointer).element, 0), lanes));
    code.branch(
        code.any_lane(code.apply(Primitive::bit_not, {mask})),
        [&] { code.set(loaded, code.gather(access.pointer, access.offsets, lanes, mask)); },
        [&] { code.set(loaded, load(access, no_id)); });
    return code.get(loaded);
  }
  if (access.stride == Size(2) && !machine.is_gpu) return load_every_other(access.pointer, mask);
  if (access.stride == Size(-1)) return load_reversed(access.pointer, mask);
  if (access.offsets != no_id) return code.gather(access.pointer, access.offsets, lanes, mask);
  return code.load(access.pointer, access.stride == Size(1) ? lanes : 1, mask);
}

void Frame::prefetch(const Buffer& buffer, const Sizes& resolved, const Row& row) {
  constexpr std::int64_t line_bytes = 64;
  const auto size = static_cast<std::int64_t>(byte_size(code.type(buffer.pointer).element));
  if (lanes < machine.lanes(code.type(buffer.pointer).element)) return;
  const Access access = locate(buffer, resolved, row);
  for (std::int64_t first = 0; access.stride == Size(1) && first < lanes; first += line_bytes / size)
    code.emit({loops::Opcode::prefetch, {code.offset(access.pointer, code.integer(first))}});
}

/// The processor does not foresee a walk down the columns of a large tensor.
void Frame::prefetch_next_rows(const Buffer& buffer, const Sizes& resolved, const Row& row) {
  constexpr std::int64_t rows_ahead = 16;
  const ElementType element = code.type(buffer.pointer).element;
  if (ir::estimate_bytes({element, buffer.shape}) <= static_cast<double>(machine.level2_bytes)) return;
  const auto loop = std::find_if(open_loops_.rbegin(), open_loops_.rend(), [](const Value& counter) {
    return ir::estimate(ir::extent_of(counter)) > 4;
  });
  if (loop == open_loops_.rend() || ir::estimate(ir::extent_of(*loop)) < 2 * rows_ahead) return;
  const Size stride = buffer.at(resolved).offset.coefficient_of(*loop).value_or(0);
  if (!ir::is_free_of_data(stride) || ir::estimate_bytes({element, {stride}}) < 1024) return;
  Buffer later = buffer;
  later.offset = later.offset + stride * rows_ahead;
  prefetch(later, resolved, row);
}

Id Frame::read(const Buffer& buffer, const Sizes& resolved, const Row& row) {
  if (lanes > 1 && rows.size() == 1 && !machine.is_gpu) prefetch_next_rows(buffer, resolved, row);
  const Id mask = row.mask == no_id || is_surely_inside(resolved, buffer.shape) ? no_id : row.mask;
  return load(locate(buffer, resolved, row), mask);
}

void Frame::write(const Buffer& buffer, const Sizes& resolved, Id value, const Row& row) {
  const Access access = locate(buffer, resolved, row);
  if (buffer.combine && buffer.is_contended) {
    const auto add = [&] { code.emit({loops::Opcode::atomic_add, {access.pointer, value}}); };
    return row.mask == no_id ? add() : code.branch(row.mask, add);
  }
  const auto combined = [&](Id old, Id addend) {
    return code.apply(ir::combiner(*buffer.combine), {old, addend});
  };
  if (access.stride == Size(0)) {
    if (buffer.combine && lanes > 1) {
      const Id identity = code.constant(ir::identity(*buffer.combine, code.type(value).element));
      if (row.mask != no_id) value = code.apply(Primitive::select, {row.mask, value, identity});
      value = code.fold_lanes(code.widen(value, lanes), *buffer.combine);
    }
    return code.store(access.pointer, buffer.combine ? combined(load(access, row.mask), value) : value,
                      row.mask);
  }
  value = code.widen(value, lanes);
  if (buffer.combine && !(access.stride && access.stride->constant())) {
    // Two lanes may meet, so each waits for the one before.
    for (std::int64_t k = 0; k < lanes; ++k) {
      const Id which = code.integer(k);
      const Id offset = access.stride ? code.apply(Primitive::multiply, {access.offsets, which})
                                      : code.extract(access.offsets, which);
      const Id pointer = code.offset(access.pointer, offset);
      const Id active = code.extract(row.mask, which);
      code.store(pointer, combined(code.load(pointer, 1, active), code.extract(value, which)), active);
    }
    return;
  }
  if (buffer.combine) value = combined(load(access, row.mask), value);
  if (access.offsets == no_id) return code.store(access.pointer, value, row.mask);
  code.scatter(access.pointer, access.offsets, value, row.mask);
}

}  // namespace tdl::schedule
