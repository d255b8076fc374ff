#pragma once
#include <TdlParser.h>

#include <functional>

#include "frontend/syntax/tokens.h"

namespace tdl::frontend::syntax {

using Grammar = tdl_grammar::TdlParser;

/// Visits the tree of each outermost statement, whose tokens have their positions in `tokens`. Throws the
/// first error of each statement together, the visitor's too. `is_outer` knows the names that are bound
/// elsewhere.
void for_each_statement(Tokens& tokens, const std::function<bool(std::string_view)>& is_outer,
                        const std::function<void(Grammar::StatementContext&)>& visit);

}  // namespace tdl::frontend::syntax
