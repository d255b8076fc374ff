#include "cli/command_line.h"
#include "cli/crashes.h"
#include "driver/large_stack.h"

int main(int argc, char** argv) {
  tdl::cli::explain_fatal_signals();
  return tdl::driver::run_on_large_stack([&] { return tdl::cli::run_command_line({argv + 1, argv + argc}); });
}
