// Limits on programs, far above real use. Past them the front end refuses, before time or stack runs out.
#pragma once
#include <cstddef>

namespace tdl::frontend::limits {

constexpr std::size_t source_bytes = std::size_t{64} << 20U;
constexpr std::size_t nesting = 256;               // of brackets, and of tuples and structs in a value
constexpr std::size_t expression_tokens = 40'000;  // between commas and statement ends
constexpr std::size_t import_depth = 64;
constexpr std::size_t rank = 32;
constexpr double elements = 0x1p56;  // of one tensor, so that its size in bytes cannot overflow
constexpr std::size_t call_depth = 1'000;
constexpr std::size_t evaluation_depth = 50'000;     // of expressions, through all open calls
constexpr std::size_t unrolling = 100'000;           // the elements of a tuple, and the leaves of a value
constexpr std::size_t evaluation_steps = 4'000'000;  // expressions evaluated for one function,
constexpr std::size_t steps_per_byte = 100;          // and this many more for each byte of the program
constexpr std::size_t reported_errors = 20;

}  // namespace tdl::frontend::limits
