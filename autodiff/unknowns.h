#pragma once
#include <algorithm>
#include <unordered_set>

#include "ir/operation.h"

namespace tdl::autodiff {

/// The values of a region that cannot be computed without its parameters: floats, and also the conditions,
/// indices and sizes that come from them.
class Unknowns {
 public:
  explicit Unknowns(const ir::Region& region);

  bool include(const ir::Value& value) const;
  bool include(const ir::Size& size) const { return include(size.value()); }
  template <typename Item>
  bool include(const std::vector<Item>& items) const {
    return std::ranges::any_of(items, [&](const Item& item) { return include(item); });
  }

  /// Whether unknowns decide so much of what the operation does, such as its trips or shapes, that it cannot
  /// be followed inside. Then all that it gives or adds to is unknown.
  bool hide(const ir::Operation& operation) const;

 private:
  void add(const ir::Value& value);
  void add_all_outputs(const ir::Op& op);
  void flow(std::span<const ir::Value> from, std::span<const ir::Value> to);
  void follow(const ir::Region& region);
  void follow(const ir::Op& op);

  std::unordered_set<ir::Value> values_;
};

}  // namespace tdl::autodiff
