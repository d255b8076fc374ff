#include "ir/size.h"

#include <algorithm>
#include <numeric>

#include "ir/operation.h"
#include "ir/prover.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

using Factors = std::vector<Size::Factor>;

std::int64_t wrapping_add(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

std::int64_t wrapping_multiply(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

template <typename Ordered>
int order(const Ordered& a, const Ordered& b) {
  return a < b ? -1 : b < a ? 1 : 0;
}

bool factor_precedes(const Size::Factor& a, const Size::Factor& b) { return compare(*a, *b) < 0; }

int compare_factors(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return order(b.size(), a.size());
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (const int sign = a[k] == b[k] ? 0 : compare(*a[k], *b[k]); sign != 0) return sign;
  }
  return 0;
}

Size compound(Atom::Kind kind, Size left, Size right) {
  return Size(
      Size::Term{1, {std::make_shared<const Atom>(Atom{kind, {}, std::move(left), std::move(right)})}});
}

bool atom_depends_on(const Atom& atom, const Value& value) {
  if (atom.kind == Atom::Kind::value) return atom.value == value;
  return atom.left.depends_on(value) || atom.right.depends_on(value);
}

Size divide_by_constant(const Size& dividend, std::int64_t divisor) {
  constexpr std::int64_t largest_stride = 1 << 20;  // that an index can be multiplied by with no thought
  Size whole = floor_divide(dividend.offset(), divisor);
  std::int64_t common = divisor;
  for (const Size::Term& term : dividend.terms()) {
    whole = whole + Size(Size::Term{floor_divide(term.coefficient, divisor), term.factors});
    common = std::gcd(common, term.coefficient % divisor);
  }
  const Size rest = dividend - whole * divisor;
  if (rest.constant()) return whole;
  // What was negative has become nearly the divisor, which may make the dividend wrap.
  if ((!is_free_of_data(dividend) || divisor > largest_stride) && !fits(rest)) {
    if (fits(dividend)) return compound(Atom::Kind::floor_divide, dividend, divisor);
    const std::int64_t carried = floor_divide(dividend.offset(), divisor);
    if (std::ranges::any_of(dividend.terms(), [](const Size::Term& term) { return term.coefficient < 0; }))
      return carried + compound(Atom::Kind::floor_divide, dividend - Size(carried) * divisor, divisor);
  }
  if (proves_non_negative(rest) && proves_non_negative(divisor - 1 - rest)) return whole;
  // Terms that stay below a factor of the divisor cannot change the quotient.
  for (const Size::Term& candidate : rest.terms()) {
    const std::int64_t factor = std::gcd(divisor, candidate.coefficient);
    if (factor == common) continue;
    Size small = rest.offset() % factor;
    for (const Size::Term& term : rest.terms())
      small = small + Size(Size::Term{term.coefficient % factor, term.factors});
    if (proves_non_negative(small) && proves_non_negative(factor - 1 - small)) {
      return whole + divide_by_constant(rest - small, divisor);
    }
  }
  const Size reduced = *divide_exactly(rest - rest.offset(), common) + rest.offset() / common;
  return whole + compound(Atom::Kind::floor_divide, reduced, divisor / common);
}

Size extremum(Atom::Kind kind, const Size& left, const Size& right) {
  const bool least = kind == Atom::Kind::minimum;
  if (left.constant() && right.constant()) return (left.offset() < right.offset()) == least ? left : right;
  if (is_moderate(left) && is_moderate(right)) {
    if (proves_non_negative(right - left)) return least ? left : right;
    if (proves_non_negative(left - right)) return least ? right : left;
  }
  return compare(left, right) > 0 ? compound(kind, left, right) : compound(kind, right, left);
}

}  // namespace

Size::Size(const Value& value) {
  ensure(value.is_scalar() && is_integer(value.element()), "a size must be an integer scalar");
  if (const auto scalar = value.constant()) {
    offset_ = scalar->bits();
  } else if (value.op()->kind == Kind::size) {
    *this = value.op()->sizes[0];
  } else {
    terms_.push_back({1, {std::make_shared<const Atom>(Atom{Atom::Kind::value, value, {}, {}})}});
  }
}

Size::Size(Term term) {
  if (term.factors.empty()) {
    offset_ = term.coefficient;
  } else if (term.coefficient != 0) {
    terms_.push_back(std::move(term));
  }
}

Value Size::value() const {
  if (terms_.empty()) return Value(Scalar::from_integer(ElementType::i64, offset_));
  if (const auto only = variable()) return *only;
  return Value(finish({.kind = Kind::size, .sizes = {*this}, .types = {{ElementType::i64}}}));
}

std::optional<std::int64_t> Size::constant() const {
  return terms_.empty() ? std::optional(offset_) : std::nullopt;
}

std::optional<Value> Size::variable() const {
  if (offset_ != 0 || terms_.size() != 1) return std::nullopt;
  const Term& term = terms_[0];
  if (term.coefficient != 1 || term.factors.size() != 1 || !term.factors[0]->value) return std::nullopt;
  const Value& only = term.factors[0]->value;
  return only.element() == ElementType::i64 ? std::optional(only) : std::nullopt;
}

void Size::for_each_value(const std::function<void(const Value&)>& visit) const {
  for (const Term& term : terms_) {
    for (const Factor& atom : term.factors) {
      if (atom->value) visit(atom->value);
      atom->left.for_each_value(visit);
      atom->right.for_each_value(visit);
    }
  }
}

bool Size::depends_on(const Value& value) const {
  for (const Term& term : terms_) {
    for (const Factor& atom : term.factors) {
      if (atom_depends_on(*atom, value)) return true;
    }
  }
  return false;
}

std::optional<Size> Size::coefficient_of(const Value& value) const {
  Size coefficient;
  for (const Term& term : terms_) {
    Factors others;
    for (const Factor& atom : term.factors) {
      if (!atom_depends_on(*atom, value)) {
        others.push_back(atom);
      } else if (!atom->value) {
        return std::nullopt;
      }
    }
    const std::size_t degree = term.factors.size() - others.size();
    if (degree > 1) return std::nullopt;
    if (degree == 1) coefficient = coefficient + Size(Term{term.coefficient, std::move(others)});
  }
  return coefficient;
}

Size Size::substitute(const std::function<Size(const Value&)>& replacement) const {
  Size total = offset_;
  for (const Term& term : terms_) {
    Size result = term.coefficient;
    for (const Factor& atom : term.factors) {
      if (atom->value) {
        result = result * replacement(atom->value);
        continue;
      }
      const Size left = atom->left.substitute(replacement);
      const Size right = atom->right.substitute(replacement);
      if (left == atom->left && right == atom->right) {
        result = result * Size(Term{1, {atom}});
      } else {
        result = result * (is_wrapped(*atom) ? wrapped(left) : combine(atom->kind, left, right));
      }
    }
    total = total + result;
  }
  return total;
}

Size Size::substitute(const Value& value, const Size& replacement) const {
  if (!depends_on(value)) return *this;
  return substitute([&](const Value& other) { return other == value ? replacement : Size(other); });
}

std::int64_t Size::evaluate(const std::function<std::int64_t(const Value&)>& value_of) const {
  const auto evaluate_atom = [&](const Atom& atom) {
    if (atom.value) return value_of(atom.value);
    const std::int64_t left = atom.left.evaluate(value_of);
    const std::int64_t right = atom.right.evaluate(value_of);
    if (atom.kind == Atom::Kind::floor_divide) return floor_divide(left, right);
    return atom.kind == Atom::Kind::minimum ? std::min(left, right) : std::max(left, right);
  };
  std::int64_t total = offset_;
  for (const Term& term : terms_) {
    std::int64_t result = term.coefficient;
    for (const Factor& atom : term.factors) result = wrapping_multiply(result, evaluate_atom(*atom));
    total = wrapping_add(total, result);
  }
  return total;
}

std::size_t Size::weight() const {
  std::size_t weight = terms_.size();
  for (const Term& term : terms_) {
    for (const Factor& atom : term.factors) weight += 1 + atom->left.weight() + atom->right.weight();
  }
  return weight;
}

std::size_t Size::hash() const {
  auto hash = static_cast<std::size_t>(offset_);
  for (const Term& term : terms_) {
    hash = mix_hash(hash, static_cast<std::size_t>(term.coefficient));
    for (const Factor& atom : term.factors) {
      hash =
          mix_hash(hash, atom->value ? atom->value.hash() : mix_hash(atom->left.hash(), atom->right.hash()));
    }
  }
  return hash;
}

Size operator+(const Size& left, const Size& right) {
  Size sum = wrapping_add(left.offset_, right.offset_);
  sum.terms_.reserve(left.terms_.size() + right.terms_.size());
  auto a = left.terms_.begin();
  auto b = right.terms_.begin();
  while (a != left.terms_.end() && b != right.terms_.end()) {
    const int sign = compare_factors(a->factors, b->factors);
    if (sign != 0) {
      sum.terms_.push_back(sign < 0 ? *a++ : *b++);
      continue;
    }
    const std::int64_t coefficient = wrapping_add(a->coefficient, b->coefficient);
    if (coefficient != 0) sum.terms_.push_back({coefficient, a->factors});
    ++a;
    ++b;
  }
  sum.terms_.insert(sum.terms_.end(), a, left.terms_.end());
  sum.terms_.insert(sum.terms_.end(), b, right.terms_.end());
  return sum;
}

Size operator*(const Size& left, const Size& right) {
  const auto scaled_terms = [](const Size& size, std::int64_t scale) {
    Size scaled;
    for (const Size::Term& term : size.terms_) {
      const std::int64_t coefficient = wrapping_multiply(term.coefficient, scale);
      if (coefficient != 0) scaled.terms_.push_back({coefficient, term.factors});
    }
    return scaled;
  };
  Size result = left.terms_.empty() ? scaled_terms(right, left.offset_)
                                    : scaled_terms(left, right.offset_) + scaled_terms(right, left.offset_);
  result.offset_ = wrapping_multiply(left.offset_, right.offset_);
  for (const Size::Term& a : left.terms_) {
    for (const Size::Term& b : right.terms_) {
      Factors factors;
      std::ranges::merge(a.factors, b.factors, std::back_inserter(factors), factor_precedes);
      result = result + Size(Size::Term{wrapping_multiply(a.coefficient, b.coefficient), std::move(factors)});
    }
  }
  return result;
}

int compare(const Size& left, const Size& right) {
  if (left.terms_.size() != right.terms_.size()) return order(left.terms_.size(), right.terms_.size());
  for (std::size_t k = 0; k < left.terms_.size(); ++k) {
    const Size::Term& a = left.terms_[k];
    const Size::Term& b = right.terms_[k];
    if (const int sign = compare_factors(a.factors, b.factors); sign != 0) return sign;
    if (a.coefficient != b.coefficient) return order(a.coefficient, b.coefficient);
  }
  return order(left.offset_, right.offset_);
}

int compare(const Atom& left, const Atom& right) {
  if (left.kind != right.kind) return order(left.kind, right.kind);
  if (left.value) return order(left.value, right.value);
  const int sign = compare(left.left, right.left);
  return sign != 0 ? sign : compare(left.right, right.right);
}

Size operator-(const Size& size) { return Size(-1) * size; }

Size operator-(const Size& left, const Size& right) { return left + -right; }

Size floor_divide(const Size& dividend, const Size& divisor) {
  if (const auto known = divisor.constant()) {
    if (dividend.constant() || *known == 0) return floor_divide(dividend.offset(), *known);
    if (*known > 0) return divide_by_constant(dividend, *known);
    return compound(Atom::Kind::floor_divide, dividend, divisor);
  }
  if (dividend == divisor) return 1;
  Size whole;
  if (proves_non_negative(divisor)) {
    for (const Size::Term& term : dividend.terms())
      whole = whole + divide_exactly(Size(term), divisor).value_or(0);
  }
  const Size rest = dividend - whole * divisor;
  if (rest == 0 || (proves_non_negative(rest) && proves_non_negative(divisor - 1 - rest))) return whole;
  return whole + compound(Atom::Kind::floor_divide, rest, divisor);
}

Size modulo(const Size& dividend, const Size& divisor) {
  return dividend - divisor * floor_divide(dividend, divisor);
}

Size minimum(const Size& left, const Size& right) { return extremum(Atom::Kind::minimum, left, right); }

Size maximum(const Size& left, const Size& right) { return extremum(Atom::Kind::maximum, left, right); }

Size combine(Atom::Kind kind, const Size& left, const Size& right) {
  return kind == Atom::Kind::floor_divide ? floor_divide(left, right) : extremum(kind, left, right);
}

const Atom* lone_atom(const Size& size) {
  const std::vector<Size::Term>& terms = size.terms();
  const bool is_alone =
      size.offset() == 0 && terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_alone ? terms[0].factors[0].get() : nullptr;
}

Size product(const Sizes& sizes) {
  Size result = 1;
  for (const Size& size : sizes) result = result * size;
  return result;
}

std::optional<Size> divide_exactly(const Size& dividend, const Size& divisor) {
  if (divisor.terms().size() + (divisor.offset() != 0 ? 1 : 0) != 1) return std::nullopt;
  if (divisor == -1) return -dividend;
  const Size::Term by = divisor.constant() ? Size::Term{divisor.offset(), {}} : divisor.terms()[0];
  std::vector<Size::Term> terms = dividend.terms();
  if (dividend.offset() != 0) terms.push_back({dividend.offset(), {}});
  Size quotient;
  for (const Size::Term& term : terms) {
    const std::int64_t coefficient = floor_divide(term.coefficient, by.coefficient);
    Factors rest;
    std::ranges::set_difference(term.factors, by.factors, std::back_inserter(rest), factor_precedes);
    if (wrapping_multiply(coefficient, by.coefficient) != term.coefficient ||
        rest.size() + by.factors.size() != term.factors.size()) {
      return std::nullopt;
    }
    quotient = quotient + Size(Size::Term{coefficient, std::move(rest)});
  }
  return quotient;
}

Size flatten(const Sizes& index, const Sizes& shape) {
  Size position;
  for (std::size_t axis = 0; axis < index.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

}  // namespace tdl::ir
