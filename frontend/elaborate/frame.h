#pragma once
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/elaborate/value.h"

namespace tdl::frontend {

struct Variable {
  enum class Kind : std::uint8_t { constant, variable, parameter, index, captured_variable };
  std::string_view name;
  Value value;
  Kind kind = Kind::constant;
  const Location* definition = nullptr;
  /// Inside an accumulation, the value's leaves are accumulators.
  bool is_accumulator = false;
  std::optional<std::size_t> shadowed;
};

/// Where a jump can go from some code.
struct Reach {
  bool has_loop = false;
  bool has_function = false;
  std::string_view barrier;  // the comprehension or the like that hides any further ones
};

/// The local names of one call, innermost last.
class Frame {
 public:
  using Assignments = std::vector<std::pair<std::size_t, Value>>;

  explicit Frame(const Module& owner) : module(&owner) {}

  std::size_t size() const { return variables_.size(); }
  Variable& operator[](std::size_t position) { return variables_[position]; }
  const Variable& operator[](std::size_t position) const { return variables_[position]; }
  std::optional<std::size_t> find(std::string_view name) const;
  void declare(std::string_view name, Value value, Variable::Kind kind = Variable::Kind::constant,
               const Location* definition = nullptr);
  /// Forgets all but the first `count`.
  void truncate(std::size_t count);

  /// What the `var`s from position `first` on hold.
  std::vector<Numeric> variable_leaves(std::size_t first = 0) const;

  void assign(std::size_t position, Value value);
  std::size_t assignment_count() const { return journal_.size(); }
  /// Undoes all but the first `count` assignments, and returns the last value that they gave each variable.
  Assignments undo(std::size_t count);

  const Module* module;
  /// The first `sealed` variables are outside the comprehension or the like, `sealed_by`, that is open.
  std::size_t sealed = 0;
  std::string_view sealed_by;
  Reach reach;

 private:
  std::vector<Variable> variables_;
  std::unordered_map<std::string_view, std::size_t> innermost_;
  Assignments journal_;  // the values that were replaced
};

/// Ends the names declared during its life.
class Scope {
 public:
  explicit Scope(Frame& frame) : frame_(frame), count_(frame.size()) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { frame_.truncate(count_); }

 private:
  Frame& frame_;
  std::size_t count_;
};

}  // namespace tdl::frontend
