#include "backend/cuda/kernels/tile_stage.h"

#include <algorithm>

#include "backend/lower/scalar_code.h"

namespace tdl::cuda {
namespace {

using ir::Primitive;

ir::Region with_guards(const Contraction::Factor& factor) {
  ir::Region body = factor.body;
  for (const Size& guard : factor.guards) body.results.push_back(guard.value());
  return body;
}

}  // namespace

Space regular_space(Device& device, const Values& indices, const Accesses& accesses, int lanes) {
  const Space wide(device, indices, &accesses, accesses.lanes_along(indices.back()) == lanes ? lanes : 1);
  return wide.pads_lines() ? Space(device, indices, &accesses) : wide;
}

void bind_in_tile(const Space& space, Frame& frame, const Size& position, std::int64_t tile) {
  const Size limit = ceil_divide(space.count(), tile / space.lanes()) * (tile / space.lanes());
  space.bind(frame.counter(frame.evaluate(position), limit), limit);
}

Stage::Stage(Device& device, const Contraction& contraction, std::size_t side, const Tiling& tiling,
             int lanes)
    : device_(device),
      frame_(device.frame),
      factor_(contraction.factors[side]),
      tiling_(tiling),
      width_(tiling.block[side]),
      // The padding spreads the rows over the banks.
      pitch_(width_ + (tiling.uses_mma ? 8 : lanes)),
      guarded_(with_guards(factor_)),
      accesses_(frame_, guarded_, {}),
      own_(space_of(factor_.indices, !factor_.runs_along_depth, lanes)),
      depth_(space_of(contraction.depth, factor_.runs_along_depth, lanes)) {}

void Stage::start(const Size& number) {
  const ElementType element = factor_.body.results[0].element();
  shared_ =
      Buffer::dense(device_.shared_buffer(element, 2 * tiling_.depth * pitch_), {2, tiling_.depth, pitch_});
  const std::int64_t threads = tiling_.threads();
  const std::int64_t line = (factor_.runs_along_depth ? tiling_.depth : width_) / running().lanes();
  const std::int64_t lines = factor_.runs_along_depth ? width_ : tiling_.depth;
  const std::int64_t at_once = std::max<std::int64_t>(threads / line, 1);
  const auto [first_line, in_line] = device_.divide(device_.thread(), line, at_once);
  for (std::int64_t k = 0; k < lines / at_once; ++k) {
    Piece piece{.own = in_line, .depth = first_line + k * at_once};
    if (factor_.runs_along_depth) std::swap(piece.own, piece.depth);
    piece.fixed = {{.outer = frame_.rows.data()}};
    within(piece.fixed,
           [&] { bind_in_tile(own_, frame_, number * (width_ / own_.lanes()) + piece.own, width_); });
    pieces_.push_back(std::move(piece));
  }
}

void Stage::load(const Size& step) {
  for (Piece& piece : pieces_) {
    piece.present = {{.outer = piece.fixed.data(), .mask = piece.fixed[0].mask}};
    within(piece.present, [&] {
      bind_in_tile(depth_, frame_, step * (tiling_.depth / depth_.lanes()) + piece.depth, tiling_.depth);
      schedule::Row& row = frame_.rows[0];
      for (const Size& guard : factor_.guards)
        row.mask = frame_.code.both(row.mask, frame_.is_non_negative(frame_.resolve(guard), row));
      schedule::lower_scalar_code(frame_, std::span(factor_.body.operations).first(early_operations()));
    });
  }
}

void Stage::store(const Size& copy) {
  loops::Builder& code = frame_.code;
  for (Piece& piece : pieces_) {
    within(piece.present, [&] {
      schedule::lower_scalar_code(frame_, std::span(factor_.body.operations).subspan(early_operations()));
      Id value = code.widen(frame_.scalar(factor_.body.results[0]), frame_.lanes);
      const Id zero = code.constant(Scalar::from_integer(code.type(value).element, 0));
      if (const Id mask = frame_.rows[0].mask; mask != no_id)
        value = code.apply(Primitive::select, {mask, value, zero});
      if (tiling_.uses_mma) value = device_.intrinsic(Intrinsic::round_tf32, {value}, code.type(value));
      if (depth_.lanes() == 1)
        return code.store(address(copy, row_of(piece.depth), piece.own * own_.lanes()), value);
      for (std::int64_t lane = 0; lane < depth_.lanes(); ++lane)
        code.store(address(copy, row_of(piece.depth * depth_.lanes() + lane), piece.own),
                   code.extract(value, code.integer(lane)));
    });
  }
}

Id Stage::address(const Size& copy, const Size& row, const Size& column) {
  const Size position = shared_.at({copy, row, column}).offset;
  loops::Builder& code = frame_.code;
  return code.offset(code.offset(shared_.pointer, frame_.evaluate(position - position.offset())),
                     code.integer(position.offset()));
}

/// A guard that differs between lanes marks a window, whose vectors would be misaligned.
Space Stage::space_of(const Values& indices, bool is_running, int lanes) {
  const bool is_guarded = std::ranges::any_of(
      factor_.guards, [&](const Size& guard) { return guard.depends_on(indices.back()); });
  return regular_space(device_, indices, accesses_, is_running && !is_guarded ? lanes : 1);
}

std::size_t Stage::early_operations() const {
  const std::vector<Op>& operations = factor_.body.operations;
  const auto last = std::find_if(operations.rbegin(), operations.rend(),
                                 [](const Op& op) { return op->kind != ir::Kind::primitive; });
  return static_cast<std::size_t>(operations.rend() - last);
}

/// Terms may lie in any order. With the padding that mma needs, this one keeps a vector's stores in
/// separate banks.
Size Stage::row_of(const Size& term) const {
  return tiling_.uses_mma ? ir::modulo(term, 4) * (tiling_.depth / 4) + ir::floor_divide(term, 4) : term;
}

}  // namespace tdl::cuda
