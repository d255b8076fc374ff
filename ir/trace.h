// A traced function keeps in its locations and names, which every pass preserves, what a report needs in
// order to say how an operation was reached. A traced location's `helper_call`s are all its calls, innermost
// first, and end in a link that has no file. Other such links mark a derivative.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "ir/operation.h"

namespace tdl::ir {

enum class Pass : std::uint8_t { value, tangent, backward };

/// The end of every chain of calls.
std::shared_ptr<const Location> first_link();
bool is_traced(const Location& location);
/// The location of what a derivative makes of the operation there; the same one unless it is traced.
Location in_pass(Pass pass, Location location);
/// That of the derivative that was taken last.
Pass pass_of(const Location& location);
std::vector<Location> calls_of(const Location& location);

/// The user's loop indices. One is found by the name of the value that counts its loop's trips from 0.
class TracedIndices {
 public:
  struct Index {
    std::string name;
    Value counter;
    Size value;  // in terms of counters
  };

  void add(Index index);
  const Index* find(const std::string& counter_name) const;

 private:
  std::vector<Index> indices_;
};

/// The name of the index that runs a loop at `location` the other way; the same one unless that is traced.
std::string backwards(const std::string& name, const Location& location);
bool runs_backwards(const std::string& name);

}  // namespace tdl::ir
