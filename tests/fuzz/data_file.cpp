// Any file is refused with an Error, or gives tensors whose elements can all be read.
#include <cstdint>

#include "base/diagnostic.h"
#include "runtime/file_system.h"
#include "runtime/files.h"
#include "runtime/format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tdl;
  static const runtime::TemporaryFolder folder;
  const std::string path = folder / ("fuzzed." TDL_FORMAT);
  runtime::write_file(path, {{reinterpret_cast<const char*>(data), size}});
  Tree value;
  try {
    value = runtime::load_file(path);
  } catch (const Error&) {
    return 0;
  }
  ensure(value.structure.leaf_count() == value.leaves.size(), "the leaves do not fit their structure");
  for (const Tensor& leaf : value.leaves) leaf.clone();
  runtime::format_value(value);
  return 0;
}
