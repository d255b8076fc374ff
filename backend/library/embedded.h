// The parts of the runtime that go into emitted libraries. They live in the executable, so that it needs no
// installation.
#pragma once
#include <string_view>

namespace tdl::library::embedded {

std::string_view kernel_header();
std::string_view kernel_source();
std::string_view parallel_source();
std::string_view entry_header();
std::string_view effects_header();
std::string_view effects_object();

/// The linker flags for what `effects_object` needs, separated by spaces.
std::string_view effect_libraries();

}  // namespace tdl::library::embedded
