#include "ir/transforms/ownership.h"

#include <algorithm>
#include <unordered_set>

#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::ir {
namespace {

using Storage = std::unordered_set<Value>;

bool shares_storage(Kind kind) {
  return kind == Kind::reshape || kind == Kind::barrier || kind == Kind::stop_gradient;
}

/// The storage that `op` reads while it overwrites what it consumes.
Storage storage_read_by(const Operation& op) {
  Storage read;
  for (const Value& operand : std::span(op.operands).subspan(consumed_operands(op).size())) {
    read.insert(storage_of(operand));
  }
  for (const Region& region : op.regions) {
    for (const Value& value : free_values(region)) read.insert(storage_of(value));
  }
  return read;
}

/// Places every operation as it is, since folding or merging would change who uses what.
class CopyInserter : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rebuild(const Region& region, Storage owned, bool gives_results) {
    std::unordered_map<Value, std::size_t> last_use;
    for (std::size_t position = 0; position < region.operations.size(); ++position) {
      for (const Value& value : region.operations[position]->free_values) {
        if (!value.is_scalar()) last_use[storage_of(value)] = position;
      }
    }
    for (const Value& result : region.results) last_use[storage_of(result)] = region.operations.size();

    for (std::size_t position = 0; position < region.operations.size(); ++position) {
      const Op& op = region.operations[position];
      Storage dying;
      for (const Value& value : op->free_values) {
        const Value storage = storage_of(value);
        if (owned.contains(storage) && last_use.at(storage) == position) dying.insert(storage);
      }
      place(op, std::move(dying));
      if (op->kind == Kind::data || shares_storage(op->kind)) continue;
      for (const Value& result : results_of(op)) {
        if (!result.is_scalar()) owned.insert(result);
      }
    }
    if (!gives_results) return (*this)(region.results);
    Values results;
    for (const Value& result : region.results) results.push_back(take(result, owned, result.op()->location));
    return results;
  }

 private:
  /// `value` itself if its storage is `available`, which it then no longer is, or else a copy.
  Value take(const Value& value, Storage& available, const Location& location) {
    Value current = (*this)(value);
    if (value.is_scalar() || available.erase(storage_of(value)) > 0) return current;
    const Op copy =
        finish({.kind = Kind::copy, .operands = {current}, .types = {current.type()}, .location = location});
    builder.append(copy);
    return Value(copy);
  }

  void place(const Op& op, Storage dying) {
    Operation placed{.kind = op->kind,
                     .operands = (*this)(op->operands),
                     .sizes = (*this)(op->sizes),
                     .attribute = op->attribute,
                     .location = op->location,
                     .names = op->names};
    for (const Type& type : op->types) placed.types.push_back((*this)(type));

    if (const auto consumed = consumed_operands(*op); !consumed.empty()) {
      const Storage read = storage_read_by(*op);
      Storage available = dying;
      std::erase_if(available, [&](const Value& storage) { return read.contains(storage); });
      for (std::size_t k = 0; k < consumed.size(); ++k) {
        placed.operands[k] = take(consumed[k], available, op->location);
      }
    }

    const bool is_branch = op->kind == Kind::if_else;
    if (!is_branch && (op->kind != Kind::accumulate || !indices_of(op->body()).empty())) dying.clear();
    for (const Region& region : op->regions) {
      const bool carries = is_loop(*op) && &region == &op->body();
      Storage owned = dying;
      for (const Value& parameter : region.parameters) {
        if (carries && !parameter.is_scalar()) owned.insert(parameter);
      }
      builder.open(renew(region.parameters));
      placed.regions.push_back(builder.close(rebuild(region, std::move(owned), carries || is_branch)));
    }

    const Op finished = finish(std::move(placed));
    builder.append(finished);
    bind(results_of(op), results_of(finished));
  }
};

}  // namespace

Value storage_of(Value tensor) {
  while (!tensor.is_scalar() && shares_storage(tensor.op()->kind)) tensor = Value(tensor.op()->operands[0]);
  return tensor;
}

Function insert_copies(const Function& function) {
  Builder builder;
  builder.open(function.body.parameters);
  return function.with_body(builder.close(CopyInserter(builder).rebuild(function.body, {}, false)));
}

}  // namespace tdl::ir
