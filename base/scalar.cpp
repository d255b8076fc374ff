#include "base/scalar.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <limits>

namespace tdl {
namespace {

template <typename Integer>
std::int64_t saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<std::int64_t>(value);
}

}  // namespace

std::string_view name_of(ElementType type) {
  constexpr std::array<std::string_view, 6> names{"f32", "f64", "i32", "i64", "u8", "bool"};
  return names[static_cast<std::size_t>(type)];
}

Scalar Scalar::from_float(ElementType type, double value) {
  switch (type) {
    case ElementType::f32:
      return {type, std::bit_cast<std::int64_t>(static_cast<double>(static_cast<float>(value)))};
    case ElementType::f64: return {type, std::bit_cast<std::int64_t>(value)};
    case ElementType::i32: return {type, saturate<std::int32_t>(value)};
    case ElementType::i64: return {type, saturate<std::int64_t>(value)};
    case ElementType::u8: return {type, saturate<std::uint8_t>(value)};
    case ElementType::boolean: break;
  }
  return from_bool(value != 0);
}

Scalar Scalar::from_integer(ElementType type, std::int64_t value) {
  switch (type) {
    case ElementType::f32: return from_float(type, static_cast<float>(value));
    case ElementType::f64: return from_float(type, static_cast<double>(value));
    case ElementType::i32: return {type, static_cast<std::int32_t>(value)};
    case ElementType::i64: return {type, value};
    case ElementType::u8: return {type, static_cast<std::uint8_t>(value)};
    case ElementType::boolean: break;
  }
  return from_bool(value != 0);
}

std::string to_string(Scalar scalar) {
  if (scalar.type() == ElementType::boolean) return scalar.as_bool() ? "true" : "false";
  if (is_integer(scalar.type())) return std::to_string(scalar.as_integer());
  const double value = scalar.as_float();
  if (std::isnan(value)) return "nan";
  std::string text = scalar.type() == ElementType::f32 ? fmt::format("{}", static_cast<float>(value))
                                                       : fmt::format("{}", value);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

}  // namespace tdl
