#pragma once
#include <string>
#include <vector>

#include "base/structure.h"
#include "ir/operation.h"

namespace tdl::ir {

struct Parameter {
  std::string name;
  Structure structure;
};

/// A whole program, with every call inlined.
struct Function {
  std::string name;
  /// Takes the size variables, in order of first appearance, then the leaves of each parameter. Yields the
  /// leaves of the result.
  Region body;
  std::vector<Parameter> parameters;
  Structure result;
  std::string documentation;
  Location location;

  Function with_body(Region new_body) const {
    return {name, std::move(new_body), parameters, result, documentation, location};
  }
};

}  // namespace tdl::ir
