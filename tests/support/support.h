// What the programs that test the whole compiler share.
#pragma once
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/function.h"

namespace tdl {

using SizeValues = std::map<std::string, std::int64_t>;

/// An observer of the pipeline that names the pass which left invalid IR.
void verify_after(std::string_view pass, const ir::Function& function);

/// The function's size variables, then a tensor for each other parameter, whose elements `fill` sets.
std::vector<Tensor> make_arguments(const ir::Function& function, const SizeValues& sizes,
                                   const std::function<void(const Tensor&)>& fill);

/// The `main` of a test program. An Error is a wrong call: it is printed, and gives status 2.
int run_program(int argc, char** argv, const std::function<int(const std::vector<std::string>&)>& run);

}  // namespace tdl
