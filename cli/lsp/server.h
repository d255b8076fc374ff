#pragma once

namespace tdl::cli {

/// Speaks the Language Server Protocol on standard input and output, and gives the exit status.
int run_language_server();

}  // namespace tdl::cli
