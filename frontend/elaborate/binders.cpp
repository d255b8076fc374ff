#include "frontend/elaborate/binders.h"

#include <algorithm>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/limits.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/free_names.h"
#include "ir/wrapping.h"

namespace tdl::frontend {
namespace {

/// A range, inside any calls of `reversed` and `progress`.
struct Source {
  const syntax::Range* range = nullptr;
  bool is_reversed = false;
  bool shows_progress = false;
};

/// With no range if `node` is anything else. Around a range `reversed` is syntax, which no name hides.
Source range_in(Context& context, const syntax::Node& node) {
  const auto* call = node->as<syntax::Call>();
  if (call == nullptr || call->arguments.size() != 1) return {node->as<syntax::Range>()};
  Source source = range_in(context, call->arguments[0]);
  if (source.range == nullptr) return {};
  if (syntax::text_of(call->callee->location) == "reversed") {
    source.is_reversed = !source.is_reversed;
    return source;
  }
  source.shows_progress =
      same_constant(evaluate(context, call->callee), prelude_function(context, "progress"));
  return source.shows_progress ? source : Source{};
}

bool depends_on(const syntax::Binder& binder, std::span<const syntax::Binder> earlier) {
  for (const syntax::Use& use : syntax::free_names(binder.source)) {
    const auto binds = [&](const syntax::Binder& other) { return other.pattern.name == use.name; };
    if (std::ranges::any_of(earlier, binds)) return true;
  }
  return false;
}

/// Whether a constant bound is the same at every call and trip. Otherwise an empty range is a normal end
/// case, as `1..N` is for some sizes.
bool is_fixed(Context& context, const syntax::Node& bound) {
  // A definition is checked for all sizes at once, so its constants do not come from a caller.
  const bool is_for_all_calls = context.errors != nullptr && context.guards == 0 &&
                                (context.activation == nullptr || context.activation->depth == 1);
  return std::ranges::all_of(syntax::free_names(bound), [&](const syntax::Use& use) {
    const std::optional<std::size_t> position = context.frame->find(use.name);
    return !position || (is_for_all_calls && (*context.frame)[*position].kind == Variable::Kind::constant);
  });
}

void warn_if_reversed(Context& context, const syntax::Range& range, const ir::Size& start,
                      const ir::Size& end) {
  if (context.in_library() || !start.constant() || !end.constant() || start.offset() <= end.offset() ||
      !is_fixed(context, range.begin) || !is_fixed(context, range.end))
    return;
  const auto at =
      context.at({range.begin->location.file, range.begin->location.begin, range.end->location.end});
  context.warn(fmt::format("the range {}..{} is reversed, so it is empty", start.offset(), end.offset()),
               help("a range only counts up: `reversed(0..n)` counts from `n - 1` down to 0"));
}

void add_range(Context& context, const Source& source, Nest& nest) {
  const syntax::Range& range = *source.range;
  const auto bound = [&](const syntax::Node& node) {
    const Value value = evaluate(context, node);
    const auto at = context.at(node->location);
    return as_size(context, value, "a range's bound");
  };
  nest.starts.push_back(bound(range.begin));
  const ir::Size end = bound(range.end);
  warn_if_reversed(context, range, nest.starts.back(), end);
  if (source.is_reversed) nest.lasts.emplace(nest.extents.size(), end - 1);
  nest.extents.push_back(end - nest.starts.back());
  nest.ranks.push_back(1);
}

void add_shape(Context& context, const syntax::Node& source, Nest& nest) {
  const Value shape = evaluate(context, source);
  if (shape.tuple() == nullptr) {
    context.fail_at(source->location,
                    fmt::format("a shape is a tuple of sizes, but this is {}", type_name(shape)),
                    help("write it with parentheses: `(2, 3)`, `(n,)` or `shape(x)`"));
  }
  for (const Value& size : *shape.tuple()) {
    nest.starts.emplace_back(0);
    nest.extents.push_back(as_size(context, size, "a size"));
  }
  nest.ranks.push_back(shape.tuple()->size());
  context.check_rank(nest.extents.size());
}

Values evaluate_tuple(Context& context, const syntax::Node& source) {
  const Value value = evaluate(context, source);
  if (value.tuple() != nullptr) return *value.tuple();
  const bool is_count = is_scalar(value);
  context.fail_at(source->location,
                  fmt::format("`for` runs over a range or a tuple, but this is {}", type_name(value)),
                  help(is_count ? fmt::format("write `0..{}`", syntax::excerpt(source->location))
                                : "run over its indices: `for i in 0..len(x)`"));
}

/// The counter of a loop that may stop is behind a `bound`.
void trace_index(ir::TracedIndices& trace, std::string name, const ir::Size& trip, const ir::Size& value) {
  const auto counter_of = [](const ir::Value& part) {
    return part.op()->kind == ir::Kind::bound ? part.op()->sizes[0] : ir::Size(part);
  };
  if (const auto counter = trip.substitute(counter_of).variable())
    trace.add({std::move(name), *counter, value.substitute(counter_of)});
}

}  // namespace

ir::Values Nest::make_indices(const Context& context) const {
  ir::Values indices = ir::make_indices(extents);
  std::size_t next = 0;
  for (std::size_t k = 0; k < binders.size(); ++k) {
    const std::string& name = binders[k].pattern.name;
    const bool is_named = name != "_" && !(context.in_library() && binders[k].is_spread);
    for (std::size_t axis = 0; axis < ranks[k]; ++axis, ++next) {
      if (is_named) indices[next].suggest_name(ranks[k] == 1 ? name : fmt::format("{}{}", name, axis));
    }
  }
  return indices;
}

void Nest::bind(Context& context, const ir::Sizes& trip) const {
  std::size_t next = 0;
  for (std::size_t k = 0; k < binders.size(); ++k) {
    ir::Sizes index;
    const syntax::Pattern& pattern = binders[k].pattern;
    for (; index.size() < ranks[k]; ++next) {
      index.push_back(lasts.contains(next) ? lasts.at(next) - trip[next] : starts[next] + trip[next]);
      if (context.trace != nullptr && !context.in_library() && pattern.name != "_")
        trace_index(
            *context.trace,
            binders[k].is_spread ? fmt::format("{}[{}]", pattern.name, index.size() - 1) : pattern.name,
            trip[next], index.back());
    }
    context.frame->declare(pattern.name, binders[k].is_spread ? tuple_of_sizes(index) : untyped(index[0]),
                           Variable::Kind::index, &pattern.location);
  }
}

void Nest::count_without_wrapping(const Context& context) {
  constexpr long double word = 0x1p63L;
  const ir::Sizes& facts = context.builder.facts();
  for (std::size_t k = 0; k < extents.size(); ++k) {
    const ir::Size end = starts[k] + extents[k];
    if (starts[k].constant() && end.constant()) {
      if (end.offset() < starts[k].offset() && extents[k].offset() >= 0) extents[k] = 0;
      if (end.offset() > starts[k].offset() && extents[k].offset() < 0) extents[k] = INT64_MAX;
    }
    // A count a little past the largest integer is negative, and so rightly no trips.
    const ir::Range range = ir::range_of(extents[k], facts);
    if (range.least >= -word && range.greatest < 1.5L * word) continue;
    const ir::Size begin = ir::wrapped(starts[k]);
    extents[k] = begin == 0 ? ir::wrapped(end) : maximum(ir::wrapped(end), begin) - begin;
  }
}

bool Nest::is_never_empty(const Context& context) const {
  return std::ranges::all_of(
      extents, [&](const ir::Size& extent) { return context.builder.proves_non_negative(extent - 1); });
}

Nest evaluate_nest(Context& context, const std::vector<syntax::Binder>& binders, std::size_t first,
                   bool is_loop) {
  const auto confined = context.confine("what a `for` runs over");
  Nest nest{.end = first};
  for (; nest.end < binders.size() && !nest.items && !nest.shows_progress; ++nest.end) {
    const syntax::Binder& binder = binders[nest.end];
    const Source source = binder.is_spread ? Source{} : range_in(context, binder.source);
    const syntax::Range* range = source.range;
    const bool is_rectangular = (range != nullptr && !source.shows_progress) || binder.is_spread;
    if (nest.end > first && (!is_rectangular || depends_on(binder, nest.binders))) break;
    nest.binders = std::span(binders).subspan(first, nest.end + 1 - first);
    nest.shows_progress = source.shows_progress;
    if (nest.shows_progress && !is_loop)
      context.fail_at(binder.source->location, "`progress` is an effect, so it needs a `for` loop");
    if ((range != nullptr || binder.is_spread) && binder.pattern.name.empty()) {
      context.fail_at(binder.pattern.location, "an index is one name",
                      help("write `for i in 0..m, j in 0..n`, or `for *i in shape`"));
    }
    if (binder.is_spread) {
      add_shape(context, binder.source, nest);
    } else if (range != nullptr) {
      add_range(context, source, nest);
    } else {
      nest.items = evaluate_tuple(context, binder.source);
    }
  }
  return nest;
}

void unroll(Context& context, const Nest& nest, const std::function<void()>& trip) {
  const Override guarded(context.guards, context.guards + 1);
  for (const Value& item : nest.items.value_or(Values{})) {
    const Scope scope(*context.frame);
    bind_pattern(context, nest.binders[0].pattern, item, Variable::Kind::index);
    trip();
  }
  if (nest.items) return;

  std::int64_t count = 1;
  for (const ir::Size& extent : nest.extents) {
    if (!extent.constant()) {
      context.fail(fmt::format("a tuple's length is fixed at compile time, but this range has {} elements",
                               to_string(extent)),
                   help("an array may have any length: `[e for i in 0..n]`"));
    }
    const auto most = std::int64_t(limits::unrolling) + 1;
    count = std::min(count * std::clamp<std::int64_t>(*extent.constant(), 0, most), most);
  }
  if (std::size_t(count) > limits::unrolling) {
    context.fail(fmt::format("this unrolls past the limit of {} elements", limits::unrolling),
                 help("use an array: `[e for i in 0..n]`"));
  }
  ir::Sizes point(nest.extents.size());
  for (std::int64_t k = 0; k < count; ++k) {
    std::int64_t rest = k;
    for (std::size_t axis = point.size(); axis-- > 0; rest /= *nest.extents[axis].constant())
      point[axis] = rest % *nest.extents[axis].constant();
    const Scope scope(*context.frame);
    nest.bind(context, point);
    trip();
  }
}

}  // namespace tdl::frontend
