#include "autodiff/counted_loop.h"

namespace tdl::autodiff {

CountedLoop::CountedLoop(const ir::Op& op)
    : initial(op->operands),
      parameters(op->body().parameters),
      next(op->body().results),
      results(results_of(op)) {
  if (op->kind == ir::Kind::for_loop) {
    index = parameters.front();
    trips = extent_of(index);
    parameters.erase(parameters.begin());
  } else {
    index = parameters.back();
    trips = ir::Size(results.back());
    for (ir::Values* values : {&initial, &parameters, &next, &results}) values->pop_back();
  }
}

}  // namespace tdl::autodiff
