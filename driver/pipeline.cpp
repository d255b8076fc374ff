#include "driver/pipeline.h"

#include "autodiff/differentiate.h"
#include "ir/transforms/ownership.h"
#include "ir/transforms/simplify.h"

namespace tdl::driver {
namespace {

class Passes {
 public:
  Passes(ir::Function function, const Observer& observe) : function_(std::move(function)), observe_(observe) {
    if (observe_) observe_("elaborate", function_);
  }

  template <typename Pass, typename... Arguments>
  void run(std::string_view name, Pass pass, const Arguments&... arguments) {
    function_ = pass(function_, arguments...);
    if (observe_) observe_(name, function_);
  }

  const ir::Function& result() const { return function_; }

 private:
  ir::Function function_;
  const Observer& observe_;
};

}  // namespace

ir::Function prepare_for_interpreter(const ir::Function& function, const Observer& observe) {
  Passes passes(function, observe);
  passes.run("differentiate", autodiff::differentiate);
  passes.run("ownership", ir::insert_copies);
  return passes.result();
}

ir::Function prepare_for_printing(const ir::Function& function, const Observer& observe) {
  Passes passes(function, observe);
  passes.run("differentiate", autodiff::differentiate);
  passes.run("simplify", ir::simplify);
  return passes.result();
}

ir::Function prepare_native(const ir::Function& function, const loops::Machine& /*machine*/,
                            const Observer& observe) {
  Passes passes(function, observe);
  passes.run("differentiate", autodiff::differentiate);
  passes.run("simplify", ir::simplify);
  passes.run("ownership", ir::insert_copies);
  return passes.result();
}

}  // namespace tdl::driver
