#include "backend/lower/vector_loop.h"

#include <bit>
#include <utility>

namespace tdl::schedule {
namespace {

/// Whether no border falls inside the vector that starts at `first`.
Id lanes_agree(Frame& frame, const VectorPlan& plan, const Size& first) {
  Id agree = no_id;
  for (const Op& border : plan.borders) {
    std::vector<Id> ends;
    for (const Size& position : {first, first + plan.lanes - 1}) {
      frame.bind_index(plan.vector_index, position);
      ends.push_back(frame.code.apply(
          border->primitive(), {frame.scalar(border->operands[0]), frame.scalar(border->operands[1])}));
    }
    agree = frame.code.both(agree, frame.code.apply(ir::Primitive::equal, ends));
  }
  return agree;
}

}  // namespace

void emit_vector_loop(Frame& frame, const VectorPlan& plan, const std::optional<Strip>& strip,
                      const std::function<void(Id in_range)>& body) {
  const Size& length = plan.length;
  for (const Value& index : plan.merged_indices) frame.bind_index(index, 0);
  const auto emit_vector = [&](const Size& start, int lanes, bool is_masked) {
    frame.lanes = lanes;
    frame.lane = lanes > 1 ? ir::make_index(lanes) : Value();
    const Size position = lanes > 1 ? start + Size(frame.lane) : start;
    frame.bind_index(plan.vector_index, plan.first + position);
    const Id in_range = is_masked ? frame.is_non_negative(length - 1 - position, frame.rows[0]) : no_id;
    std::vector<Id> outer_masks;
    for (Row& row : frame.rows)
      outer_masks.push_back(std::exchange(row.mask, frame.code.both(row.mask, in_range)));
    body(in_range);
    for (std::size_t k = 0; k < outer_masks.size(); ++k) frame.rows[k].mask = outer_masks[k];
    frame.lanes = 1;
    frame.lane = {};
  };
  const std::string note = plan.vector_index.name() + ", vectors";

  const Size wide = ir::floor_divide(ir::maximum(length, 0), plan.lanes);
  const Size skipped = strip ? strip->number * (strip->length / plan.lanes) : 0;
  frame.loop(
      strip ? ir::minimum(wide - skipped, strip->length / plan.lanes) : wide,
      [&](const Size& vector) {
        const Size start = (skipped + vector) * plan.lanes;
        if (plan.borders.empty()) return emit_vector(start, plan.lanes, false);
        frame.code.branch(
            lanes_agree(frame, plan, plan.first + start),
            [&] {
              frame.settled = plan.borders;
              emit_vector(start, plan.lanes, false);
              frame.settled = {};
            },
            [&] { emit_vector(start, plan.lanes, false); });
      },
      note);

  const Size done = wide * plan.lanes;
  const Size left = length - done;
  if (left.constant().value_or(1) <= 0) return;
  const auto emit_rest = [&] {
    const int width = plan.width;
    // A register tile keeps all its sums in flight, and loads under a mask faster than in pieces.
    if (plan.rows > 1 && !plan.transposes && left.constant()) {
      const int lanes =
          std::max(width, static_cast<int>(std::bit_ceil(static_cast<unsigned>(left.offset()))));
      if (left.offset() > lanes - width) return emit_vector(done, lanes, lanes != left.offset());
    }
    // A light body is mostly its masks, so it gets a copy with none for a short row's whole registers.
    const bool masks_all = !left.constant() && (plan.lanes < 4 * width || plan.rows > 1);
    const Size narrow = ir::floor_divide(masks_all ? left + width - 1 : left, width);
    frame.loop(
        narrow, [&](const Size& vector) { emit_vector(done + vector * width, width, masks_all); }, note);
    if (!left.constant() && !masks_all) {
      const Size last = done + narrow * width;
      frame.code.branch(frame.code.both(frame.is_non_negative(length - 1 - last, frame.rows[0]),
                                        frame.is_non_negative(left - 1, frame.rows[0])),
                        [&] { emit_vector(last, width, true); });
    }
    if (const auto odd = static_cast<int>(left.constant().value_or(0) % width); odd > 0) {
      emit_vector(length - odd, odd, false);
    }
  };
  if (!strip) return emit_rest();
  frame.code.branch(frame.is_non_negative((strip->number + 1) * strip->length - length, frame.rows[0]),
                    emit_rest);
}

}  // namespace tdl::schedule
