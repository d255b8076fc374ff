#include "tests/random/scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tdl::testing {
namespace {

/// Each size variable `A` has a parameter `to_A: i64[A]`, whose elements are in 0..A.
bool has_table(const Extent& extent) {
  return extent.text == "A" || extent.text == "B" || extent.text == "C";
}

}  // namespace

double Scope::trips() const {
  double trips = 1;
  for (const Variable& index : indices) trips *= index.shape[0].estimate;
  return trips;
}

Variable& Scope::pick_tensor() {
  if (!tensors.back().is_used && dice_.percent(60)) return tensors.back();
  const std::size_t first = dice_.below(tensors.size());
  return tensors[std::max(first, dice_.below(tensors.size()))];
}

std::string Scope::tensor_of(const Shape& shape) {
  for (int attempt = 0; attempt < 12; ++attempt) {
    Variable& tensor = pick_tensor();
    if (tensor.shape != shape) continue;
    tensor.is_used = true;
    return tensor.name;
  }
  return "";
}

std::string Scope::any_index() {
  return indices.empty() || dice_.percent(8) ? std::to_string(dice_.below(3)) : dice_.pick(indices).name;
}

std::string Scope::index_within(const Extent& extent, const std::vector<std::string>& avoided) {
  std::string name;
  for (const Variable& index : indices) {
    if (index.shape[0] != extent) continue;
    if (name.empty() || std::ranges::count(avoided, name) > 0 ||
        (std::ranges::count(avoided, index.name) == 0 && dice_.percent(70))) {
      name = index.name;
    }
  }
  if (name.empty() || dice_.percent(78)) return name;
  if (has_table(extent) && dice_.percent(40)) return fmt::format("to_{}[{}]", extent.text, name);
  const std::string other = dice_.percent(60) ? any_index() : integer();
  const std::vector<std::string> forms{"{1} - 1 - {0}",
                                       "{0} // 2",
                                       "({0} + {2}) % {1}",
                                       "maximum({0} - 1, 0)",
                                       "minimum({0} + 2, {1} - 1)",
                                       "0"};
  return fmt::format(fmt::runtime(dice_.pick(forms)), name, extent.text, other);
}

std::string Scope::integer() {
  if (!indices.empty() && dice_.percent(70)) {
    const Variable index = dice_.pick(indices);
    if (has_table(index.shape[0])) return fmt::format("to_{}[{}]", index.shape[0].text, index.name);
  }
  return dice_.percent(60) ? fmt::format("i64({})", any_index()) : "n";
}

std::string Scope::affine_index() {
  const std::vector<std::string> forms{"{0}",           "{0}",       "{0} + 1",       "{0} - 2",
                                       "{0} + {1} - 1", "{0} - {1}", "2 * {0} + {1}", "3 * {0} + 2 * {1} - 1",
                                       "2 * {0}",       "{0} // 3",  "{0} % 4",       "{2} - 1"};
  const std::string first = any_index();
  const std::string second = any_index();
  const std::string third = integer();
  return fmt::format(fmt::runtime(dice_.pick(forms)), first, second, third);
}

/// Highest for a tensor whose axes are those of the innermost loops.
double Scope::fitness(const Variable& tensor) const {
  double fitness = tensor.is_used ? 0 : 0.6;
  for (const Extent& extent : tensor.shape) {
    const auto matches = [&](const Variable& index) { return index.shape[0] == extent; };
    fitness += std::ranges::none_of(indices, matches) ? -1 : matches(indices.back()) ? 0.7 : 0.3;
  }
  return fitness;
}

std::string Scope::element(bool of_parameter) {
  Variable* best = nullptr;
  for (int attempt = 0; attempt < 7 || best == nullptr; ++attempt) {
    Variable& tensor = pick_tensor();
    if (of_parameter && !tensor.is_parameter) continue;
    if (best == nullptr || fitness(tensor) > fitness(*best)) best = &tensor;
  }
  best->is_used = true;
  if (best->shape.empty()) return best->name;
  std::vector<std::string> index;
  std::vector<std::string> guards;
  for (const Extent& extent : best->shape) {
    std::string position = dice_.percent(93) ? index_within(extent, index) : "";
    if (position.empty()) {
      position = affine_index();
      // A rare read has no guard, and must then be refused rather than leave its tensor.
      if (indices.empty() || dice_.below(200) > 0)
        guards.push_back(fmt::format("0 <= {} < {}", position, extent.text));
    }
    index.push_back(position);
  }
  const std::string read = fmt::format("{}[{}]", best->name, join(index, ", "));
  if (guards.empty()) return read;
  return fmt::format("(if {} {{ {} }} else {{ {} }})", join(guards, " and "), read,
                     dice_.percent(70) ? type + "(0)" : "s");
}

}  // namespace tdl::testing
