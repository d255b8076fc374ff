// The kernels that share a nest's trips among threads.
#pragma once
#include <unordered_map>

#include "backend/cuda/device.h"
#include "backend/cuda/plan/cluster.h"

namespace tdl::cuda {

/// Where results go. One that is missing is needed only inside its kernel.
using Destinations = std::unordered_map<Value, Buffer>;

/// Launches one kernel, and a second for each reduction that it leaves in parts.
void lower_cluster(Device& device, const Cluster& cluster, const Destinations& destinations);

/// Gives each trip of a map or accumulation to a thread, which runs `lower_trip` with the indices bound.
/// Additions that may meet are atomic.
void lower_trips(Device& device, const Op& nest, const std::function<void()>& lower_trip);

}  // namespace tdl::cuda
