#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/formats/formats.h"

namespace tdl::runtime {

/// How a file holds its elements.
struct StoredType {
  enum class Kind : std::uint8_t {
    floating,
    brain_floating,
    signed_integer,
    unsigned_integer,
    boolean,
    // Floats of 8 bits, by their bits of exponent and mantissa. In the `fnuz` forms, -0 is the only NaN.
    e4m3,
    e4m3_fnuz,
    e5m2,
    e5m2_fnuz,
    e8m0,
  };
  Kind kind;
  std::size_t width;  // in bytes
  bool is_big_endian = false;

  bool operator==(const StoredType&) const = default;
};

StoredType stored_type_of(ElementType element);

/// Refuses a negative size, and a total that overflows.
std::size_t stored_bytes(std::size_t width, const std::vector<std::int64_t>& shape);

/// The tensor for elements stored at `bytes`, which it shares, or overwrites, where the layout allows.
std::variant<Tensor, Unusable> decode(StoredType type, std::vector<std::int64_t> shape,
                                      const std::shared_ptr<std::byte>& bytes);

void swap_byte_order(std::byte* elements, std::size_t count, std::size_t width);

}  // namespace tdl::runtime
