// What tells `scalarise` that a tensor is a few scalars, and a loop a few steps on them.
#pragma once
#include "ir/operation.h"

namespace tdl::ir {

constexpr std::int64_t most_elements = 16;
/// Of a tensor that is put together from scalars anyway, where vectors would have to wait for their stores.
constexpr std::int64_t most_joined_elements = 64;

/// A row that fills vectors is better left to them.
bool is_small(const Sizes& shape);

bool is_small(const Value& value);

bool fits_registers(const Sizes& shape);

bool is_joined(const Value& value);

/// Whether it is a few cheap steps on scalars.
bool is_light(const Region& body);

/// Whether `region` uses the tensor, and only reads it at constant positions.
bool is_only_picked_from(const Region& region, const Value& tensor);

/// Whether a loop runs over the parts of small tensors, such as the links of an arm, and works on their
/// coordinates.
bool runs_over_parts(const Operation& loop);

std::vector<Sizes> positions_in(const Sizes& shape);

bool has_only_short_loops(const Operation& operation);

/// Such as `sum((x[i, d] - x[j, d]) ** 2 for d in 0..3)`, which is then the same as `sum((x[i] - x[j]) **
/// 2)`.
bool runs_over_coordinates(const Operation& reduction);

}  // namespace tdl::ir
