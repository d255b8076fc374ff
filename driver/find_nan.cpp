#include "driver/find_nan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "autodiff/differentiate.h"
#include "backend/cpu/nan_log.h"
#include "base/text.h"
#include "driver/runnable.h"
#include "ir/transforms/simplify.h"
#include "ir/transforms/stamp_nans.h"
#include "runtime/dist/handler.h"

namespace tdl::driver {
namespace {

using ir::NanSite;
using ir::Primitive;

/// A NaN that the user would see.
struct Sighting {
  double value;
  std::string place;
};

std::string position_text(std::span<const std::int64_t> index) {
  std::vector<std::string> parts;
  for (const std::int64_t each : index) parts.push_back(std::to_string(each));
  return "[" + join(parts, ", ") + "]";
}

void look_for_nan(std::span<const Tensor> leaves, std::string_view what) {
  for (const Tensor& leaf : leaves) {
    const std::optional<std::int64_t> found = ir::first_nan(leaf);
    if (!found) continue;
    std::vector<std::int64_t> index(leaf.shape.size());
    std::int64_t rest = *found;
    for (std::size_t axis = index.size(); axis-- > 0; rest /= leaf.shape[axis])
      index[axis] = rest % leaf.shape[axis];
    throw Sighting{leaf.get(*found).as_float(),
                   index.empty() ? std::string(what) : fmt::format("{}, at {}", what, position_text(index))};
  }
}

std::string formula(Primitive primitive, const std::vector<std::string>& operands) {
  static const std::map<Primitive, std::string_view> signs{
      {Primitive::add, "+"},    {Primitive::subtract, "-"}, {Primitive::multiply, "*"},
      {Primitive::chain, "*"},  {Primitive::divide, "/"},   {Primitive::floor_divide, "//"},
      {Primitive::modulo, "%"}, {Primitive::power, "**"}};
  if (!signs.contains(primitive)) return fmt::format("{}({})", name_of(primitive), join(operands, ", "));
  return fmt::format("{} {} {}", operands[0], signs.at(primitive), operands[1]);
}

/// Words one entry of the log.
class Report {
 public:
  Report(const NanSite& site, std::span<const std::uint64_t> words, const ir::TracedIndices& indices)
      : site_(site), op_(*site.op) {
    std::unordered_map<ir::Value, std::int64_t> counts;
    for (std::size_t k = 0; k < site.counters.size(); ++k) {
      const NanSite::Counter& counter = site.counters[k];
      const auto trip = static_cast<std::int64_t>(words[k]);
      if (const ir::TracedIndices::Index* index = indices.find(counter.name)) {
        counts[index->counter] = trip;
        add_index(*index, counts);
      } else if (counter.is_sequential) {
        loops_.push_back({Note::Kind::note, fmt::format("in trip {} of a loop here, counting from 0", trip),
                          counter.loop});
      } else {
        element_.push_back(trip);
      }
    }
    for (const std::uint64_t word : words.subspan(site.counters.size(), site.operand_count))
      operands_.push_back(to_string(Scalar::from_float(op_.types[0].element, std::bit_cast<double>(word))));
  }

  Error error(const Sighting& sighting, const Location& otherwise) const {
    std::vector<Note> notes;
    if (!indices_.empty()) notes.push_back({Note::Kind::note, "with " + join(indices_, ", ")});
    if (!element_.empty()) notes.push_back({Note::Kind::note, "at element " + position_text(element_)});
    notes.insert(notes.end(), loops_.begin(), loops_.end());
    for (const Location& call : ir::calls_of(op_.location))
      notes.push_back({Note::Kind::note, "in this call", call});
    notes.push_back({Note::Kind::note, "it reached " + sighting.place});
    constexpr std::array passes{"", " in a tangent", " in the backward pass"};
    return Error(cause(passes.at(static_cast<std::size_t>(ir::pass_of(op_.location)))),
                 op_.location.file ? op_.location : otherwise, std::move(notes));
  }

 private:
  void add_index(const ir::TracedIndices::Index& index,
                 const std::unordered_map<ir::Value, std::int64_t>& counts) {
    bool is_known = true;
    const std::int64_t value = index.value.evaluate([&](const ir::Value& part) {
      const auto found = counts.find(part);
      is_known = is_known && found != counts.end();
      return found == counts.end() ? 1 : found->second;
    });
    indices_.push_back(
        is_known ? fmt::format("{} = {}", index.name, value)
                 : fmt::format("{} in its trip {}, counting from 0", index.name, counts.at(index.counter)));
  }

  std::string cause(std::string_view pass) const {
    if (site_.kind == NanSite::Kind::input) {
      const std::string& name = op_.names[0];
      return fmt::format("{} holds NaN from the start",
                         name.empty() ? "the program's data" : "`" + name + "`");
    }
    if (site_.kind != NanSite::Kind::primitive) {
      const bool is_product = op_.kind == ir::Kind::reduce && op_.reducer() == ir::Reducer::product;
      return fmt::format(
          "{} made NaN{}: {}", is_product ? "a product" : "a sum", pass,
          is_product ? "it has both 0 and inf" : "its terms hold both inf and -inf, or 0 * inf");
    }
    if (op_.primitive() == Primitive::select) return "this chooses the constant NaN";
    return fmt::format("`{}` made NaN{}", formula(op_.primitive(), operands_), pass);
  }

  const NanSite& site_;
  const ir::Operation& op_;
  std::vector<std::string> indices_;
  std::vector<std::int64_t> element_;
  std::vector<Note> loops_;
  std::vector<std::string> operands_;
};

}  // namespace

Tree run_finding_nan(const ir::Function& function, const ir::TracedIndices& indices,
                     const std::vector<Tensor>& arguments, const Target& target, const Host& host) {
  const ir::Stamped stamped = ir::stamp_nans(ir::simplify(autodiff::differentiate(function)), arguments);
  const Runnable runnable =
      make_runnable(stamped.function, target.kind == Target::Kind::llvm ? target : parse_target("llvm"));
  cpu::NanLog log;
  std::vector<Tensor> all = arguments;
  all.push_back(Tensor::of(Scalar::from_integer(ElementType::i64, std::bit_cast<std::int64_t>(&log))));

  // Each further run tells 65,536 times as many NaNs apart.
  constexpr int most_runs = 4;
  for (int run = 1;; ++run) {
    const auto perform = [&](const Effect& effect, std::span<const Tensor> leaves) {
      if (run == 1 || effect.kind >= Effect::Kind::join) host.perform(effect, leaves);
      if (runtime::job().size > 1) throw Error("a NaN can be traced only in a job of one process");
      if (effect.kind == Effect::Kind::print) look_for_nan(leaves, "a printed value");
      if (effect.kind == Effect::Kind::save) look_for_nan(leaves, "a saved value");
    };
    try {
      Tree result = runnable(all, {perform, host.interrupt});
      look_for_nan(result.leaves, "the result");
      return result;
    } catch (const Sighting& sighting) {
      if (!log.is_stamped(sighting.value) || run == most_runs) {
        throw Error(fmt::format("a NaN that no operation made reached {}", sighting.place), function.location,
                    {{Note::Kind::note, "it is a constant, or comes from a `+=` of both inf and -inf"}});
      }
      if (const auto words = log.find_or_narrow(sighting.value))
        throw Report(stamped.sites.at(words->front()), std::span(*words).subspan(1), indices)
            .error(sighting, function.location);
    }
  }
}

}  // namespace tdl::driver
