#include "backend/cuda/kernels/row_group.h"

#include <algorithm>
#include <bit>

#include "ir/analysis.h"

namespace tdl::cuda {
namespace {

constexpr int usual_threads = 256;
/// With fewer threads than this the chip is not full, and a shorter share for each is faster.
constexpr double enough_threads = 65536;

}  // namespace

std::int64_t rows_across(const Size& rows) {
  // Narrow blocks still read whole sectors, and there are more of them.
  const auto count = static_cast<std::uint64_t>(ir::estimate(rows));
  return count >= 4096 || !rows.constant()
             ? warp_size
             : static_cast<std::int64_t>(std::min<std::uint64_t>(std::bit_ceil(count), 16));
}

RowGroup choose_group(const Nest& nest, const RowLayout& layout, const Size& rows, const Size& columns,
                      std::int64_t inputs) {
  RowGroup group;
  const std::int64_t column_sums = std::ranges::count_if(nest.partials, &Nest::Partial::is_per_column);
  const auto vectors = columns.constant();
  if (layout.is_across) {
    group.rows_per_block = rows_across(ir::floor_divide(rows, layout.parts));
    const auto wanted = static_cast<std::uint64_t>(ir::estimate(columns) / ir::estimate(layout.parts) / 4);
    group.size =
        std::clamp(static_cast<std::int64_t>(std::bit_floor(wanted)), warp_size / group.rows_per_block,
                   (vectors ? most_threads : usual_threads) / group.rows_per_block);
    if (rows.constant().value_or(0) >= 16384 && vectors.value_or(64) < 64) {
      group.size = 1;
      group.rows_per_block = usual_threads / 2;
    }
  } else if (layout.parts != 1) {
    group.size = usual_threads;
  } else if (!vectors) {
    group.size = layout.is_long ? most_threads : warp_size;
  } else {
    // What each thread holds of the row has to fit its registers.
    const std::int64_t live = std::max<std::int64_t>(inputs + column_sums, 1);
    std::int64_t trips = std::clamp<std::int64_t>(12 / live, 1, 4);
    while (trips > 1 &&
           ir::estimate(rows) * static_cast<double>(*vectors) < enough_threads * static_cast<double>(trips))
      trips /= 2;
    const std::int64_t wanted = std::max<std::int64_t>((*vectors + trips - 1) / trips, 1);
    group.size = wanted <= warp_size
                     ? static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(wanted)))
                     : std::min((wanted + warp_size - 1) / warp_size * warp_size, most_threads);
    trips = (*vectors + group.size - 1) / group.size;
    if (trips <= std::clamp<std::int64_t>(16 / live, 1, 8) || column_sums > 0) group.kept_trips = trips;
  }
  if (!layout.is_across && group.size <= warp_size) group.rows_per_block = usual_threads / 2 / group.size;
  if (layout.is_across) group.spacing = group.rows_per_block;
  return group;
}

void combine_across(Device& device, const RowGroup& group, const Size& own_row,
                    const std::vector<const Nest::Sum*>& sums, std::vector<Id>& totals) {
  Frame& frame = device.frame;
  loops::Builder& code = frame.code;
  const auto combine = [&](std::size_t s, Id other) {
    totals[s] = code.apply(ir::combiner(sums[s]->reducer), {totals[s], other});
  };
  for (std::int64_t bit = group.spacing; bit < std::min<std::int64_t>(group.size * group.spacing, warp_size);
       bit *= 2) {
    const Id lanes = code.constant(Scalar::from_integer(ElementType::i32, bit));
    for (std::size_t s = 0; s < sums.size(); ++s)
      combine(s, device.intrinsic(Intrinsic::shuffle_xor, {totals[s], lanes}, code.type(totals[s])));
  }
  if (!group.spans_warps() || sums.empty()) return;

  const std::int64_t warps = group.size * group.spacing / warp_size;
  const auto place = device.divide(device.thread(), warp_size, warps);
  std::vector<Id> shared;
  for (const Id total : totals)
    shared.push_back(device.shared_buffer(code.type(total).element, warps * group.spacing));
  const auto slot = [&](std::size_t s, const Size& warp) {
    return code.offset(shared[s], frame.evaluate(warp * group.spacing + own_row));
  };
  code.branch(frame.is_non_negative(group.spacing - 1 - place.second, frame.rows[0]), [&] {
    for (std::size_t s = 0; s < sums.size(); ++s) code.store(slot(s, place.first), totals[s]);
  });
  device.barrier();
  for (std::size_t s = 0; s < sums.size(); ++s) {
    totals[s] = code.load(slot(s, 0));
    for (std::int64_t warp = 1; warp < warps; ++warp) combine(s, code.load(slot(s, warp)));
  }
}

}  // namespace tdl::cuda
