#include "driver/gradient_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "backend/interpreter/interpreter.h"
#include "driver/gradient.h"
#include "driver/gradient_objective.h"
#include "driver/pipeline.h"
#include "ir/queries.h"
#include "ir/transforms/simplify.h"
#include "ir/verifier.h"
#include "runtime/dist/handler.h"

namespace tdl::driver {
namespace {

using ir::Value;

constexpr double relative_tolerance = 1e-5;
/// The rounding error allowed in one value of the function, relative to its size or to 1.
constexpr double rounding_error = 1e-14;
/// The first suits most functions. The others get past a large value or heavy cancellation, and a kink that
/// is very near.
constexpr double usual_step = 1e-6, long_step = 1e-4, short_step = 1e-8;
/// About a second on the interpreter. A function too large to check whole in this is sampled.
constexpr std::int64_t operation_budget = 200'000'000;
constexpr std::int64_t fewest_samples = 8;
constexpr std::int64_t most_samples = 1000;

struct Interval {
  double low, high;
};

/// Random arguments come from the first of these on which the function has a value: `log` needs the second
/// and `acosh` the third.
constexpr std::array<Interval, 3> intervals{{{-1, 1}, {0.1, 0.9}, {1.1, 2}}};

ir::Function prepared(const ir::Function& function) {
  ir::Function result = prepare_for_interpreter(ir::simplify(function));
  ir::verify(result);
  return result;
}

std::string index_text(const Tensor& tensor, std::int64_t position) {
  std::string text;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0; position /= tensor.shape[axis]) {
    text = fmt::format("{}{}{}", position % tensor.shape[axis], text.empty() ? "" : ", ", text);
  }
  return text.empty() ? text : "[" + text + "]";
}

bool agree(double a, double b, double noise) {
  return std::abs(a - b) <= relative_tolerance * std::min(std::abs(a), std::abs(b)) + noise;
}

class GradientCheck {
 public:
  GradientCheck(const ir::Function& function, const Host& host)
      : function_(function),
        objective_(scalar_objective(function)),
        evaluator_(prepared(objective_)),
        host_{runtime::with_dist({}), host.interrupt} {
    for (const Value& parameter : function.body.parameters) {
      if (is_size_variable(parameter)) names_.push_back(parameter.name());
    }
    size_count_ = names_.size();
    for (const ir::Parameter& parameter : function.parameters) {
      const bool is_leaf = parameter.structure.kind == Structure::Kind::leaf;
      for (const std::string& path : parameter.structure.leaf_paths()) {
        names_.push_back(is_leaf ? parameter.name : parameter.name + "." + path);
      }
    }
  }

  std::string run(const std::vector<std::optional<Tensor>>& given) {
    const ir::Function gradient = prepared(gradient_function(objective_));
    interpreter::Statistics cost;
    for (const Interval& interval : intervals) {
      choose_arguments(given, interval);
      value_ = interpreter::run(evaluator_, arguments_, host_, &cost)[0].get(0).as_float();
      if (std::isfinite(value_)) break;
    }
    if (!std::isfinite(value_)) {
      throw Error(
          fmt::format("`{}` gives NaN at these arguments, so it has no gradient to check", function_.name),
          function_.location, {{Note::Kind::help, "give arguments in its domain, as NAME=VALUE", {}}});
    }

    const std::vector<Tensor> outputs = interpreter::run(gradient, arguments_, host_);
    auto output = outputs.begin() + 1;
    const std::int64_t samples = std::clamp(
        operation_budget / (2 * cost.operations + 1) / std::ssize(outputs), fewest_samples, most_samples);
    std::string report;
    std::vector<Tensor> gradients;
    std::size_t position = size_count_;
    for (const ir::Values& leaves : parameter_leaves(function_)) {
      const bool is_differentiated = std::ranges::any_of(leaves, is_float, &Value::element);
      for (const Value& leaf : leaves) {
        if (is_float(leaf.element()))
          report += check_leaf(position, gradients.emplace_back(*output), samples);
        output += is_differentiated ? 1 : 0;
        ++position;
      }
    }
    check_forward_mode(gradients);
    return report;
  }

 private:
  double uniform(const Interval& interval) {
    // The standard fixes the generator's bits, but not what its distributions make of them.
    const double unit = std::ldexp(static_cast<double>(generator_() >> 11U), -53);
    return interval.low + unit * (interval.high - interval.low);
  }

  Tensor random_tensor(std::vector<std::int64_t> shape, const Interval& interval) {
    Tensor tensor = Tensor::allocate(ElementType::f64, std::move(shape));
    std::generate_n(tensor.as<double>(), tensor.count(), [&] { return uniform(interval); });
    return tensor;
  }

  void choose_arguments(const std::vector<std::optional<Tensor>>& given, const Interval& interval) {
    const ir::Values& parameters = function_.body.parameters;
    arguments_.assign(parameters.size(), {});
    for (std::size_t k = 0; k < parameters.size(); ++k) {
      if (given[k]) {
        arguments_[k] = given[k]->clone();
      } else if (k < size_count_) {
        // They fall, since a window's sizes tend to follow those of what it slides over.
        const auto size = static_cast<std::int64_t>(size_count_ - k) + 2;
        arguments_[k] =
            Tensor::of(Scalar::from_integer(ElementType::i64, parameters[k].op()->sizes[0].offset() + size));
      } else if (!is_float(parameters[k].element())) {
        throw Error(fmt::format("`{}` is {}, and only floats are chosen at random", names_[k],
                                to_string(parameters[k].type())),
                    function_.location,
                    {{Note::Kind::help,
                      fmt::format("give it, as {}=VALUE", names_[k].substr(0, names_[k].find('.'))),
                      {}}});
      }
    }
    const auto value_of = [&](const Value& integer) {
      return arguments_.at(std::ranges::find(parameters, integer) - parameters.begin()).get(0).as_integer();
    };
    for (std::size_t k = 0; k < parameters.size(); ++k) {
      if (given[k] || !is_float(parameters[k].element())) continue;
      std::vector<std::int64_t> shape;
      for (const ir::Size& size : parameters[k].type().shape) shape.push_back(size.evaluate(value_of));
      arguments_[k] = random_tensor(shape, interval);
    }
  }

  double central_difference(double& element, double step) {
    const double original = element;
    const std::array points{original + step, original - step};
    std::array<double, 2> values{};
    for (std::size_t side = 0; side < 2; ++side) {
      element = points[side];
      values[side] = interpreter::run(evaluator_, arguments_, host_)[0].get(0).as_float();
    }
    element = original;
    return (values[0] - values[1]) / (points[0] - points[1]);
  }

  struct Comparison {
    double estimate;
    bool agrees;
  };

  /// A short step's rounding error can hide a wrong gradient, so the verdict is the most precise one that can
  /// be trusted. `largest` is the magnitude of the leaf's gradient.
  Comparison compare(double& element, double derived, double largest) {
    const double scale = std::max(1.0, std::abs(element));
    const auto noise = [&](double step) { return rounding_error * (1 + std::abs(value_)) / (step * scale); };
    const auto with = [&](double step) {
      const double estimate = central_difference(element, step * scale);
      return Comparison{estimate, agree(derived, estimate, noise(step))};
    };
    const Comparison usual = with(usual_step);
    if (usual.agrees && noise(usual_step) <= 10 * relative_tolerance * largest) return usual;
    const Comparison coarse = with(long_step);
    const bool is_smooth = agree(coarse.estimate, with(2 * long_step).estimate, noise(long_step)) &&
                           agree(coarse.estimate, usual.estimate, noise(usual_step));
    if (coarse.agrees || is_smooth) return coarse;
    if (usual.agrees) return usual;
    const Comparison fine = with(short_step);
    return fine.agrees ? fine : usual;
  }

  std::string check_leaf(std::size_t parameter, const Tensor& gradient, std::int64_t samples) {
    const Tensor& argument = arguments_[parameter];
    const std::int64_t count = argument.count();
    samples = std::min(samples, count);
    double largest_error = 0;
    double largest = 0;
    for (const double derived : std::span(gradient.as<double>(), count))
      largest = std::isfinite(derived) ? std::max(largest, std::abs(derived)) : largest;
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      // One from each of `samples` equal stretches.
      const std::int64_t first = sample * count / samples;
      const std::int64_t stretch = (sample + 1) * count / samples - first;
      const std::int64_t position = first + static_cast<std::int64_t>(generator_() % stretch);
      double& element = argument.as<double>()[position];
      if (!std::isfinite(element)) continue;
      const double derived = gradient.get(position).as_float();
      const auto [estimate, agrees] = compare(element, derived, largest);
      if (!agrees) refuse(names_[parameter] + index_text(argument, position), element, derived, estimate);
      largest_error = std::max(largest_error, std::abs(derived - estimate));
    }
    return fmt::format("{}: ok, {} of {} element{} checked, largest difference {:.1e}\n", names_[parameter],
                       samples, count, count == 1 ? "" : "s", largest_error);
  }

  [[noreturn]] void refuse(const std::string& element, double at, double derived, double estimate) const {
    throw Error(fmt::format("the gradient of `{}` for {} is {:.9g}, but central differences give {:.9g}",
                            function_.name, element, derived, estimate),
                function_.location,
                {{Note::Kind::note, fmt::format("{} is {:.9g}", element, at), {}},
                 {Note::Kind::note,
                  "they also differ at a kink, past a `stop_gradient`, and for a rule that is not the "
                  "true derivative",
                  {}}});
  }

  /// One direction tests every element, sampled or not, against a derivative that shares no sweep with it.
  void check_forward_mode(const std::vector<Tensor>& gradients) {
    std::vector<Tensor> arguments = arguments_;
    double reverse = 0;
    double magnitude = 1;
    for (const Tensor& gradient : gradients) {
      const Tensor& direction = arguments.emplace_back(random_tensor(gradient.shape, intervals[0]));
      for (std::int64_t position = 0; position < gradient.count(); ++position) {
        const double term = gradient.as<double>()[position] * direction.as<double>()[position];
        reverse += term;
        magnitude += std::abs(term);
      }
    }
    const double forward =
        interpreter::run(prepared(directional_derivative(objective_)), arguments, host_)[0].get(0).as_float();
    if (std::abs(forward - reverse) <= 1e-8 * magnitude) return;
    throw Error(fmt::format("along a random direction, the derivative of `{}` is {:.9g} by reverse mode, but "
                            "{:.9g} by forward mode",
                            function_.name, reverse, forward),
                function_.location);
  }

  const ir::Function& function_;
  const ir::Function objective_;
  const ir::Function evaluator_;
  const Host host_;                 // silent, since the function runs many times
  std::vector<std::string> names_;  // of the body's parameters
  std::size_t size_count_ = 0;
  std::mt19937_64 generator_;
  std::vector<Tensor> arguments_;
  double value_ = 0;
};

}  // namespace

std::string check_gradient(const ir::Function& function, const std::vector<std::optional<Tensor>>& arguments,
                           const Host& host) {
  if (std::ranges::none_of(function.body.results, is_float, &Value::element)) {
    throw Error(fmt::format("`{}` returns no float, so it has no gradient to check", function.name),
                function.location);
  }
  return GradientCheck(function, host).run(arguments);
}

}  // namespace tdl::driver
