#include <algorithm>

#include "ir/operation.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

using Namer = std::function<std::string(const Value&)>;

std::string operand_text(const Size& size, const Namer& name_of) {
  const bool bare = size.variable() || size.constant().value_or(-1) >= 0;
  return bare ? to_string(size, name_of) : "(" + to_string(size, name_of) + ")";
}

std::string atom_text(const Atom& atom, bool stands_alone, const Namer& name_of) {
  if (atom.value) return name_of(atom.value);
  if (is_wrapped(atom)) return "(" + to_string(atom.left, name_of) + ")";
  if (atom.kind == Atom::Kind::floor_divide) {
    const std::string text = operand_text(atom.left, name_of) + " // " + operand_text(atom.right, name_of);
    return stands_alone ? text : "(" + text + ")";
  }
  return (atom.kind == Atom::Kind::minimum ? "minimum(" : "maximum(") + to_string(atom.left, name_of) + ", " +
         to_string(atom.right, name_of) + ")";
}

}  // namespace

std::string to_string(const Size& size, const Namer& name_of) {
  if (size.constant()) return std::to_string(size.offset());
  if (const Atom* atom = lone_atom(size); atom != nullptr && is_wrapped(*atom))
    return to_string(atom->left, name_of);
  std::vector<Size::Term> terms = size.terms();
  if (size.offset() != 0) terms.push_back({size.offset(), {}});
  std::ranges::stable_partition(terms, [](const Size::Term& term) { return term.coefficient > 0; });

  std::string text;
  for (const Size::Term& term : terms) {
    const bool negative = term.coefficient < 0;
    const bool leads_with_minus = negative && text.empty();
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    const bool shows_coefficient = magnitude != "1" || term.factors.empty();
    const bool stands_alone = !shows_coefficient && !leads_with_minus && term.factors.size() == 1;
    std::string product = shows_coefficient ? magnitude : "";
    for (const Size::Factor& atom : term.factors) {
      product += (product.empty() ? "" : " * ") + atom_text(*atom, stands_alone, name_of);
    }
    text += product;
  }
  return text;
}

std::string to_string(const Size& size) {
  return to_string(size, [](const Value& value) {
    if (!value.name().empty()) return value.name();
    const Location& origin = value.op()->location;
    const std::string text =
        origin.file ? origin.file->text.substr(origin.begin, origin.end - origin.begin) : "";
    const bool is_plain = text.size() <= 40 && text.find('\n') == std::string::npos &&
                          (text.ends_with(')') || text.ends_with(']'));
    return is_plain ? text : "a computed size";
  });
}

}  // namespace tdl::ir
