#pragma once
#include <string>
#include <vector>

#include "frontend/syntax/tokens.h"

namespace tdl::frontend::syntax {

/// A syntax error at the token at `position`, in plain words. `expected` holds the grammar's spellings of the
/// tokens that could have stood there.
Diagnostic explain(const Tokens& tokens, std::size_t position, const std::vector<std::string>& expected);

}  // namespace tdl::frontend::syntax
