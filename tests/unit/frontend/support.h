#pragma once
#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "base/diagnostic.h"
#include "tests/unit/contains.h"

namespace tdl::frontend {

using testing::contains;

/// Every diagnostic that `action` throws, rendered.
inline std::string errors_of(const std::function<void()>& action) {
  std::string text;
  try {
    action();
    ADD_FAILURE() << "there was no error";
  } catch (const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics) text += render(diagnostic);
  }
  return text;
}

}  // namespace tdl::frontend
