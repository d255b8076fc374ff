// Wraps compiled kernels as a C library with a header.
#pragma once
#include <string>
#include <vector>

#include "backend/loops/kernel.h"
#include "ir/function.h"

namespace tdl::library {

struct Destination {
  std::string path;
  std::string header_path;
  std::string prefix;  // of every C name
  bool is_static = false;
};

/// Throws an Error unless `path` is like `libNAME.so` or `libNAME.a`.
Destination destination(const std::string& path);
/// `libNAME.so` in the working directory, for `NAME.tdl`.
std::string default_path(const std::string& source_path);

/// Each kernel was lowered from the function beside it.
struct Exports {
  std::vector<ir::Function> functions;
  std::vector<loops::Kernel> kernels;
};

std::string kernel_symbol(const std::string& prefix, const std::string& function_name);

/// Links `object`, which holds the kernels, by running `cc`. Old files are replaced only on success.
void build(const Exports& exports, const std::string& object, const Destination& destination);

}  // namespace tdl::library
