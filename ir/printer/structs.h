#pragma once
#include <map>
#include <span>

#include "ir/function.h"
#include "ir/printer/layout.h"
#include "ir/printer/names.h"

namespace tdl::ir::printer {

/// A tensor type whose sizes are already text.
struct Leaf {
  ElementType element;
  Texts shape;
};

/// Declarations for a function's structs. The IR keeps only their names and fields, so each is given a size
/// parameter for every size that varies.
class Structs {
 public:
  Structs(const Function& function, Names& names);

  Texts declarations() const;
  /// The annotation for a value with these leaves, or nothing if it holds a compile-time value.
  Text annotation(const Structure& structure, std::span<const Leaf> leaves) const;
  const std::string& name(const Structure& record, std::span<const Leaf> leaves) const;

 private:
  struct Struct {
    std::string name;
    Structure structure;
    bool is_annotated = false;
    std::vector<Type> leaves;
    /// For each size of each leaf, what it is in each use of the struct.
    std::vector<Sizes> sizes;
  };

  void collect(const Structure& structure, std::vector<Type> leaves, bool is_parameter, Names& names);
  const Struct& find(const Structure& record, std::span<const Leaf> leaves) const;
  Text declaration(const Struct& declared) const;

  std::map<std::string, Struct> structs_;
};

/// The part of `leaves` that belongs to each child of `structure`.
template <typename Element>
std::vector<std::span<const Element>> split_leaves(const Structure& structure,
                                                   std::span<const Element> leaves) {
  std::vector<std::span<const Element>> parts;
  for (const Structure& child : structure.children) {
    parts.push_back(leaves.first(child.leaf_count()));
    leaves = leaves.subspan(parts.back().size());
  }
  return parts;
}

/// A field's name as printed code spells it.
std::string field_name(const Structure& record, std::size_t field);

}  // namespace tdl::ir::printer
