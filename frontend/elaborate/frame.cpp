#include "frontend/elaborate/frame.h"

#include <algorithm>
#include <map>

namespace tdl::frontend {

std::optional<std::size_t> Frame::find(std::string_view name) const {
  const auto found = innermost_.find(name);
  return found == innermost_.end() ? std::nullopt : std::optional(found->second);
}

void Frame::declare(std::string_view name, Value value, Variable::Kind kind, const Location* definition) {
  variables_.push_back({name, std::move(value), kind, definition, false, find(name)});
  innermost_[name] = variables_.size() - 1;
}

void Frame::truncate(std::size_t count) {
  for (; variables_.size() > count; variables_.pop_back()) {
    const Variable& last = variables_.back();
    if (last.shadowed) {
      innermost_[last.name] = *last.shadowed;
    } else {
      innermost_.erase(last.name);
    }
  }
}

std::vector<Numeric> Frame::variable_leaves(std::size_t first) const {
  std::vector<Numeric> leaves;
  for (std::size_t k = first; k < size(); ++k) {
    if (variables_[k].kind == Variable::Kind::variable)
      std::ranges::copy(leaves_of(variables_[k].value), std::back_inserter(leaves));
  }
  return leaves;
}

void Frame::assign(std::size_t position, Value value) {
  journal_.emplace_back(position, std::exchange(variables_[position].value, std::move(value)));
}

Frame::Assignments Frame::undo(std::size_t count) {
  std::map<std::size_t, Value> latest;
  for (; journal_.size() > count; journal_.pop_back()) {
    auto& [position, replaced] = journal_.back();
    if (position >= size()) continue;  // its scope has ended
    latest.try_emplace(position, std::exchange(variables_[position].value, std::move(replaced)));
  }
  return {latest.begin(), latest.end()};
}

}  // namespace tdl::frontend
