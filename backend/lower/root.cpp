#include <algorithm>

#include "backend/lower/tensors.h"
#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/builder.h"

namespace tdl::schedule {
namespace {

/// Whether a tile is worth cutting again is only estimated, so something else must end the cutting.
constexpr int deepest_roots = 6;

/// Tiles are dealt in order to a number of *slots* that does not depend on the threads. Each slot gathers
/// its own partial results, and those are combined in order, so any number of threads gives the same bits.
class RootLowering {
 public:
  RootLowering(TensorLowering& lowering, const Root& root)
      : lowering_(lowering), frame_(lowering.frame), root_(root) {
    if (root.variable) frame_.define_counter(root.variable, frame_.evaluate(frame_.resolve(root.fitted)));
    Values values;
    for (const Root::Member& member : root.members) {
      work_ = work_ + lowering.tasks.work_of(*member.op);
      for (const Value& result : ir::results_of(member.op)) {
        if (!lowering.is_needed_after_step(result)) continue;
        values.push_back(result);
        outputs_.push_back(
            {&member, result,
             result.is_scalar() ? lowering.scratch(result.type(), {}) : lowering.buffer_for(result)});
        if (!member.crosses) continue;
        has_partials_ = true;
        partial_bytes_ = partial_bytes_ + ir::product(outputs_.back().whole.shape) *
                                              static_cast<std::int64_t>(byte_size(result.element()));
      }
    }
    tile_ = make_tile(root, values);
    steps_ = lowering.open_roots < deepest_roots ? plan_steps(tile_.body, frame_.machine)
                                                 : plain_steps(tile_.body);
    tiles_ = frame_.resolve(root.tile_count());
  }

  void emit() {
    const PlanText::Entry entry(frame_.plans, [&] { return note(); });
    if (has_partials_) return emit_with_partials();
    if (is_only_another_root()) return emit_tile(lowering_.tasks.defer(tiles_), 0);
    lowering_.tasks.emit({{tiles_}, 1, work_, true, note()},
                         [&](const Sizes& counters) { emit_tile(counters[0], 0); });
  }

 private:
  struct Output {
    const Root::Member* member;
    Value value;
    Buffer whole;
    Buffer partials;  // with a leading axis of slots, if the member crosses
  };

  std::string note() const {
    return "root of " + std::to_string(root_.members.size()) + " nests in tiles of " +
           std::to_string(root_.tile) + ", from " + describe(*root_.members[0].op);
  }

  /// Then the two loops are flattened, which gives threads more to share.
  bool is_only_another_root() const {
    if (tile_.length || steps_.size() != 1 || !steps_[0].root) return false;
    if (steps_[0].root->fitted.depends_on(tile_.number)) return false;
    const std::vector<Root::Member>& inner = steps_[0].root->members;
    const ir::Dependents of_tile(tile_.body, {tile_.number});
    bool is_rectangular = true;
    ir::walk(tile_.body, [&](const Op& op) {
      is_rectangular &= op->regions.empty() || !of_tile.include(ir::extents_of(op->body()));
    });
    const Values& results = tile_.body.results;
    const auto is_made_in_place = [&](const Output& output) {
      const Value& result = results[&output - outputs_.data()];
      return !output.whole.combine && std::ranges::count(results, result) == 1 &&
             std::ranges::count(inner, result.op(), &Root::Member::op) == 1;
    };
    return is_rectangular && std::ranges::none_of(inner, &Root::Member::crosses) &&
           std::ranges::all_of(outputs_, is_made_in_place);
  }

  /// The next tile of each tensor that streams in from memory or out to it.
  std::vector<Buffer> upcoming(const std::optional<Size>& length) const {
    const auto cache = static_cast<double>(frame_.machine.level2_bytes);
    const Size next = frame_.resolve(tile_.start + root_.length());
    std::vector<Buffer> tiles;
    const auto add = [&](const Value& tensor, const Buffer& buffer) {
      if (tensor.is_scalar() || tensor.type().shape[0] != root_.extent) return;
      const double bytes = ir::estimate_bytes(tensor.type());
      if (bytes >= 2 * cache && bytes / ir::estimate(tiles_) <= cache / 4)
        tiles.push_back(buffer.along(0, next, length));
    };
    for (const Value& input : tile_.inputs) add(input, frame_.buffers.at(input));
    for (const Output& output : outputs_) {
      if (!output.member->crosses && output.member->axis() == 0) add(output.value, output.whole);
    }
    return tiles;
  }

  void emit_tile(const Size& number, const Size& slot) {
    frame_.with_rows(1, [&] {
      frame_.bind_index(tile_.number, number);
      for (std::size_t k = 0; k < tile_.inputs.size(); ++k) {
        frame_.buffers[tile_.body.parameters[k]] = frame_.buffers.at(tile_.inputs[k]);
      }
      const std::optional<Size> length =
          tile_.length ? std::optional(frame_.resolve(*tile_.length)) : std::nullopt;
      std::vector<Destination> destinations;
      for (const Output& output : outputs_) {
        destinations.push_back(
            {output.member->crosses
                 ? output.partials.at({slot})
                 : output.whole.along(output.member->axis(), frame_.resolve(tile_.start), length)});
      }
      std::vector<Buffer> outer = std::exchange(frame_.upcoming, upcoming(length));
      lowering_.lower_region(tile_.body, steps_, destinations);
      frame_.upcoming = std::move(outer);
    });
  }

  /// Writes `element` at each index of `buffer`.
  void fill(const Buffer& buffer, const std::function<Value(ir::Builder&, const Sizes&)>& element) {
    ir::Builder builder;
    builder.location = root_.members.back().op->location;
    builder.open();
    const Value filled =
        builder.tabulate(buffer.shape, [&](const Sizes& index) { return element(builder, index); });
    const ir::Region region = builder.close({filled});
    lowering_.lower_region(region, plain_steps(region), {{buffer}});
  }

  /// Large results are better kept once, with threads inside each tile. Small ones are kept often, which
  /// also keeps the running sums short.
  Size count_slots() {
    constexpr std::int64_t most_slots = 4096;
    const std::int64_t large = frame_.machine.level2_bytes / (lowering_.tasks.is_in_parallel() ? 64 : 1);
    const Size bytes = ir::maximum(partial_bytes_, 1);
    const Size if_small = ir::minimum(ir::maximum(ir::floor_divide(Size(32768), bytes), 8), most_slots);
    const Size wanted =
        ir::maximum(ir::minimum(if_small, ir::floor_divide(Size(large), bytes) * most_slots), 1);
    return wanted == 1 ? wanted : ir::minimum(tiles_, frame_.name(wanted, 1));
  }

  void emit_with_partials() {
    const Size slots = count_slots();
    const bool shares_slots = slots != tiles_;
    for (Output& output : outputs_) {
      if (!output.member->crosses) continue;
      Sizes shape = output.whole.shape;
      shape.insert(shape.begin(), slots);
      output.partials = lowering_.scratch({output.value.element(), shape}, output.member->op->location);
      if (shares_slots) output.partials.combine = output.member->reduction().reducer();
    }
    lowering_.tasks.emit({{slots}, 1, work_, true, note()}, [&](const Sizes& counters) {
      const Size& slot = counters[0];
      if (!shares_slots) return emit_tile(slot, slot);
      for (const Output& output : outputs_) {
        if (!output.member->crosses) continue;
        Buffer own = output.partials.at({slot});
        const Value identity(ir::identity(*std::exchange(own.combine, std::nullopt), output.value.element()));
        fill(own, [&](ir::Builder&, const Sizes&) { return identity; });
      }
      const Size first = ir::floor_divide(slot * tiles_, slots);
      frame_.loop(ir::floor_divide((slot + 1) * tiles_, slots) - first, [&](const Size& step) {
        frame_.poll();
        emit_tile(frame_.counter(frame_.evaluate(first + step), tiles_), slot);
      });
    });
    for (const Output& output : outputs_) {
      if (output.member->crosses) combine(output, slots);
    }
  }

  void combine(const Output& output, const Size& slots) {
    const Value partials = ir::make_parameter({output.value.element(), output.partials.shape});
    frame_.buffers[partials] = output.partials;
    fill(output.whole, [&](ir::Builder& builder, Sizes index) {
      index.emplace(index.begin());
      return builder.reduce(output.member->reduction().reducer(), {slots}, [&](const Sizes& slot) {
        index[0] = slot[0];
        return builder.read(partials, index);
      });
    });
    if (output.value.is_scalar())
      frame_.rows[0].scalars[output.value] = frame_.read(output.whole, {}, frame_.rows[0]);
  }

  TensorLowering& lowering_;
  Frame& frame_;
  const Root& root_;
  std::vector<Output> outputs_;
  Size work_;
  bool has_partials_ = false;
  Size partial_bytes_;
  Tile tile_;
  std::vector<Step> steps_;
  Size tiles_;
};

}  // namespace

void lower_root(TensorLowering& lowering, const Root& root) {
  ++lowering.open_roots;
  RootLowering(lowering, root).emit();
  --lowering.open_roots;
}

}  // namespace tdl::schedule
