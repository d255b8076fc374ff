#include "tests/random/fragment.h"

#include <set>
#include <utility>

namespace tdl::testing {
namespace {

void find_outermost(const Fragment& fragment, const std::string& sort, std::vector<Fragment>& found) {
  for (const Fragment& part : fragment.parts) {
    if (part.sort == sort) {
      found.push_back(part);
    } else {
      find_outermost(part, sort, found);
    }
  }
}

std::vector<Fragment> replacements_for(const Fragment& fragment) {
  std::vector<Fragment> replacements;
  for (auto text = fragment.simpler.begin(); text != fragment.simpler.end(); ++text)
    replacements.push_back({*text, {}, fragment.sort, {fragment.simpler.begin(), text}});
  if (!fragment.sort.empty()) find_outermost(fragment, fragment.sort, replacements);
  return replacements;
}

/// Returns whether anything changed.
bool simplify(Fragment& fragment, const std::function<bool()>& is_acceptable) {
  for (Fragment& replacement : replacements_for(fragment)) {
    std::swap(fragment, replacement);
    if (is_acceptable()) {
      simplify(fragment, is_acceptable);
      return true;
    }
    std::swap(fragment, replacement);
  }
  // From the end, because a definition can go only once its uses have.
  bool has_changed = false;
  for (std::size_t k = fragment.parts.size(); k-- > 0;)
    has_changed |= simplify(fragment.parts[k], is_acceptable);
  return has_changed;
}

}  // namespace

Fragment& Fragment::operator+=(Fragment part) {
  parts.push_back(std::move(part));
  return *this;
}

std::string to_string(const Fragment& fragment) {
  std::string text = fragment.text;
  for (const Fragment& part : fragment.parts) text += to_string(part);
  return text;
}

Fragment shrink(Fragment program, const std::function<bool(const std::string&)>& still_fails) {
  std::set<std::string> tried{to_string(program)};
  const auto is_acceptable = [&] {
    const auto [text, is_new] = tried.insert(to_string(program));
    return is_new && still_fails(*text);
  };
  while (simplify(program, is_acceptable)) {
  }
  return program;
}

}  // namespace tdl::testing
