#include "ir/value.h"

#include "ir/operation.h"

namespace tdl::ir {

Value::Value(Scalar constant)
    : op_(finish({.kind = Kind::constant, .types = {{constant.type()}}, .attribute = constant})) {}

const Type& Value::type() const { return op_->types[position_]; }

ElementType Value::element() const { return type().element; }

bool Value::is_scalar() const { return type().shape.empty() && !type().is_accumulator; }

bool Value::is_floating() const { return op_->kind == Kind::constant || op_->kind == Kind::size; }

std::optional<Scalar> Value::constant() const {
  if (op_->kind != Kind::constant) return std::nullopt;
  return std::get<Scalar>(op_->attribute);
}

const std::string& Value::name() const { return op_->names[position_]; }

void Value::suggest_name(const std::string& name) const {
  if (!is_floating() && op_->names[position_].empty()) op_->names[position_] = name;
}

bool Value::operator==(const Value& other) const {
  if (op_ == other.op_) return position_ == other.position_;
  if (!op_ || !other.op_ || op_->kind != other.op_->kind || !is_floating()) return false;
  return op_->sizes == other.op_->sizes && constant() == other.constant();
}

bool Value::operator<(const Value& other) const {
  return op_->id != other.op_->id ? op_->id < other.op_->id : position_ < other.position_;
}

std::size_t Value::hash() const {
  if (op_->kind == Kind::constant) return mix_hash(1, static_cast<std::size_t>(constant()->bits()));
  return op_->kind == Kind::size ? op_->sizes[0].hash() : mix_hash(op_->id, position_ << 40U);
}

Value constant(ElementType type, double value) { return Value(Scalar::from_float(type, value)); }

Value boolean(bool value) { return Value(Scalar::from_bool(value)); }

bool is_constant(const Value& value, double number) {
  const auto scalar = value.constant();
  return scalar && scalar->as_float() == number;
}

}  // namespace tdl::ir
