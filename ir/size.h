#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/value.h"

namespace tdl::ir {

struct Atom;

/// A size, bound or index: a polynomial over integers, floor divisions, minima and maxima. Its form is
/// canonical, so equal polynomials compare equal. Arithmetic wraps (ir/wrapping.h), and a division by zero
/// gives 0.
class Size {
 public:
  using Factor = std::shared_ptr<const Atom>;
  struct Term {
    std::int64_t coefficient;
    std::vector<Factor> factors;  // sorted, never empty
  };

  Size(std::int64_t constant = 0) : offset_(constant) {}
  /// The polynomial that an integer scalar stands for.
  explicit Size(const Value& value);
  explicit Size(Term term);

  /// The same number as an i64 scalar; this needs no builder.
  Value value() const;
  std::optional<std::int64_t> constant() const;
  /// The value, if the polynomial is nothing but one i64.
  std::optional<Value> variable() const;
  const std::vector<Term>& terms() const { return terms_; }
  std::int64_t offset() const { return offset_; }

  void for_each_value(const std::function<void(const Value&)>& visit) const;
  bool depends_on(const Value& value) const;
  /// `a`, if this is `a * value + b` where neither `a` nor `b` depends on `value`.
  std::optional<Size> coefficient_of(const Value& value) const;
  Size substitute(const std::function<Size(const Value&)>& replacement) const;
  Size substitute(const Value& value, const Size& replacement) const;
  std::int64_t evaluate(const std::function<std::int64_t(const Value&)>& value_of) const;
  /// The number of terms and atoms, nested ones included.
  std::size_t weight() const;
  std::size_t hash() const;

  friend Size operator+(const Size& left, const Size& right);
  friend Size operator*(const Size& left, const Size& right);
  friend int compare(const Size& left, const Size& right);
  bool operator==(const Size& other) const { return compare(*this, other) == 0; }

 private:
  std::vector<Term> terms_;  // sorted by their factors
  std::int64_t offset_ = 0;
};

using Sizes = std::vector<Size>;

struct Atom {
  enum class Kind : std::uint8_t { value, floor_divide, minimum, maximum };
  Kind kind;
  Value value;
  Size left, right;
};

int compare(const Atom& left, const Atom& right);

Size operator-(const Size& size);
Size operator-(const Size& left, const Size& right);
Size floor_divide(const Size& dividend, const Size& divisor);
Size modulo(const Size& dividend, const Size& divisor);
Size minimum(const Size& left, const Size& right);
Size maximum(const Size& left, const Size& right);
/// The quotient, minimum or maximum, as `kind` says.
Size combine(Atom::Kind kind, const Size& left, const Size& right);
/// The atom that `size` is, if it is nothing else.
const Atom* lone_atom(const Size& size);
Size product(const Sizes& sizes);
/// The quotient, if `divisor` has one term and it divides every term of `dividend`.
std::optional<Size> divide_exactly(const Size& dividend, const Size& divisor);
/// The row-major position of `index` in a tensor of `shape`.
Size flatten(const Sizes& index, const Sizes& shape);

/// As a TDL expression. It starts with a minus only if no term is positive.
std::string to_string(const Size& size, const std::function<std::string(const Value&)>& name_of);
/// With the values' name hints.
std::string to_string(const Size& size);

}  // namespace tdl::ir
