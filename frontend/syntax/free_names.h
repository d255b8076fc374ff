#pragma once
#include <functional>
#include <string_view>
#include <vector>

#include "frontend/syntax/tree.h"

namespace tdl::frontend::syntax {

/// How some code uses a name that it does not bind. The name points into the syntax tree.
struct Use {
  std::string_view name;
  bool is_read = false;
  bool is_added_to = false;  // by `+=` or `-=`
  bool is_replaced = false;  // by any other assignment
  bool is_spread = false;    // as `*S` in a type
};

/// In order of first appearance.
std::vector<Use> free_names(const Node& node);
/// What the parameters' annotations use. The unbound capitalised names among them are the signature's
/// variables.
std::vector<Use> signature_names(const std::vector<Parameter>& parameters);
/// What a loop's trips use: everything but the source of the first binder.
std::vector<Use> free_names(const std::vector<Binder>& binders, std::size_t first, const Node& body);

/// The names that a `let` or `var` inside a loop binds, that nothing uses, and that hide a value from outside
/// the loop. `is_outer` knows the values that `statements` do not bind.
std::vector<const Pattern*> unused_hiding_names(const Nodes& statements,
                                                const std::function<bool(std::string_view)>& is_outer);

/// The names in a pattern, but for `_`.
std::vector<const Pattern*> names_in(const Pattern& pattern);
/// The names that a statement binds for those after it.
std::vector<std::string> bound_names(const Syntax& statement);

}  // namespace tdl::frontend::syntax
