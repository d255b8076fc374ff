#pragma once
#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace tdl::testing {

/// Draws that do not depend on the C++ library, as its distributions do.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : bits_(seed) {}

  std::size_t below(std::size_t count) { return bits_() % count; }
  bool percent(std::size_t chance) { return below(100) < chance; }
  double between(double low, double high) {
    return low + (high - low) * 0x1p-64 * static_cast<double>(bits_());
  }
  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

 private:
  std::mt19937_64 bits_;
};

struct Extent {
  std::string text;
  double estimate = 1;

  bool operator==(const Extent& other) const { return text == other.text; }
};

using Shape = std::vector<Extent>;

struct Variable {
  std::string name;
  Shape shape;  // of a loop index, its one extent
  bool is_parameter = false;
  bool is_used = false;
};

/// The names that a part of a random program may use, and the ways to read them without leaving their bounds.
class Scope {
 public:
  explicit Scope(Dice& dice) : dice_(dice) {}

  std::string type;  // of every float
  std::vector<Variable> tensors;
  std::vector<Variable> indices;

  /// How often code here runs.
  double trips() const;
  /// Favours recent and unused tensors.
  Variable& pick_tensor();
  /// The name of a tensor of that shape, or nothing.
  std::string tensor_of(const Shape& shape);
  std::string any_index();
  std::string index_within(const Extent& extent, const std::vector<std::string>& avoided = {});
  std::string integer();
  std::string element(bool of_parameter);

 private:
  double fitness(const Variable& tensor) const;
  std::string affine_index();

  Dice& dice_;
};

}  // namespace tdl::testing
