#pragma once
#include "backend/cuda/nest.h"

namespace tdl::cuda {

/// How the rows of a nest meet memory, and how they are cut.
struct RowLayout {
  bool is_across = false;  // neighbouring rows, and not columns, are neighbours in memory
  bool is_long = false;    // for columns of unknown length: whether each row gets a block, or a warp
  Size parts = 1;          // resolved: each row is shared among that many groups of threads
};

/// The rows of an `is_across` nest that one block takes.
std::int64_t rows_across(const Size& rows);

/// Launches a kernel in which a group of threads takes each row. Returns the memory of each of the nest's
/// partials, with a leading axis of parts and then its member's own.
std::vector<Buffer> lower_rows(Device& device, const Nest& nest, const RowLayout& layout);

}  // namespace tdl::cuda
