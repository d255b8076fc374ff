// `tdl targets`.
#pragma once
#include <string>

namespace tdl::driver {

/// The kinds, options and tags, then what this machine has.
std::string describe_targets();

/// Throws an Error unless `text` is a target that some machine could run.
std::string canonical_target(const std::string& text);

}  // namespace tdl::driver
