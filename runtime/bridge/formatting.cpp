// The code behind fmt::format, which lets an emitted library do without libfmt.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

extern "C" std::string (*const tdl_formatting)(fmt::string_view, fmt::format_args) = fmt::vformat;
