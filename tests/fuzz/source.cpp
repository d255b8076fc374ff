// Any text is refused with an Error that can be shown, or gives IR that verifies.
#include <cstdint>

#include "frontend/program.h"
#include "ir/verifier.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tdl;
  const frontend::Options options{
      .load = [](const std::string&) -> Tree { throw Error("there are no files"); }};
  try {
    const auto program = frontend::Program::from_text("fuzzed.tdl", {data, data + size}, options);
    program.check();
    for (const frontend::Description& definition : program.definitions()) {
      if (definition.name == "main" || definition.name == "f") ir::verify(program.elaborate(definition.name));
    }
  } catch (const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics) render(diagnostic);
  }
  return 0;
}
