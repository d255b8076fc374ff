#include <malloc.h>

#include "cli/command_line.h"
#include "cli/crashes.h"
#include "driver/large_stack.h"

int main(int argc, char** argv) {
  // The passes free small nodes by the million, and merging those late costs a fifth of their time.
  mallopt(M_MXFAST, 0);
  tdl::cli::explain_fatal_signals();
  return tdl::driver::run_on_large_stack([&] { return tdl::cli::run_command_line({argv + 1, argv + argc}); });
}
