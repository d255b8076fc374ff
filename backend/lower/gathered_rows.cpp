#include "backend/lower/gathered_rows.h"

#include <algorithm>
#include <set>

#include "backend/lower/lane_cost.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using ir::Kind;

constexpr std::int64_t trips_ahead = 8;  // of a short row each, about as long as memory takes to answer
/// Further along a row, the processor has seen where it is going.
constexpr std::int64_t most_lines = 8;

/// The read of a list of positions, by an index of the nest, that is all of `position`.
Op listed_position(const Size& position, const ir::Operation& nest, const Value& vector_index) {
  const auto checked = position.variable();
  if (!checked || checked->op()->kind != Kind::bound) return nullptr;
  auto value = checked->op()->sizes[0].variable();
  if (value && ir::is_primitive(*value, ir::Primitive::cast)) value = value->op()->operands[0];
  if (!value || value->op()->kind != Kind::read || !is_integer(value->element())) return nullptr;
  const Op& read = value->op();
  const Values indices = ir::indices_of(nest.body());
  const auto is_bound = [&](const Value& used) {
    return used != vector_index && (nest.uses(used) || std::ranges::count(indices, used) > 0);
  };
  const bool is_plain = read->sizes.size() == 1 && std::ranges::all_of(read->free_values, is_bound) &&
                        std::ranges::count(nest.body().operations, read) > 0 &&
                        ir::is_free_of_data(read->sizes[0]) && !ir::is_known_outside(read->sizes[0], nest);
  return is_plain ? read : nullptr;
}

}  // namespace

void prefetch_gathered_rows(Frame& frame, const ir::Operation& nest, const Value& vector_index) {
  if (frame.machine.is_gpu || frame.lanes > 1) return;
  loops::Builder& code = frame.code;
  std::set<std::pair<Value, Value>> done;
  ir::walk(nest.body(), [&](const Op& access) {
    if (!is_access(*access) || access->sizes.size() < 2 || !frame.buffers.contains(access->operands[0]))
      return;
    const Op list = listed_position(access->sizes[0], nest, vector_index);
    const Buffer& rows = frame.buffers.at(access->operands[0]);
    const ElementType element = access->operands[0].element();
    if (list == nullptr ||
        ir::estimate_bytes({element, rows.shape}) <= static_cast<double>(frame.machine.level2_bytes) ||
        !done.emplace(access->operands[0], Value(list)).second)
      return;
    const Buffer& positions = frame.buffers.at(list->operands[0]);
    const std::int64_t line = frame.machine.line_bytes / static_cast<std::int64_t>(byte_size(element));
    const Size lines = ir::minimum(ir::floor_divide(rows.strides[0] + line - 1, line), most_lines);
    for (const Row& row : frame.rows) {
      const Size later =
          ir::minimum(frame.resolve(list->sizes[0], row) + trips_ahead, positions.shape[0] - 1);
      const Id position =
          code.load(code.offset(positions.pointer, frame.evaluate(positions.at({later}).offset, row)));
      const Id start = code.offset(frame.address(rows),
                                   code.apply(ir::Primitive::multiply, {code.cast(position, ElementType::i64),
                                                                        frame.evaluate(rows.strides[0])}));
      const auto fetch = [&](const Size& number) {
        code.emit({loops::Opcode::prefetch, {code.offset(start, frame.evaluate(number * line))}});
      };
      if (!lines.constant()) frame.loop(lines, fetch);
      for (std::int64_t number = 0; number < lines.constant().value_or(0); ++number) fetch(number);
    }
  });
}

}  // namespace tdl::schedule
