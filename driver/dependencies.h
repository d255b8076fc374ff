#pragma once
#include <string>
#include <vector>

namespace tdl::driver {

/// One rule in Make's syntax, which says that `product` is built from `inputs`, by their absolute paths.
std::string dependency_rule(const std::string& product, const std::vector<std::string>& inputs);

}  // namespace tdl::driver
