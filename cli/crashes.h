#pragma once

namespace tdl::cli {

/// Keeps signals from ending the process without a word: a write to a closed pipe or past the limit on file
/// size fails like any other, and a crash says that it is an internal error and exits with that status.
void explain_fatal_signals();

}  // namespace tdl::cli
