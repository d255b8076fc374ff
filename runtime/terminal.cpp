#include "runtime/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Output output_to(std::FILE* stream) {
  Output output;
  output.write = [stream](std::string_view text) {
    const bool written =
        std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
    if (!written && stream != stderr)
      throw Error(std::string("cannot write the output: ") + std::strerror(errno));
  };
  output.is_terminal = isatty(fileno(stream)) != 0 && environment("TERM") != "dumb";
  output.has_colour = output.is_terminal && environment("NO_COLOR").empty();
  if (winsize size{}; ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    output.width = size.ws_col;
  return output;
}

}  // namespace

Output standard_output() { return output_to(stdout); }

Output standard_error() { return output_to(stderr); }

}  // namespace tdl::runtime
