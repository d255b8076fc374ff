#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/scalar.h"

namespace tdl::ir {

struct Operation;
struct Type;
using Op = std::shared_ptr<const Operation>;

/// One result of an operation; a region's parameter is the result of an operation of its own.
/// Scalar constants and sizes *float*: they are in no region, may be used wherever the values in them
/// may, and compare by content.
class Value {
 public:
  Value() = default;
  explicit Value(Op op, std::size_t position = 0) : op_(std::move(op)), position_(position) {}
  explicit Value(Scalar constant);

  explicit operator bool() const { return op_ != nullptr; }
  const Op& op() const { return op_; }
  std::size_t position() const { return position_; }
  const Type& type() const;
  ElementType element() const;
  bool is_scalar() const;
  bool is_floating() const;
  std::optional<Scalar> constant() const;

  /// A hint for printing, or empty. The first hint given stays.
  const std::string& name() const;
  void suggest_name(const std::string& name) const;

  bool operator==(const Value& other) const;
  /// The order of creation, for values that do not float.
  bool operator<(const Value& other) const;
  std::size_t hash() const;

 private:
  Op op_;
  std::size_t position_ = 0;
};

using Values = std::vector<Value>;

/// A scalar constant, converted to `type`.
Value constant(ElementType type, double value);
Value boolean(bool value);
/// Whether `value` is a scalar constant equal to `number`.
bool is_constant(const Value& value, double number);

inline std::size_t mix_hash(std::size_t seed, std::size_t value) {
  return (seed ^ (value + (seed >> 29U))) * 0x9E3779B97F4A7C15ULL;
}

}  // namespace tdl::ir

template <>
struct std::hash<tdl::ir::Value> {
  std::size_t operator()(const tdl::ir::Value& value) const { return value.hash(); }
};
