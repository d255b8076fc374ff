// The parts of the runtime that go into emitted libraries. They live in the executable, so that it needs no
// installation.
#pragma once
#include <span>
#include <string_view>

namespace tdl::library::embedded {

struct File {
  std::string_view path;  // from the repository's root, as the sources include each other
  std::string_view text;
};

/// The C sources and headers of runtime/.
std::span<const File> sources();

std::string_view effects_object();

/// The linker flags for what `effects_object` needs, separated by spaces.
std::string_view effect_libraries();

}  // namespace tdl::library::embedded
