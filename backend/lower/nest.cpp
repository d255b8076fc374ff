#include "backend/lower/nest.h"

#include <algorithm>
#include <cmath>

#include "backend/lower/scalar_code.h"
#include "backend/lower/vector_loop.h"
#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using ir::Dependents;
using ir::Kind;

/// Whether it needs the loop around it to make a trip: a constant index may be all that is left of `i // 4`.
bool may_fault(const ir::Operation& operation) {
  if (operation.kind != Kind::read) return operation.has_bound;
  return std::ranges::all_of(operation.sizes, ir::is_free_of_data) &&
         !ir::proves_inside(operation.sizes, operation.operands[0].type().shape);
}

class FlatNest {
 public:
  FlatNest(Frame& frame, TaskLoops& tasks, const Op& op, const std::vector<Buffer>& destinations)
      : frame_(frame),
        tasks_(tasks),
        op_(op),
        body_(op->body()),
        indices_(ir::indices_of(body_)),
        work_(tasks.work_of(*op)) {
    for (std::size_t k = 0; k < destinations.size(); ++k) add_outputs(body_.results[k], destinations[k]);
    Sizes stores;
    for (const Output& output : outputs_) stores.push_back(output.buffer.at(ir::as_sizes(indices_)).offset);
    plan_ = plan_vectors(frame, body_, stores, false);
    split_body();
    choose_levels();
    choose_prefetches();
  }

  void emit() {
    TaskLoops::Request request{.work = work_, .note = describe(*op_)};
    for (const Level& level : levels_) {
      request.extents.push_back(level.trips);
      if (level.is_independent && request.independent + 1 == request.extents.size()) ++request.independent;
    }
    tasks_.emit(request, [&](const Sizes& counters) { frame_.with_rows(1, [&] { emit_task(counters); }); });
  }

 private:
  struct Output {
    Value scalar;
    Buffer buffer;  // with an axis for each index
  };
  /// A loop over an index: its positions, its tiles if it is the first row index, its strips if the vector
  /// index.
  struct Level {
    Value index;
    Size trips;
    bool is_independent;
  };

  void add_outputs(const Value& value, const Buffer& buffer) {
    if (value.is_scalar()) return outputs_.push_back({value, buffer});
    const Values& elements = value.op()->operands;
    for (std::int64_t k = 0; k < std::ssize(elements); ++k)
      add_outputs(elements[k], buffer.along(indices_.size(), k, std::nullopt));
  }

  /// What does not vary along the vector loop is done before it.
  void split_body() {
    Values varying = plan_.merged_indices;
    if (plan_.vector_index) varying.push_back(plan_.vector_index);
    const bool is_entered = plan_.length.constant().value_or(0) > 0;
    for (const Op& op : body_.operations) {
      if (op->kind == Kind::stack) continue;
      const bool stays = !plan_.vector_index || op_->has_check || op->adds_outside ||
                         (!is_entered && may_fault(*op)) ||
                         std::ranges::any_of(varying, [&](const Value& value) { return op->uses(value); });
      (stays ? inner_ : outer_).push_back(op);
      for (const Value& result : stays&& plan_.vector_index ? ir::results_of(op) : Values{})
        varying.push_back(result);
    }
    // What only the epilogue needs would otherwise wait in memory through the whole sum.
    const auto sum = std::ranges::find(inner_, Kind::reduce, &ir::Operation::kind);
    if (sum == inner_.end() || op_->has_check || op_->has_bound || op_->adds_outside) return;
    const std::vector<Op> needed = ir::slice_for(body_, {Value(*sum)});
    std::ranges::stable_partition(inner_, [&](const Op& op) { return std::ranges::count(needed, op) > 0; });
  }

  /// Slow arithmetic hides the wait for memory: for a register tile's own results and their epilogue, or for
  /// the next tile of the root around.
  void choose_prefetches() {
    if (op_->kind != Kind::map || !plan_.vector_index || plan_.transposes) return;
    const double work = ir::estimate_work(body_);
    const auto is_large = [&](const Buffer& buffer) {
      const ElementType element = frame_.code.type(buffer.pointer).element;
      return ir::estimate_bytes({element, buffer.shape}) > static_cast<double>(frame_.machine.level2_bytes);
    };
    const Sizes here = ir::as_sizes(indices_);
    if (plan_.rows > 1 && work >= 128) {
      for (const Output& output : outputs_) {
        if (is_large(output.buffer)) prefetches_.emplace_back(output.buffer, here);
      }
      for (const Op& op : inner_) {
        if (op->kind == Kind::read && op->sizes == here && is_large(frame_.buffers.at(op->operands[0])))
          prefetches_.emplace_back(frame_.buffers.at(op->operands[0]), here);
      }
    } else if (work >= 16 && !ir::contains(body_, Kind::reduce)) {
      const Sizes shape = frame_.resolve(ir::extents_of(body_));
      std::erase_if(frame_.upcoming, [&](const Buffer& buffer) {
        const bool is_taken = buffer.shape == shape && prefetches_.size() < 2;
        if (is_taken) prefetches_.emplace_back(buffer, here);
        return is_taken;
      });
    }
  }

  bool is_row_index(const Value& index) const { return std::ranges::count(plan_.row_indices, index) > 0; }

  Size row_count() const {
    Size count = 1;
    for (const Value& index : plan_.row_indices)
      count = count * ir::maximum(frame_.resolve(ir::extent_of(index)), 0);
    return count;
  }

  /// What the reductions of a register tile read.
  struct Operands {
    std::vector<Op> shared;  // by the rows
    double shared_bytes = 0;
    double row_bytes = 0;
  };

  Operands tile_operands() const {
    Operands operands;
    if (plan_.row_indices.empty() || !plan_.vector_index) return operands;
    const Dependents of_lanes(body_, {plan_.vector_index});
    const Dependents of_rows(body_, plan_.row_indices);
    ir::walk(body_, [&](const Op& reduction) {
      if (reduction->kind != Kind::reduce) return;
      ir::walk(reduction->body(), [&](const Op& op) {
        if (op->kind != Kind::read) return;
        double touched = static_cast<double>(byte_size(op->types[0].element));
        for (const Value& value : op->free_values)
          touched *= ir::is_index(value) && !op_->uses(value) ? ir::estimate(ir::extent_of(value)) : 1;
        const double bytes = std::min(touched, ir::estimate_bytes(op->operands[0].type()));
        if (of_rows.include(*op)) {
          operands.row_bytes += bytes;
        } else if (of_lanes.include(*op)) {
          operands.shared.push_back(op);
          operands.shared_bytes += bytes;
        }
      });
    });
    return operands;
  }

  void choose_levels() {
    const Values independent = op_->kind == Kind::map ? indices_ : independent_indices(*op_);
    const auto is_independent = [&](const Value& index) {
      return std::ranges::count(independent, index) > 0;
    };
    double tasks = 1;
    bool has_known_count = true;
    for (const Value& index : indices_) {
      if (index == plan_.vector_index || std::ranges::count(plan_.merged_indices, index) > 0) continue;
      const bool is_row = is_row_index(index);
      if (is_row && index != plan_.row_indices[0]) continue;
      const Size trips = is_row ? ir::floor_divide(row_count() + plan_.rows - 1, plan_.rows)
                                : frame_.resolve(ir::extent_of(index));
      levels_.push_back(
          {index, trips,
           is_row ? std::ranges::all_of(plan_.row_indices, is_independent) : is_independent(index)});
      if (levels_.back().is_independent) tasks *= ir::estimate(trips);
      has_known_count = has_known_count && trips.constant();
    }

    const Operands operands = tile_operands();
    const auto cache = static_cast<double>(frame_.machine.level2_bytes);
    // If the shared operand stays in cache whole, a large one in the rows is better passed over just once.
    const bool rows_lead = operands.shared_bytes <= cache / 2 && operands.row_bytes > cache;
    if (rows_lead)
      std::ranges::stable_partition(levels_, [&](const Level& level) { return is_row_index(level.index); });
    const std::vector<Op> shared = rows_lead ? std::vector<Op>{} : operands.shared;
    const auto selects_shared = [&](const Level& level) {
      return std::ranges::any_of(shared, [&](const Op& read) { return read->uses(level.index); });
    };
    if (plan_.vector_index) {
      const bool can_share =
          is_independent(plan_.vector_index) && std::ranges::all_of(plan_.merged_indices, is_independent);
      const bool needs_tasks = can_share && tasks_.wants_threads(work_) && (tasks < 32 || !has_known_count);
      choose_strips(!shared.empty(), needs_tasks ? (has_known_count ? 32 / tasks : 1) : 0);
      // Each lane of a transposing tile follows a row of its own, and the prefetcher can follow only so many.
      const bool is_cut_narrow = plan_.transposes && ir::estimate(plan_.length) > 32;
      if (is_cut_narrow) strip_length_ = 32;
      // A strip of the shared operand stays in cache while every row passes over it.
      const auto first_reuser = is_cut_narrow ? levels_.begin()
                                : shared.empty()
                                    ? levels_.end()
                                    : std::ranges::stable_partition(levels_, selects_shared).begin();
      if (strip_length_ > 0) {
        levels_.insert(first_reuser,
                       {plan_.vector_index, ir::floor_divide(plan_.length + strip_length_ - 1, strip_length_),
                        can_share});
      }
    }
    if (tasks_.wants_threads(work_)) std::ranges::stable_partition(levels_, &Level::is_independent);
  }

  void choose_strips(bool reuses_operand, double strips_wanted) {
    const double length = ir::estimate(plan_.length);
    const double element_work = std::max(1.0, ir::estimate_work(body_));
    double strip = 0;
    if (reuses_operand) {
      const double depth = element_work / 4;
      const double vectors =
          static_cast<double>(frame_.machine.level2_bytes) / 2 / depth / frame_.machine.vector_bytes;
      strip = vectors * plan_.width;
    }
    if (strips_wanted > 0) {
      constexpr double task_work = 16384;
      const double share =
          std::max(task_work / element_work, plan_.length.constant() ? length / strips_wanted : 0);
      strip = strip > 0 ? std::min(strip, std::max(share, length / 8)) : share;
    }
    if (strip == 0 || (plan_.length.constant() && strip >= length)) return;
    const double even = plan_.length.constant() ? length / std::ceil(length / strip) : strip;
    strip_length_ = static_cast<std::int64_t>(std::ceil(even / plan_.lanes)) * plan_.lanes;
  }

  void emit_task(const Sizes& counters) {
    std::optional<Strip> strip;
    Size first_row;
    for (std::size_t k = 0; k < levels_.size(); ++k) {
      if (levels_[k].index == plan_.vector_index) {
        strip = Strip{counters[k], strip_length_};
      } else if (is_row_index(levels_[k].index)) {
        first_row = counters[k] * plan_.rows;
      } else {
        frame_.bind_index(levels_[k].index, counters[k]);
      }
    }
    if (plan_.row_indices.empty()) return emit_rows(strip);

    const Size extent =
        plan_.row_indices.size() == 1 ? frame_.resolve(ir::extent_of(plan_.row_indices[0])) : row_count();
    const auto emit_tile = [&](const Size& first, std::int64_t count, bool may_overhang) {
      frame_.with_rows(count, [&] {
        for (std::int64_t k = 0; k < count; ++k) {
          Row& row = frame_.rows[k];
          bind_row(row, may_overhang && k > 0 ? ir::minimum(first + k, extent - 1) : first + k);
          if (may_overhang && k > 0)
            overhang_masks_.push_back(frame_.is_non_negative(extent - 1 - first - k, row));
        }
        emit_rows(strip);
        overhang_masks_.clear();
      });
    };
    if (!extent.constant() && plan_.transposes) {
      // Only a whole square can be transposed, so the last rows go one by one.
      const Id is_whole = frame_.is_non_negative(extent - plan_.rows - first_row, frame_.rows[0]);
      return frame_.code.branch(
          is_whole, [&] { emit_tile(first_row, plan_.rows, false); },
          [&] {
            frame_.loop(extent - first_row, [&](const Size& row) { emit_tile(first_row + row, 1, false); });
          });
    }
    if (!extent.constant() || (plan_.row_indices.size() > 1 && extent.offset() % plan_.rows != 0))
      return emit_tile(first_row, plan_.rows, true);
    const std::int64_t left = extent.offset() % plan_.rows;
    if (left == 0) return emit_tile(first_row, plan_.rows, false);
    frame_.code.branch(
        frame_.is_non_negative(extent - plan_.rows - first_row, frame_.rows[0]),
        [&] { emit_tile(first_row, plan_.rows, false); }, [&] { emit_tile(extent - left, left, false); });
  }

  void bind_row(Row& row, const Size& position) {
    const Values& indices = plan_.row_indices;
    if (indices.size() == 1) {
      row.indices[indices[0]] = position;
      return;
    }
    const Sizes counters =
        frame_.split_counter(frame_.evaluate(position), frame_.resolve(ir::extents_of({indices})));
    for (std::size_t k = 0; k < indices.size(); ++k) row.indices[indices[k]] = counters[k];
  }

  void emit_rows(const std::optional<Strip>& strip) {
    lower_scalar_code(frame_, outer_);
    if (!plan_.vector_index) return emit_elements();
    emit_vector_loop(frame_, plan_, strip, [&](Id) { emit_elements(); });
  }

  /// Rows past the end repeat the last row, so only their writes need a mask.
  void emit_elements() {
    for (const Row& row : frame_.rows) {
      for (const auto& [buffer, index] : prefetches_)
        frame_.prefetch(buffer, frame_.resolve(index, row), row);
    }
    const auto first_write = std::ranges::find_if(inner_, &ir::Operation::adds_outside);
    lower_scalar_code(frame_, {inner_.begin(), first_write});
    std::vector<Id> masks;
    for (std::size_t k = 0; k < overhang_masks_.size(); ++k) {
      Id& mask = frame_.rows[k + 1].mask;
      masks.push_back(std::exchange(mask, frame_.code.both(mask, overhang_masks_[k])));
    }
    lower_scalar_code(frame_, {first_write, inner_.end()});
    for (const Row& row : frame_.rows) {
      const Sizes index = frame_.resolve(ir::as_sizes(indices_), row);
      for (const Output& output : outputs_)
        frame_.write(output.buffer, index, frame_.scalar(output.scalar, row), row);
    }
    for (std::size_t k = 0; k < masks.size(); ++k) frame_.rows[k + 1].mask = masks[k];
  }

  Frame& frame_;
  TaskLoops& tasks_;
  const Op& op_;
  const ir::Region& body_;
  Values indices_;
  Size work_;
  std::vector<Output> outputs_;
  VectorPlan plan_;
  std::vector<Op> outer_;
  std::vector<Op> inner_;
  std::vector<Level> levels_;
  std::int64_t strip_length_ = 0;
  std::vector<std::pair<Buffer, Sizes>> prefetches_;
  std::vector<Id> overhang_masks_;  // for each row but the first
};

}  // namespace

void lower_flat_nest(Frame& frame, TaskLoops& tasks, const Op& op, const std::vector<Buffer>& destinations) {
  FlatNest(frame, tasks, op, destinations).emit();
}

}  // namespace tdl::schedule
