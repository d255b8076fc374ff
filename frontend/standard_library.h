#pragma once
#include <span>
#include <string_view>

namespace tdl::frontend {

struct LibrarySource {
  std::string_view name;
  std::string_view text;
};

/// The files of stdlib/, which the build embeds.
std::span<const LibrarySource> standard_library();

}  // namespace tdl::frontend
