#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// An annotation after evaluation. A variable of the signature is a placeholder, an IR size variable, until
/// a Matcher solves for it.
struct Type {
  enum class Kind : std::uint8_t { any, tensor, aggregate };
  /// An unbound `*S`, which stands before `shape[position]`.
  struct Spread {
    std::size_t position = 0;
    std::string_view name;
  };

  Kind kind = Kind::any;
  Element element;  // an untyped one takes any type
  ir::Value element_variable;
  ir::Sizes shape;  // of a tensor or an array
  std::vector<Spread> spreads;
  Aggregate layout;  // with no children
  std::vector<Type> children;
  std::string spelling;  // of an aggregate, without its shape
  bool is_bare = false;  // a struct whose parameters are left out

  /// Whether its values differ in more than the sizes that it names.
  bool is_generic() const;
};

std::string to_string(const Type& type);
Type type_of(const Value& value);
/// A value of a type that is not generic, whose leaves `leaf` makes. Complex tensors come interleaved.
Value instantiate(const Type& type, const std::function<ir::Value(const ir::Type&)>& leaf);

}  // namespace tdl::frontend
