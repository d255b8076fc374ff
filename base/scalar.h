#pragma once
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tdl {

enum class ElementType : std::uint8_t { f32, f64, i32, i64, u8, boolean };

constexpr bool is_float(ElementType type) { return type == ElementType::f32 || type == ElementType::f64; }
constexpr bool is_integer(ElementType type) { return !is_float(type) && type != ElementType::boolean; }

constexpr std::size_t byte_size(ElementType type) {
  if (type == ElementType::f64 || type == ElementType::i64) return 8;
  return type == ElementType::f32 || type == ElementType::i32 ? 4 : 1;
}

/// The type as TDL spells it.
std::string_view name_of(ElementType type);

/// One element of any type. Equality compares bits, so NaN equals itself.
class Scalar {
 public:
  Scalar() = default;
  /// Converts as a TDL cast does: floats truncate and saturate, with NaN giving 0.
  static Scalar from_float(ElementType type, double value);
  /// Converts as a TDL cast does: integers wrap.
  static Scalar from_integer(ElementType type, std::int64_t value);
  static Scalar from_bool(bool value) { return {ElementType::boolean, value ? 1 : 0}; }

  ElementType type() const { return type_; }
  std::int64_t bits() const { return bits_; }
  double as_float() const {
    return is_float(type_) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
  }
  std::int64_t as_integer() const { return is_float(type_) ? cast(ElementType::i64).bits_ : bits_; }
  bool as_bool() const { return as_float() != 0; }
  Scalar cast(ElementType type) const {
    return is_float(type_) ? from_float(type, as_float()) : from_integer(type, bits_);
  }
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(ElementType type, std::int64_t bits) : type_(type), bits_(bits) {}

  ElementType type_ = ElementType::i64;
  std::int64_t bits_ = 0;  // floats of both widths are held as a double
};

/// The shortest text that reads back as the same value: `1.0`, `1e-05`, `-inf`, `nan`, `3`, `true`.
std::string to_string(Scalar scalar);

}  // namespace tdl
