#pragma once
#include "frontend/syntax/tree.h"

namespace tdl::frontend::syntax {

/// The statements in a range of a file. Throws the first syntax error of each one together.
Nodes parse(const Location& range);
Nodes parse(const std::shared_ptr<const SourceFile>& file);

/// Whether the text stops inside brackets or after an operator.
bool is_incomplete(const std::shared_ptr<const SourceFile>& file);

}  // namespace tdl::frontend::syntax
