// What a name means: a local, then the file's own, the prelude's, an element type or, in the library, a
// built-in.
#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

bool is_bound(Context& context, std::string_view name);
/// Fails with a likely fix if `name` is unbound.
Value look_up(Context& context, std::string_view name);
/// A top-level constant is evaluated once, when it is first used.
Value value_of(Context& context, const Global& global);
Value prelude_function(Context& context, std::string_view name);

std::optional<ElementType> element_type_named(std::string_view name);
/// All that a user could name here.
std::vector<std::string> visible_names(Context& context);

/// A nested function or struct, with the values of the locals that it uses.
Definition capture(Context& context, const syntax::Node& definition);
/// A frame that sees what `definition` does.
Frame frame_of(const Definition& definition);

std::vector<Note> advice_for_unknown(Context& context, std::string_view name);

}  // namespace tdl::frontend
