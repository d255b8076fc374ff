#include <algorithm>

#include "backend/plan/roots.h"
#include "ir/rewriter.h"
#include "ir/transforms/ownership.h"

namespace tdl::schedule {
namespace {

using namespace ir;

class Restrictor : public Rewriter {
 public:
  Restrictor(Builder& target, const Root& root, const Tile& tile)
      : Rewriter(target), root_(root), tile_(tile) {}

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::read) {
      const auto source = std::ranges::find(root_.members, op->operands[0].op(), &Root::Member::op);
      if (source == root_.members.end()) return clone(op);
      Sizes index = (*this)(op->sizes);
      const auto position = index.begin() + static_cast<std::ptrdiff_t>(source->axis());
      *position = *position - floor_divide(tile_.start, source->granule);
      if (!tile_.length) index.erase(position);
      return {builder.read((*this)(op->operands[0]), std::move(index))};
    }
    if (op->regions.empty() ||
        std::ranges::none_of(op->body().parameters, [&](const Value& v) { return is_root_index(v); })) {
      return clone(op);
    }
    Values indices;
    Values arguments;
    for (const Value& index : op->body().parameters) {
      if (!is_root_index(index)) {
        arguments.push_back(indices.emplace_back(renew({index})[0]));
        continue;
      }
      const std::int64_t granule = std::ranges::find(root_.members, index, &Root::Member::index)->granule;
      const Size start = floor_divide(tile_.start, granule);
      if (tile_.length)
        indices.push_back(make_index(floor_divide(*tile_.length + granule - 1, granule), index.name()));
      arguments.push_back((tile_.length ? start + Size(indices.back()) : start).value());
    }
    builder.open(indices);
    Operation restricted{.kind = op->kind, .attribute = op->attribute};
    restricted.regions.push_back(builder.close(inline_region(op->body(), arguments)));
    return builder.emit(std::move(restricted));
  }

 private:
  bool is_root_index(const Value& value) const {
    return std::ranges::find(root_.members, value, &Root::Member::index) != root_.members.end();
  }

  const Root& root_;
  const Tile& tile_;
};

}  // namespace

Tile make_tile(const Root& root, const Values& outputs) {
  Tile tile{.number = make_index(root.tile_count(), "t")};
  tile.start = Size(tile.number) * root.length();
  if (root.tile > 1) tile.length = minimum(root.extent - tile.start, root.length());

  // As parameters the inputs are opaque, so no read is folded through them to a tensor that is gone.
  Builder builder;
  Restrictor restrictor(builder, root, tile);
  Values parameters;
  for (const Root::Member& member : root.members) {
    for (const Value& value : member.op->free_values) {
      const bool is_inside = std::ranges::count(root.members, value.op(), &Root::Member::op) > 0;
      if (value.is_scalar() || is_inside || std::ranges::count(tile.inputs, value) > 0) continue;
      tile.inputs.push_back(value);
      restrictor.bind(value, parameters.emplace_back(make_parameter(value.type(), value.name())));
    }
  }
  builder.open(parameters);
  for (const Root::Member& member : root.members) restrictor.visit(member.op);
  tile.body = builder.close(restrictor(outputs));
  // Rebuilding may have merged a tensor that is overwritten with one that is not.
  bool overwrites = false;
  walk(tile.body, [&](const Op& op) { overwrites = overwrites || !consumed_operands(*op).empty(); });
  if (overwrites) tile.body = insert_copies({.body = tile.body}).body;
  return tile;
}

}  // namespace tdl::schedule
