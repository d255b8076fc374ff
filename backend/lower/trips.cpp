// Maps and accumulations whose trips hold tensors.
#include <algorithm>

#include "backend/lower/across.h"
#include "backend/lower/tensors.h"
#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/builder.h"

namespace tdl::schedule {
namespace {

/// Whether threads could share most of one trip's work.
bool has_inner_tasks(const ir::Region& trip) {
  double serial = 0;
  for (const Op& op : trip.operations) {
    if (op->kind == ir::Kind::accumulate && is_flat(op->body()) && independent_indices(*op).empty())
      serial += ir::estimate_work(*op);
  }
  return 2 * serial <= ir::estimate_work(trip);
}

}  // namespace

void TensorLowering::lower_nest_of_tensors(const Op& op, const std::vector<Buffer>& destinations) {
  const ir::Region& body = op->body();
  const std::optional<AcrossPlan> across = plan_across(frame, *op);
  const PlanText::Entry entry(frame.plans, [&] {
    return describe(*op) +
           (across ? ": " + std::to_string(across->lanes) + " trips in step" : ": trip by trip");
  });
  const Values own = ir::indices_of(body);
  const Values independent = op->kind == ir::Kind::map ? own : independent_indices(*op);
  Values indices = own;
  std::ranges::stable_partition(
      indices, [&](const Value& index) { return std::ranges::count(independent, index) > 0; });
  Sizes extents;
  for (const Value& index : indices) {
    const Size extent = frame.resolve(ir::extent_of(index));
    extents.push_back(across && index == across->index
                          ? ir::floor_divide(extent + across->lanes - 1, across->lanes)
                          : extent);
  }
  const auto lower_trip = [&] {
    std::vector<Destination> elements;
    for (const Buffer& destination : destinations)
      elements.push_back({destination.at(frame.resolve(ir::as_sizes(own)))});
    lower_region(body, elements);
  };
  const auto lower_trips = [&] {
    tasks.emit(
        {extents, independent.size(), tasks.work_of(*op), !across && has_inner_tasks(body), describe(*op)},
        [&](const Sizes& counters) {
          frame.with_rows(1, [&] {
            for (std::size_t k = 0; k < counters.size(); ++k) frame.bind_index(indices[k], counters[k]);
            across ? lower_in_step(*across, lower_trip) : lower_trip();
          });
        });
  };
  across ? timed(*op, lower_trips) : lower_trips();
}

/// The plan's index is bound to the number of a run of trips.
void TensorLowering::lower_in_step(const AcrossPlan& plan, const std::function<void()>& lower_trip) {
  frame.lanes = plan.lanes;
  frame.lane = ir::make_index(plan.lanes);
  frame.interleaves_tensors = true;
  const Size trip = frame.resolve(Size(plan.index)) * plan.lanes + Size(frame.lane);
  frame.bind_index(plan.index, trip);
  const Size last = frame.resolve(ir::extent_of(plan.index)) - 1;
  if (ir::modulo(last + 1, plan.lanes) != 0)
    frame.rows[0].mask = frame.is_non_negative(last - trip, frame.rows[0]);

  // A scope of its own, so that the rows' memory is released with the trips.
  const ir::Region nothing;
  const std::vector<Step> no_steps;
  lower_region(nothing, no_steps, {}, [&] {
    std::vector<Buffer> wholes;
    for (const Value& tensor : plan.interleaved) {
      const Buffer whole = wholes.emplace_back(frame.buffers.at(tensor));
      Buffer rows = scratch({tensor.element(), whole.at({trip}).shape}, tensor.op()->location);
      if (whole.combine) {
        ir::Builder builder;
        builder.open();
        const ir::Region zeros = builder.close({builder.zeros({tensor.element(), rows.shape})});
        lower_region(zeros, {{rows}});
      } else {
        copy(whole.at({trip}), rows);
      }
      rows.shape.insert(rows.shape.begin(), whole.shape[0]);
      rows.strides.insert(rows.strides.begin(), 0);
      rows.combine = whole.combine;
      frame.buffers[tensor] = rows;
    }
    lower_trip();
    for (std::size_t k = 0; k < wholes.size(); ++k) {
      Buffer rows = std::exchange(frame.buffers.at(plan.interleaved[k]), wholes[k]).at({0});
      if (std::exchange(rows.combine, std::nullopt)) copy(rows, wholes[k].at({trip}));
    }
  });
  frame.interleaves_tensors = false;
  frame.lanes = 1;
  frame.lane = {};
}

}  // namespace tdl::schedule
