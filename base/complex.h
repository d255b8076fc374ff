// Outside the front end, a complex tensor is a float tensor with a last axis of 2, the real and imaginary
// parts. Only its place in a Structure says that it is complex.
#pragma once
#include <algorithm>

#include "base/structure.h"

namespace tdl {

inline Structure complex_leaf() { return {Structure::Kind::leaf, "complex"}; }

inline bool is_complex(const Structure& structure) {
  return structure.kind == Structure::Kind::leaf && !structure.name.empty();
}

/// Whether each leaf is complex.
inline std::vector<bool> complex_leaves(const Structure& structure) {
  std::vector<bool> flags(structure.kind == Structure::Kind::leaf ? 1 : 0, is_complex(structure));
  for (const Structure& child : structure.children)
    std::ranges::copy(complex_leaves(child), std::back_inserter(flags));
  return flags;
}

/// The type whose parts are `part`, as TDL spells it.
inline std::string_view complex_name_of(ElementType part) {
  return part == ElementType::f64 ? "c128" : "c64";
}

}  // namespace tdl
