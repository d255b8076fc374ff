#pragma once
#include <functional>

#include "frontend/syntax/tree.h"

namespace tdl::frontend::syntax {

/// The statements in a range of a file. Throws the first syntax error of each one together.
/// `is_outer` knows the names that are bound outside it.
Nodes parse(const Location& range, const std::function<bool(std::string_view)>& is_outer = {});
Nodes parse(const std::shared_ptr<const SourceFile>& file,
            const std::function<bool(std::string_view)>& is_outer = {});

/// Whether the text stops inside brackets or after an operator.
bool is_incomplete(const std::shared_ptr<const SourceFile>& file);

}  // namespace tdl::frontend::syntax
