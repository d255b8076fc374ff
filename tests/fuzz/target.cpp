// Any text is refused with an Error, or is a target whose own spelling parses back to it.
#include "backend/target/target.h"

#include <cstdint>

#include "base/diagnostic.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tdl;
  Target target;
  try {
    target = parse_target({data, data + size});
  } catch (const Error&) {
    return 0;
  }
  ensure(parse_target(to_string(target)) == target, "a target does not come back from its spelling");
  return 0;
}
