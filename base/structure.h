#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace tdl {

/// How a flat list of tensors, the leaves, nests into the tuples and structs that the user sees.
struct Structure {
  enum class Kind : std::uint8_t {
    leaf,
    tuple,
    record,  // a struct, or with an empty name a data file's record
    text,    // a compile-time string, held in `name`; it has no leaf
    symbol,  // any other compile-time value (none, a type, a function), spelt in `name`; it has no leaf
  };
  Kind kind = Kind::leaf;
  std::string name;
  std::vector<std::string> fields;  // of a record, one for each child
  std::vector<Structure> children;
  std::size_t array_rank = 0;  // of an array of tuples or structs: the axes that it adds to every leaf

  std::size_t leaf_count() const;
  /// Each leaf's path, as data files name it: `0`, `1.weight`. A lone leaf is `0`.
  std::vector<std::string> leaf_paths() const;
  bool operator==(const Structure&) const = default;
};

/// A whole run-time value.
struct Tree {
  Structure structure;
  std::vector<Tensor> leaves;
};

}  // namespace tdl
