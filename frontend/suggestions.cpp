#include "frontend/suggestions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/spelling.h"

namespace tdl::frontend {
namespace {

struct Habit {
  std::string_view words;  // each has a space on both sides
  std::string_view advice;
};

constexpr auto keyword_habits = std::to_array<Habit>({
    {" break continue return ",
     "`break`, `continue` and `return` start a statement, as in `if c { break }`, in a definition that does "
     "not "
     "use the word as a name"},
    {" elif elseif ", "write `else if`"},
    {" lambda ", "a closure is `|x| x * x`"},
    {" function fn func ", "a function is `def name(x) { … }`"},
    {" class ", "a record type is `struct Name { field: f32[N] }`"},
    {" const ", "a constant is bound with `let`"},
    {" using ", "write `import name`"},
    {" assert ", "write `assert(condition, \"message\")`"},
    {" end ", "a body is in braces, and the last element is `x[-1]`"},
});

constexpr auto name_habits = std::to_array<Habit>({
    {" True TRUE ", "write `true`"},
    {" False FALSE ", "write `false`"},
    {" None nothing null ", "write `none`"},
    {" Inf ", "write `inf`"},
    {" NaN ", "write `nan`"},
    {" pass ", "an empty block is `{}`"},
    {" range ", "a range is `0..n`, as in `for i in 0..n`; `arange(n)` is a tensor"},
    {" enumerate zip ", "loop over an index: `for i in 0..n`"},
    {" np numpy jnp torch jax math ", "tensor functions need no module: write `sum(x)` or `exp(x)`"},
    {" float float32 Float32 single ", "the float types are `f32` and `f64`"},
    {" double float64 Float64 ", "write `f64`"},
    {" int int64 Int Int64 long ", "the integer types are `i64`, `i32` and `u8`"},
    {" int32 Int32 ", "write `i32`"},
    {" uint8 UInt8 ", "write `u8`"},
    {" complex64 cfloat ComplexF32 ", "write `c64`"},
    {" complex128 cdouble ComplexF64 ", "write `c128`"},
    {" Bool ", "write `bool`"},
    {" size length numel ", "`shape(x)` is the tuple of sizes"},
    {" dot ", "write `a @ b`"},
    {" pow power ", "write `x ** y`"},
    {" mod ", "write `a % b`"},
    {" concatenate cat hcat vcat hstack vstack ", "write `concat((a, b), axis)`"},
    {" clamp ", "write `clip(x, low, high)`"},
    {" array tensor asarray ", "a tensor is written `[1, 2, 3]`"},
    {" vmap einsum ", "write a comprehension: `[f(x[i]) for i in 0..n]`"},
    {" println disp printf ", "write `print(…)`"},
    {" rand randn ",
     "after `import random`, write `random.uniform(key, shape)` or `random.normal(key, shape)`"},
});

constexpr auto member_habits = std::to_array<Habit>({
    {" T mT t ", "transpose({})"},
    {" ndim dim ", "len(shape({}))"},
    {" size ", "shape({})"},
    {" astype to float ", "f32({})"},
    {" detach ", "stop_gradient({})"},
    {" view flatten ravel ", "reshape({}, (-1,))"},
    {" unsqueeze ", "expand_dims({}, axis)"},
    {" permute ", "permute_dims({}, axes)"},
    {" dot ", "{} @ y"},
    {" item copy clone ", "{}"},
    {" backward grad ", "grad(f)(arguments)"},
    {" append ", "concat(({}, [item]))"},
});

std::string_view advice_for(std::span<const Habit> habits, std::string_view word) {
  const std::string spaced = fmt::format(" {} ", word);
  for (const Habit& habit : habits) {
    if (habit.words.find(spaced) != std::string_view::npos) return habit.advice;
  }
  return "";
}

}  // namespace

std::span<const std::string_view> keywords() {
  static constexpr auto words = std::to_array<std::string_view>(
      {"def", "export", "struct", "import", "from", "let", "var", "for", "in", "while", "if", "else", "and",
       "or", "not", "true", "false", "none", "pullback"});
  return words;
}

bool is_keyword(std::string_view word) { return std::ranges::count(keywords(), word) > 0; }

std::string_view keyword_habit(std::string_view word) { return advice_for(keyword_habits, word); }

std::string_view name_habit(std::string_view name) {
  const std::string_view advice = advice_for(name_habits, name);
  return advice.empty() ? keyword_habit(name) : advice;
}

std::string_view keyword_argument_habit(std::string_view keyword,
                                        const std::vector<std::string>& parameters) {
  const auto has = [&](std::string_view name) { return std::ranges::count(parameters, name) > 0; };
  if ((keyword == "dim" || keyword == "dims") && has("axis")) return "write `axis`";
  if (keyword == "ddof" && has("correction")) return "write `correction`";
  if (keyword == "argnums" && has("wrt")) return "write `wrt`";
  return keyword == "dtype" ? "cast the result instead: `f64(zeros((3,)))`" : "";
}

std::string member_habit(std::string_view receiver, std::string_view member) {
  const std::string_view form = advice_for(member_habits, member);
  return form.empty() ? "" : fmt::format("write `{}`", fmt::format(fmt::runtime(form), receiver));
}

std::vector<Note> help(std::string_view message) {
  if (message.empty()) return {};
  return {{Note::Kind::help, std::string(message)}};
}

std::vector<Note> suggest(std::string_view name, const std::vector<std::string>& candidates,
                          std::string_view introduction) {
  constexpr std::size_t most_listed = 24;
  if (std::vector<Note> near = suggest_nearest(name, candidates); !name.empty() && !near.empty()) return near;
  if (candidates.empty() || candidates.size() > most_listed || introduction.empty()) return {};
  return help(fmt::format("{} `{}`", introduction, join(candidates, "`, `")));
}

std::string counted(std::size_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  return plural.empty() ? fmt::format("{} {}s", count, singular) : fmt::format("{} {}", count, plural);
}

}  // namespace tdl::frontend
