// What an expression evaluates to. Elaboration runs the compile-time part of a program on these values, and
// emits IR for the rest: only a Numeric holds anything that is computed at run time.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/syntax/tree.h"
#include "ir/operation.h"

namespace tdl::frontend {

struct Module;
struct Value;
struct Aggregate;
struct Captures;
struct BuiltinFunction;
using Values = std::vector<Value>;

enum class Typing : std::uint8_t {
  typed,
  stored,     // typed, but read from a file, so it converts to a declared type
  untyped,    // held as i64, f64 or bool
  adaptable,  // untyped whole numbers, such as `zeros`: held as f64, but may become any type
};

/// An element type. That of an untyped value is untyped too.
struct Element {
  ElementType type = ElementType::f32;
  Typing typing = Typing::typed;
  bool is_complex = false;  // with parts of that type; see complex.h

  bool is_typed() const { return typing == Typing::typed || typing == Typing::stored; }
  bool operator==(const Element&) const = default;
};

/// A scalar or tensor.
struct Numeric {
  ir::Value value;
  Typing typing = Typing::typed;
  /// Shared by what is computed from one untyped `var`: the first type that any of it met, and so the one
  /// that it ends as.
  std::shared_ptr<std::optional<ElementType>> met;

  Element element() const { return {value.element(), typing == Typing::stored ? Typing::typed : typing}; }
  const ir::Sizes& shape() const { return value.type().shape; }
  bool is_typed() const { return element().is_typed(); }
  bool is_compile_time() const { return !is_typed() && value.constant(); }
  /// Other elements of the same type.
  Numeric with(ir::Value other) const {
    return {std::move(other), typing == Typing::stored ? Typing::typed : typing, met};
  }
};

struct None {};

struct Text {
  std::string text;
};

/// A function or struct, with the names that it sees.
struct Definition {
  const syntax::Syntax* node = nullptr;
  const Module* module = nullptr;
  std::shared_ptr<const Captures> captures;  // null at the top of a file

  const syntax::Function* function() const { return node->as<syntax::Function>(); }
  const syntax::Struct* structure() const { return node->as<syntax::Struct>(); }
  bool operator==(const Definition&) const = default;
};

/// A built-in function, with its first arguments.
struct Builtin {
  const BuiltinFunction* function = nullptr;
  std::shared_ptr<const Values> bound;

  bool operator==(const Builtin&) const = default;
};

/// An error only when it is used. With no reason, it stands for a value whose error was already reported.
struct Unusable {
  std::string reason;
};

struct Value {
  using Form = std::variant<None, Numeric, std::shared_ptr<const Aggregate>, Text, Element, Definition,
                            Builtin, const Module*, Unusable>;
  Form form;

  Value() = default;
  template <typename Alternative>
    requires std::is_constructible_v<Form, Alternative>
  Value(Alternative alternative) : form(std::move(alternative)) {}
  /// Throws if the value is past the limits on nesting or leaves.
  Value(Aggregate aggregate);

  template <typename Alternative>
  const Alternative* as() const {
    return std::get_if<Alternative>(&form);
  }
  const Numeric* numeric() const { return as<Numeric>(); }
  const Aggregate* aggregate() const;
  /// A tuple that is not an array of tuples.
  const Values* tuple() const;
  bool is_unit() const;
  bool is_function() const;
};

/// A tuple, struct or record, or an array of them.
struct Aggregate {
  Values children;
  bool is_tuple = true;
  std::string name;  // empty for a record
  std::vector<std::string> fields;
  std::optional<Definition> definition;
  /// The leading axes that every leaf has for this array and for those that enclose it.
  std::size_t array_rank = 0;
  bool is_stored = false;  // read from a file

  // Derived when it becomes a Value.
  std::size_t depth = 0;
  std::size_t weight = 0;

  std::optional<std::size_t> find(std::string_view field) const;
  /// `.weight` or `[0]`.
  std::string selector(std::size_t position) const;
  Aggregate with_children(Values others) const;
};

struct Capture {
  std::string_view name;
  Value value;
  bool was_variable = false;
};

struct Captures {
  std::vector<Capture> list;
  std::size_t depth = 0;  // the regions that were open where they were taken
};

Value make_tuple(Values items);
Numeric untyped(Scalar constant);
Numeric untyped(const ir::Size& size);
/// A compile-time bool.
Value truth(bool holds);
Value tuple_of_sizes(const ir::Sizes& sizes);

bool is_scalar(const Value& value);
std::optional<std::int64_t> constant_integer(const Value& value);

/// A value's leaves are its Numerics, in order.
std::vector<Numeric> leaves_of(const Value& value);
ir::Values ir_leaves(const Value& value);
ir::Values joined(ir::Values first, const ir::Values& second);
Value map_leaves(const Value& value, const std::function<Value(const Numeric&)>& transform);
/// `value` with other contents in its leaves, and `extra_axes` more array axes.
Value with_leaves(const Value& value, const ir::Values& leaves, std::ptrdiff_t extra_axes = 0);
/// The axes of an array of tuples or structs.
ir::Sizes array_shape(const Aggregate& array);
/// Whether two values that are neither tensors nor aggregates are the same.
bool same_constant(const Value& left, const Value& right);

}  // namespace tdl::frontend
