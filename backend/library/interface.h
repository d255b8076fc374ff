// How the exports look from C: their signatures and the structs in them.
#pragma once
#include <cstddef>
#include <string>
#include <vector>

#include "ir/function.h"

namespace tdl::library {

struct CParameter {
  enum class Kind : std::uint8_t { value, pointer, structure };
  Kind kind;
  std::string type;
  std::string name;
};

/// A size variable, or a leaf of a parameter or of the result.
struct CLeaf {
  ir::Value value;
  std::size_t parameter;  // its place among the C parameters
  std::string member;     // `->layer.weight`, if that is a struct
  std::string label;      // `p->layer.weight`
};

struct CFunction {
  std::string name;
  std::vector<CParameter> parameters;
  std::vector<CLeaf> leaves;  // in the order of the kernel's arguments
  std::size_t first_result = 0;
};

struct CStruct {
  std::string name;
  std::vector<std::string> members;  // their declarations
};

struct Interface {
  std::string prefix;
  std::vector<CStruct> structs;  // each after those that it embeds
  std::vector<CFunction> functions;
};

/// Throws an Error if an export's name is reserved, or a result's shape depends on a tensor's elements.
Interface describe_interface(const std::vector<ir::Function>& functions, const std::string& prefix);

/// `f32[B, n + 1]`, in the names of the C parameters.
std::string type_text(const CFunction& function, const CLeaf& leaf);

}  // namespace tdl::library
