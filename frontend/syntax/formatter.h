#pragma once
#include <memory>
#include <string>

#include "base/diagnostic.h"

namespace tdl::frontend::syntax {

/// The file in the one style. Its tokens, comments and line breaks stay; the spaces, indents and blank lines
/// follow from those. Throws its syntax errors.
std::string formatted(const std::shared_ptr<const SourceFile>& file);

}  // namespace tdl::frontend::syntax
