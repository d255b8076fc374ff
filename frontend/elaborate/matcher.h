#pragma once
#include <map>

#include "frontend/elaborate/type.h"

namespace tdl::frontend {

/// Checks values against annotations, and solves for the variables in those. For a call:
/// `declare_variables`, then `resolve` and `match` each parameter, `solve`, and `convert` each parameter.
class Matcher {
 public:
  enum class Sizes : std::uint8_t { proved, checked_when_run };

  /// `owner` is the function or struct that asks for the types, or empty.
  Matcher(Context& context, std::string_view owner, Sizes sizes = Sizes::proved)
      : context_(context), owner_(owner), sizes_(sizes) {}

  // annotations.cpp
  /// Binds the unbound capitalised names in the annotations to placeholders, in the current frame.
  /// They are new, unless they are to be the size variables of a function that is only checked.
  void declare_variables(const std::vector<syntax::Parameter>& parameters, Summaries* shared = nullptr);
  Type resolve(const syntax::Annotation& annotation);
  /// A struct's type. With no arguments, its parameters are new placeholders.
  Type resolve(const Definition& structure, Values arguments);
  /// The placeholders, in order of first appearance.
  const ir::Values& variables() const { return variables_; }

  // matcher.cpp
  /// Checks all but sizes and element-type variables. Returns the value in the type's own structure.
  /// An empty `name` means a function's result.
  Value match(const Type& type, const Value& value, const std::string& name);
  /// Says that `value`, which types mention, is `size`.
  void assume(const ir::Value& value, const ir::Size& size) { solved_.emplace(value, size); }
  /// Infers the variables, checks the sizes and, in the current frame, binds the variables' names.
  void solve(bool must_infer_all);
  ir::Size substitute(const ir::Size& size) const;
  /// Gives a matched value's untyped leaves their types.
  Value convert(const Type& type, const Value& value);

  /// `match`, `solve` and `convert`.
  Value conform(const Type& type, const Value& value, const std::string& name);

 private:
  /// A part of a matched value, for errors.
  struct Subject {
    std::string name, path;
    const Type* type = nullptr;
    Value value;
    ir::Sizes outer;  // the axes of enclosing arrays
  };
  struct Constraint {
    ir::Size expected, actual;
    std::size_t subject = 0;
  };
  struct ElementUse {
    ir::Value variable;
    std::size_t subject = 0;
  };

  ir::Value make_placeholder(std::string_view name);
  bool is_placeholder(const ir::Value& value) const;
  ir::Size resolve_size(const syntax::Node& node);
  void resolve_shape(const syntax::Nodes& sizes, Type& type);
  Type resolve_head(const syntax::Annotation& annotation);

  Value match_part(Subject subject, bool is_from_file);
  ir::Sizes expand(std::size_t subject, const ir::Sizes& actual);
  void constrain(std::size_t subject, const ir::Sizes& expected, const ir::Sizes& actual);
  ir::Values unknowns(const ir::Size& size) const;
  bool infer(const Constraint& constraint, bool only_if_alone);
  void verify(const Constraint& constraint, bool must_infer_all);
  void solve_elements();
  static std::string title(const Subject& subject);
  std::string mismatch(const Subject& subject) const;
  Value convert_part(const Type& type, const Value& value, ir::Sizes outer);

  Context& context_;
  std::string_view owner_;
  Sizes sizes_;

  ir::Values variables_;
  std::vector<std::size_t> variable_positions_;  // in the frame, of the first variables
  std::map<std::string_view, std::optional<ir::Sizes>> spreads_;
  std::vector<const syntax::Syntax*> open_structs_;
  std::size_t resolved_count_ = 0;

  std::vector<Subject> subjects_;
  std::vector<Constraint> constraints_;
  std::vector<ElementUse> element_uses_;
  std::map<ir::Value, ir::Size> solved_;
  std::map<ir::Value, std::size_t> solved_by_;
  std::map<ir::Value, Element> elements_;
};

}  // namespace tdl::frontend
