#pragma once
#include <functional>

#include "frontend/syntax/tokens.h"

namespace tdl::frontend::syntax {

/// Makes keywords of the `break`, `continue` and `return` that start statements. Each stays a name throughout
/// a definition that binds it, and everywhere if it is bound at the top of the file or `is_outer` knows it.
void mark_jump_words(std::vector<Token>& tokens, const std::function<bool(std::string_view)>& is_outer);

}  // namespace tdl::frontend::syntax
