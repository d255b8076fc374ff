#include "ir/trace.h"

#include <algorithm>

namespace tdl::ir {
namespace {

// No name in a program holds these.
constexpr char number_sign = '#';
constexpr char reversal_sign = '<';

}  // namespace

std::shared_ptr<const Location> first_link() { return std::make_shared<const Location>(); }

bool is_traced(const Location& location) {
  const Location* link = location.helper_call.get();
  while (link != nullptr && link->file) link = link->helper_call.get();
  return link != nullptr;
}

Location in_pass(Pass pass, Location location) {
  if (is_traced(location)) {
    location.helper_call = std::make_shared<const Location>(
        Location{.begin = static_cast<std::uint32_t>(pass), .helper_call = location.helper_call});
  }
  return location;
}

Pass pass_of(const Location& location) {
  const Location* link = location.helper_call.get();
  while (link != nullptr && link->file) link = link->helper_call.get();
  return link == nullptr ? Pass::value : static_cast<Pass>(link->begin);
}

std::vector<Location> calls_of(const Location& location) {
  std::vector<Location> calls;
  for (const Location* link = location.helper_call.get(); link != nullptr; link = link->helper_call.get()) {
    const Location& last = calls.empty() ? location : calls.back();
    if (link->file && (link->file != last.file || link->begin != last.begin || link->end != last.end))
      calls.push_back(*link);
  }
  return calls;
}

void TracedIndices::add(Index index) {
  index.counter.op()->names[index.counter.position()] =
      index.name + number_sign + std::to_string(indices_.size());
  indices_.push_back(std::move(index));
}

const TracedIndices::Index* TracedIndices::find(const std::string& counter_name) const {
  const std::size_t sign = counter_name.find(number_sign);
  return sign == std::string::npos ? nullptr : &indices_.at(std::stoul(counter_name.substr(sign + 1)));
}

std::string backwards(const std::string& name, const Location& location) {
  return is_traced(location) ? name + reversal_sign : name;
}

bool runs_backwards(const std::string& name) { return std::ranges::count(name, reversal_sign) % 2 == 1; }

}  // namespace tdl::ir
