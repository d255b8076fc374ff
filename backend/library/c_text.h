// Users' names and text, made safe for C and C++.
#pragma once
#include <set>
#include <string>
#include <string_view>

#include "base/scalar.h"

namespace tdl::library {

std::string_view c_type(ElementType element);

/// A string literal, with its quotes.
std::string c_string(std::string_view text);

/// A `/* */` comment that nothing in `text` can end. It ends with a newline.
std::string c_comment(std::string_view text);

/// Has an underscore for each byte that no identifier may hold. TDL's Unicode letters stay unless
/// `ascii_only`.
std::string c_identifier(std::string_view name, bool ascii_only = false);

/// The identifiers of one scope.
class Names {
 public:
  /// Adds underscores to `identifier` until it is neither reserved in C or C++ nor taken.
  std::string claim(std::string identifier);

 private:
  std::set<std::string> taken_;
};

}  // namespace tdl::library
