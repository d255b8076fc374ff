#include "cli/failure.h"

#include <fmt/core.h>

#include <new>

#include "base/host.h"
#include "runtime/dist/handler.h"
#include "runtime/terminal.h"

namespace tdl::cli {
namespace {

int report(const Error& error, int status) {
  const runtime::Output output = runtime::standard_error();
  std::string text;
  for (const Diagnostic& diagnostic : error.diagnostics) text += render(diagnostic, output.has_colour);
  if (const runtime::Job job = runtime::job(); job.size > 1)
    text += fmt::format("note: this happened on rank {} of {}\n", job.rank, job.size);
  output.write(text);
  return status;
}

}  // namespace

int report_current_exception() {
  try {
    throw;
  } catch (const UsageError& error) {
    return report(error, exit_status::wrong_call);
  } catch (const Error& error) {
    return report(error, exit_status::fault);
  } catch (const Interrupted&) {
    runtime::standard_error().write("\ninterrupted\n");
    return exit_status::interrupted;
  } catch (const std::bad_alloc&) {
    return report(Error("out of memory"), exit_status::fault);
  } catch (const std::exception& error) {
    return report(Error(std::string("internal error: ") + error.what(), {},
                        {{Note::Kind::note, std::string(internal_error_note)}}),
                  exit_status::internal_error);
  }
}

}  // namespace tdl::cli
