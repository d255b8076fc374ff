#pragma once
#include <functional>
#include <string>
#include <vector>

namespace tdl::testing {

/// Source text that remembers how it was put together, so that it can be shrunk.
struct Fragment {
  std::string text;  // stands before the parts
  std::vector<Fragment> parts;
  /// A fragment may be replaced by one of the same sort inside it. The empty sort matches nothing.
  std::string sort;
  std::vector<std::string> simpler;  // texts that may replace it, the simplest first

  Fragment& operator+=(Fragment part);
  Fragment& operator+=(std::string words) { return *this += Fragment{std::move(words)}; }
};

std::string to_string(const Fragment& fragment);

/// Simplifies `program` for as long as its text `still_fails`.
Fragment shrink(Fragment program, const std::function<bool(const std::string&)>& still_fails);

}  // namespace tdl::testing
