// Wraps compiled kernels as a C library with a header.
#pragma once
#include <string>

#include "backend/library/exports.h"
#include "backend/library/interface.h"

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

/// `variant` tells apart the kernels of one function.
std::string kernel_symbol(const std::string& prefix, const std::string& variant,
                          const std::string& function_name);

/// Links the library by running `cc`, and writes its header. Old files are replaced only on success.
void build(const Interface& interface, const Exports& exports, const Destination& destination);

}  // namespace tdl::library
