#pragma once
#include <functional>
#include <vector>

#include "backend/target/target.h"
#include "base/host.h"
#include "driver/pipeline.h"

namespace tdl::driver {

/// Takes a value for each parameter of a function's body, which it never overwrites, and gives the result.
using Runnable = std::function<Tree(const std::vector<Tensor>& arguments, const Host& host)>;

/// Parses a target, and throws an Error unless its code can run in this process.
Target runnable_target(const std::string& text);

/// The target with the code for this machine's GPU chosen, or the CPU if it has none and the target allows
/// that.
Target choose_device(Target target);

/// Compiles an elaborated function to run in this process.
Runnable make_runnable(const ir::Function& function, const Target& target, const Observer& observe = {});

}  // namespace tdl::driver
