#pragma once
#include <map>

#include "frontend/elaborate/context.h"
#include "frontend/session.h"

namespace tdl::frontend {

struct Session::State {
  struct Kept {
    Value value;  // every leaf is a constant, in closures too
    bool is_variable = false;
  };

  std::shared_ptr<Modules> modules;
  std::map<std::string, Kept, std::less<>> bindings;

  // While an entry waits for its results, `bindings` has only what it bound, whose leaves are not yet
  // constants. These are its value, and the leaves of all those in the order of its function's results.
  Value shown;
  ir::Values results;

  /// Declares the bindings in the context's frame, but for those that its module defines again.
  void declare_in(Context& context) const;
  /// The same for one, if it is among them.
  void declare_in(Context& context, std::string_view name) const;
};

}  // namespace tdl::frontend
