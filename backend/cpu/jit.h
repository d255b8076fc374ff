#pragma once
#include <memory>
#include <string>

namespace tdl::cpu {

/// Links an object file into this process and returns the address of `symbol`, which keeps the code loaded.
std::shared_ptr<void> load_object(const std::string& object, const std::string& symbol);

}  // namespace tdl::cpu
