#pragma once
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/operation.h"

namespace tdl::cuda {

/// Where an operation that the host reaches is carried out. Every tensor is on the device.
enum class Place : std::uint8_t {
  host,      // arithmetic on the host's scalars, or a view
  deferred,  // a little arithmetic on the device's scalars, done again by each kernel that needs it
  thread,    // in a kernel of one thread, with its neighbours
  grid,      // a nest whose trips are shared among threads
  driven,    // the host runs its regions, or copies for it
};

/// The place that the operation has if it touches anything on the device.
Place place_by_structure(const ir::Operation& operation);

/// Whether it holds no sequential loop and no check, so that it can run under a mask and in any order.
bool is_straight(const ir::Operation& operation);

/// Decides the place of each operation, and which scalars the host has to wait for.
class Placement {
 public:
  explicit Placement(const ir::Region& body) { place(body); }

  Place of(const ir::Op& op) const { return places_.at(op.get()); }
  /// Whether the host does without it. Unless it is deferred, it then lies in a cell of device memory.
  bool is_on_device(const ir::Value& scalar) const { return on_device_.contains(scalar); }
  /// Whether the host copies it from its cell as soon as it is made.
  bool is_fetched(const ir::Value& scalar) const { return fetched_.contains(scalar); }
  std::int64_t cell_of(const ir::Value& scalar) const { return cells_.at(scalar); }
  std::int64_t cell_count() const { return std::ssize(cells_); }

 private:
  void place(const ir::Region& region);
  Place choose(const ir::Operation& operation);
  void drive(const ir::Operation& operation);
  void fetch(const ir::Value& value);
  void fetch(const ir::Sizes& sizes);

  std::unordered_map<const ir::Operation*, Place> places_;
  std::unordered_map<ir::Value, std::size_t> on_device_;  // with the operations that deferring it repeats
  std::unordered_set<ir::Value> fetched_;
  std::unordered_map<ir::Value, std::int64_t> cells_;
};

}  // namespace tdl::cuda
