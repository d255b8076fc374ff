#pragma once
#include <string_view>

#include "base/diagnostic.h"

namespace tdl::cli {

namespace exit_status {
constexpr int success = 0;
constexpr int fault = 1;  // in the user's program or data
constexpr int wrong_call = 2;
constexpr int internal_error = 70;
constexpr int interrupted = 130;
}  // namespace exit_status

constexpr std::string_view internal_error_note =
    "this is a fault in TDL, not in your program; please report it";

/// A mistake on the command line itself.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Writes the exception being handled to standard error, and returns its exit status.
int report_current_exception();

}  // namespace tdl::cli
