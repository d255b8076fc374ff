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

  // While an entry waits for its results: the names that it bound, whose leaves are not yet constants, its
  // value, and the leaves of all those in the order of its function's results.
  std::vector<std::string> changed;
  Value shown;
  ir::Values results;

  /// Declares the bindings in the context's frame, but for those that its module defines again.
  void declare_in(Context& context) const;
};

}  // namespace tdl::frontend
