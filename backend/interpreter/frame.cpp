#include "backend/interpreter/frame.h"

#include <algorithm>

namespace tdl::interpreter {

Cell to_cell(Scalar scalar) {
  return is_float(scalar.type()) ? Cell{.real = scalar.as_float()} : Cell{.integer = scalar.bits()};
}

Scalar to_scalar(Cell cell, ElementType type) {
  return is_float(type) ? Scalar::from_float(type, cell.real) : Scalar::from_integer(type, cell.integer);
}

Slot* Frame::slot(const ir::Value& value, Block& block) {
  if (value.op()->kind == ir::Kind::size) return slot(value.op()->sizes[0], block);
  Slot*& place = places_[value];
  if (place == nullptr) {
    place = new_slot();
    if (const auto constant = value.constant()) place->cell = to_cell(*constant);
  }
  return place;
}

Slot* Frame::slot(const ir::Size& size, Block& block) {
  if (size.constant()) return slot(size.value(), block);
  if (const auto variable = size.variable()) return slot(*variable, block);

  struct Term {
    std::uint64_t coefficient;
    Slots factors;
  };
  std::vector<Term> terms;
  for (const ir::Size::Term& term : size.terms()) {
    terms.push_back({static_cast<std::uint64_t>(term.coefficient), {}});
    for (const ir::Size::Factor& factor : term.factors) terms.back().factors.push_back(slot(*factor, block));
  }
  Slot* result = new_slot();
  block.steps.emplace_back([result, terms, offset = static_cast<std::uint64_t>(size.offset())] {
    std::uint64_t total = offset;
    for (const Term& term : terms) {
      std::uint64_t product = term.coefficient;
      for (const Slot* factor : term.factors) product *= static_cast<std::uint64_t>(factor->cell.integer);
      total += product;
    }
    result->cell.integer = static_cast<std::int64_t>(total);
  });
  return result;
}

Slot* Frame::slot(const ir::Atom& atom, Block& block) {
  if (atom.kind == ir::Atom::Kind::value) return slot(atom.value, block);
  const Slot* left = slot(atom.left, block);
  const Slot* right = slot(atom.right, block);
  Slot* result = new_slot();
  block.steps.emplace_back([=, kind = atom.kind] {
    const std::int64_t a = left->cell.integer;
    const std::int64_t b = right->cell.integer;
    if (kind == ir::Atom::Kind::floor_divide) {
      result->cell.integer = ir::floor_divide(a, b);
    } else {
      result->cell.integer = kind == ir::Atom::Kind::minimum ? std::min(a, b) : std::max(a, b);
    }
  });
  return result;
}

Slots Frame::slots(const ir::Values& values, Block& block) {
  Slots places;
  for (const ir::Value& value : values) places.push_back(slot(value, block));
  return places;
}

Slots Frame::slots(const ir::Sizes& sizes, Block& block) {
  Slots places;
  for (const ir::Size& size : sizes) places.push_back(slot(size, block));
  return places;
}

}  // namespace tdl::interpreter
