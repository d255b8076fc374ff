#pragma once
#include <map>

#include "frontend/elaborate/value.h"

namespace tdl::frontend {

/// The result types of calls that have been checked. When a file is only checked, a function is not inlined
/// again for arguments of the same types, so checking a chain of functions takes linear time.
class Summaries {
 public:
  /// One variable for each name, so that the calls from different functions have equal types.
  ir::Value size_variable(const std::string& name);

  /// A stand-in for the result of an equal earlier call.
  std::optional<Value> find(const Definition& callee, const Values& arguments, bool is_certain) const;
  /// Does nothing if the result could depend on more than the arguments' types.
  void add(const Definition& callee, const Values& arguments, bool is_certain, const Value& result);

 private:
  struct Summary {
    Value arguments, result;
    bool is_certain = false;
  };

  std::map<std::string, ir::Value> size_variables_;
  std::multimap<const syntax::Syntax*, Summary> summaries_;
};

}  // namespace tdl::frontend
