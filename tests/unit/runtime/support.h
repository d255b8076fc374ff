#pragma once
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "base/diagnostic.h"
#include "base/structure.h"
#include "tests/unit/contains.h"

namespace tdl::testing {

inline Tensor tensor(ElementType element, std::vector<std::int64_t> shape,
                     const std::vector<double>& values) {
  Tensor result = Tensor::allocate(element, std::move(shape));
  for (std::int64_t k = 0; k < result.count(); ++k) result.set(k, Scalar::from_float(element, values.at(k)));
  return result;
}

inline Tensor floats(const std::vector<double>& values) {
  return tensor(ElementType::f32, {std::ssize(values)}, values);
}

inline Structure record(const std::string& name, const std::vector<std::string>& fields) {
  return {Structure::Kind::record, name, fields, std::vector<Structure>(fields.size())};
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return render(error.diagnostics[0]);
  }
  return "no error";
}

}  // namespace tdl::testing
