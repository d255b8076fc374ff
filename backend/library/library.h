// Wraps compiled kernels as a C library with a header.
#pragma once
#include <string>

#include "backend/library/exports.h"
#include "backend/library/interface.h"
#include "runtime/file_system.h"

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

/// Throws an Error if the header would replace a file of the user's own.
void check_header_is_ours(const Destination& destination);

struct Files {
  runtime::MappedFile library;
  std::string header;
};

/// Links the library by running `cc`, in a folder of its own.
Files build(const Interface& interface, const Exports& exports, const Destination& destination);

}  // namespace tdl::library
