// `tdl compile`: from a source file's exports to a library, or to one of the stages on the way.
#pragma once
#include <cstdint>
#include <map>
#include <string>

#include "backend/library/library.h"
#include "backend/target/target.h"

namespace tdl::driver {

struct CompileOptions {
  Target target;
  std::map<std::string, std::int64_t> sizes;  // the size variables to fix
  std::string dependency_file;                // if not empty, where to list the files that were read
};

enum class Stage : std::uint8_t { ir, loops, llvm, assembly };

/// These throw an Error that names the valid choices.
Stage parse_stage(const std::string& name);
Target library_target(const std::string& text);

// A `source_path` of `-` is standard input.

std::string emit_stage(const std::string& source_path, const CompileOptions& options, Stage stage);

void build_library(const std::string& source_path, const CompileOptions& options,
                   const library::Destination& destination);

}  // namespace tdl::driver
