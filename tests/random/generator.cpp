#include "tests/random/generator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <utility>

#include "base/text.h"
#include "tests/random/rules.h"
#include "tests/random/scope.h"

namespace tdl::testing {
namespace {

/// What the holes of one use of a rule stand for.
struct Bindings {
  std::map<char, Extent> extents;
  std::map<char, std::string> names;
  Shape wanted;
  std::optional<Variable> changed;
};

double elements_in(const Shape& shape) {
  double count = 1;
  for (const Extent& extent : shape) count *= extent.estimate;
  return count;
}

std::string text_of(const Shape& shape, std::string_view separator = ", ") {
  std::vector<std::string> sizes;
  for (const Extent& extent : shape) sizes.push_back(extent.text);
  return join(sizes, separator);
}

/// `formula` is a sum or a product of letters and numbers.
Extent extent_from(std::string_view formula, const Bindings& bindings) {
  if (formula.size() == 1 && std::isupper(formula[0]) != 0) return bindings.extents.at(formula[0]);
  Extent extent{"", 0};
  double term = 1;
  for (const char letter : formula) {
    if (std::isupper(letter) != 0) {
      extent.text += bindings.extents.at(letter).text;
      term *= bindings.extents.at(letter).estimate;
      continue;
    }
    extent.text += letter;
    if (std::isdigit(letter) != 0) term *= letter - '0';
    if (letter == '+') extent.estimate += std::exchange(term, 1);
  }
  return {formula.size() == 1 ? extent.text : "(" + extent.text + ")", extent.estimate + term};
}

Shape shape_from(std::string_view formulas, const Bindings& bindings) {
  if (formulas == "*") return bindings.wanted;
  Shape shape;
  for (const std::string& formula : split(formulas, ",")) shape.push_back(extent_from(formula, bindings));
  return shape;
}

bool unify(std::string_view formulas, Bindings& bindings) {
  if (formulas == "*") return true;
  const std::vector<std::string> sizes = split(formulas, ",");
  if (sizes.size() != bindings.wanted.size()) return false;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].size() > 1 || std::isupper(sizes[axis][0]) == 0) return false;
    const Extent& extent = bindings.wanted[axis];
    if (bindings.extents.emplace(sizes[axis][0], extent).first->second != extent) return false;
  }
  return true;
}

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : seed_(seed), dice_(seed), scope_(dice_) {}

  Fragment program() {
    scope_.type = dice_.percent(55) ? "f64" : "f32";
    Fragment source{fmt::format("# seed={}", seed_)};
    source += sizes();
    Fragment function{"def f("};
    function += parameters();
    function += ") {\n";
    std::vector<Variable> defined;
    for (std::size_t count = 1 + dice_.below(3); count > 0; --count) {
      function += definition(count == 1);
      defined.push_back(scope_.tensors.back());
    }
    function += "    (";
    for (const Variable& variable : defined) {
      const bool is_used = std::ranges::find(scope_.tensors, variable.name, &Variable::name)->is_used;
      if (!is_used || dice_.percent(20)) function += Fragment{variable.name + ",", {}, "", {""}};
    }
    function += ")\n}\n";

    const std::string text = to_string(function);
    for (const std::string module : {"linalg", "nn", "random", "vision"}) {
      if (text.find(module + ".") != std::string::npos)
        source += Fragment{"import " + module + "\n", {}, "", {""}};
    }
    if (text.find("Pair") != std::string::npos)
      source += Fragment{"struct Pair { first, second }\n", {}, "", {""}};
    return source += function;
  }

 private:
  Fragment sizes() {
    // Either side of the widths of vectors, of register and cache tiles, of a sum's blocks, and of the work
    // that is worth threads.
    const std::vector<std::vector<int>> pools{
        {0, 1, 2, 3, 5},       {1, 2, 3, 4, 5},     {2, 3, 5, 7, 13},       {3, 4, 7, 8, 9},
        {6, 8, 15, 16, 17},    {1, 5, 12, 23, 25},  {2, 6, 31, 32, 33},     {3, 24, 47, 63, 64, 65},
        {2, 7, 127, 128, 129}, {1, 3, 11, 97, 257}, {2, 3, 19, 2047, 2049}, {1, 2, 4, 20'011},
        {4, 20, 40, 260},      {9, 18, 34}};
    const std::vector<int> pool = dice_.pick(pools);
    budget_ = pool.back() > 33 && dice_.percent(50) ? 300'000 : 30'000;
    Fragment line;
    for (const std::string name : {"A", "B", "C"}) {
      const int size = dice_.pick(pool);
      sizes_.push_back({name, static_cast<double>(std::max(size, 1))});
      Fragment number{std::to_string(size)};
      for (const int smaller : {1, 2, 3, 5, 9, 17, 33, 65, 129}) {
        if (smaller < size) number.simpler.push_back(std::to_string(smaller));
      }
      (line += " " + name + "=") += number;
    }
    return line += "\n";
  }

  Fragment parameters() {
    Fragment list;
    const auto add = [&](const std::string& name, const std::string& type, const Shape& shape) {
      const std::string sizes = shape.empty() ? "" : "[" + text_of(shape) + "]";
      list += Fragment{fmt::format("{}: {}{}, ", name, type, sizes), {}, "", {""}};
      if (type != "i64") scope_.tensors.push_back({name, shape, true, true});
    };
    add("s", scope_.type, {});
    for (const Extent& size : sizes_)
      add({static_cast<char>(std::tolower(size.text[0]))}, scope_.type, {size});
    for (const std::string name : {"x", "y", "z"}) {
      Shape shape(dice_.percent(75) ? 2 : 3);
      for (Extent& extent : shape) extent = dice_.percent(90) ? dice_.pick(sizes_) : constant_extent();
      while (elements_in(shape) > budget_ / 4)
        *std::ranges::max_element(shape, {}, &Extent::estimate) = {"2", 2};
      add(name, scope_.type, shape);
    }
    for (const Extent& size : sizes_) add("to_" + size.text, "i64", {size});
    add("n", "i64", {});
    return list;
  }

  Extent constant_extent() {
    const int size = dice_.pick<int>({1, 2, 3, 3, 4, 5, 8, 17});
    return {std::to_string(size), static_cast<double>(size)};
  }

  Fragment definition(bool is_last) {
    fuel_ = dice_.pick<int>({2, 3, 4, 6, 9});
    const std::vector<Rule>& rules = grammar().floats;
    for (int attempt = 0;; ++attempt) {
      // Seeds take the rules in turn, so that a short run misses none.
      const bool is_due = is_last && attempt < 20;
      const Rule& rule = is_due ? rules[seed_ % rules.size()] : pick(rules);
      Bindings bindings;
      if (rule.shape == "*") bindings.wanted = scope_.pick_tensor().shape;
      if (!bind_extents(rule, bindings) || (!is_due && rule.shape.empty() && dice_.percent(70))) continue;
      const Shape shape = shape_from(rule.shape, bindings);
      if (elements_in(shape) > budget_) continue;
      const std::string name = fresh('v');
      Fragment statement{"    let " + name + " = ", {}, "", {""}};
      (statement += replaceable(expand(rule, bindings), shape)) += "\n";
      if (dice_.percent(4)) statement += Fragment{"    print(" + name + ")\n", {}, "", {""}};
      scope_.tensors.push_back({name, shape});
      return statement;
    }
  }

  std::string fresh(char letter) {
    const std::string name = letter + std::to_string(++names_);
    return name == "u8" || name == "i32" || name == "i64" ? fresh(letter) : name;
  }

  const Rule& pick(const std::vector<Rule>& rules) {
    int total = 0;
    for (const Rule& rule : rules) total += rule.weight;
    int position = static_cast<int>(dice_.below(total));
    return *std::ranges::find_if(rules, [&](const Rule& rule) { return (position -= rule.weight) < 0; });
  }

  /// Draws the extents that are still free, mostly from a tensor in scope. Fails if the work is too much.
  bool bind_extents(const Rule& rule, Bindings& bindings) {
    Shape model = scope_.pick_tensor().shape;
    if (dice_.percent(70)) std::ranges::reverse(model);
    for (const char letter : std::string_view("PQRS")) {
      const auto mentions = [&](char before) {
        return rule.text.find(std::string{before, letter}) != std::string::npos;
      };
      if (bindings.extents.contains(letter) || std::ranges::none_of(std::string_view("$[,< "), mentions))
        continue;
      const bool follows = !model.empty() && dice_.percent(80);
      bindings.extents[letter] = follows             ? model.back()
                                 : dice_.percent(75) ? dice_.pick(sizes_)
                                                     : constant_extent();
      if (follows) model.pop_back();
    }
    double work = scope_.trips() * (rule.shape == "*" ? elements_in(bindings.wanted) : 1);
    for (const auto& [letter, extent] : bindings.extents) work *= extent.estimate;
    for (const char factor : rule.work) work *= extent_from({&factor, 1}, bindings).estimate;
    return work <= budget_;
  }

  /// Uses one of `rules`, unless the fuel is spent or none fits.
  std::optional<Fragment> derive(const std::vector<Rule>& rules, const Bindings& given) {
    if (fuel_ <= 0) return std::nullopt;
    for (int attempt = 0; attempt < 20; ++attempt) {
      const Rule& rule = pick(rules);
      Bindings bindings = given;
      if (unify(rule.shape, bindings) && bind_extents(rule, bindings)) return expand(rule, bindings);
    }
    return std::nullopt;
  }

  std::string plain_tensor(const Shape& shape, bool of_parameter) {
    if (shape.empty()) return scope_.element(of_parameter);
    const std::size_t outer = scope_.indices.size();
    std::vector<std::string> ranges;
    for (const Extent& extent : shape) {
      scope_.indices.push_back({fresh('i'), {extent}});
      ranges.push_back(scope_.indices.back().name + " in 0.." + extent.text);
    }
    const std::string element = scope_.element(of_parameter);
    scope_.indices.resize(outer);
    return fmt::format("[{} for {}]", element, join(ranges, ", "));
  }

  Fragment replaceable(Fragment tensor, const Shape& shape) {
    tensor.sort = "[" + text_of(shape) + "]";
    tensor.simpler = {shape.empty() ? "s" : fmt::format("full(({},), s)", text_of(shape))};
    const auto same = std::ranges::find(scope_.tensors, shape, &Variable::shape);
    if (same != scope_.tensors.end()) tensor.simpler.push_back(same->name);
    if (!tensor.parts.empty()) tensor.simpler.push_back(plain_tensor(shape, true));
    return tensor;
  }

  Fragment tensor(const Shape& shape) {
    std::optional<Fragment> made =
        dice_.percent(75) ? derive(grammar().floats, {.wanted = shape}) : std::nullopt;
    if (!made) made = {shape.empty() ? "" : scope_.tensor_of(shape)};
    if (made->text.empty() && made->parts.empty()) made = {plain_tensor(shape, false)};
    return replaceable(*made, shape);
  }

  Fragment update(const Variable& variable) {
    fuel_ = std::max(fuel_, updates_++ < 3 ? 1 : 0);
    Fragment made = derive(grammar().updates, {{}, {{'v', variable.name}}, variable.shape, variable})
                        .value_or(Fragment{variable.name + " *= 0.9"});
    return {made.text, made.parts, "change of " + variable.name, {"()"}};
  }

  Fragment condition() {
    const std::string index = scope_.any_index();
    const std::string plain =
        dice_.percent(50) ? index + " <= " + scope_.any_index() : scope_.element(false) + " > 0.1234";
    const Fragment made = derive(grammar().conditions, {}).value_or(Fragment{plain});
    return {made.text, made.parts, "condition", {"true", "false", "s > 0"}};
  }

  Fragment integer() {
    const std::optional<Fragment> derived = dice_.percent(40) ? derive(grammar().integers, {}) : std::nullopt;
    const Fragment made = derived ? *derived : Fragment{scope_.integer()};
    return {made.text, made.parts, "integer", {"i64(1)", "n"}};
  }

  Fragment extreme() {
    fuel_ = std::max(fuel_, dice_.percent(45) ? 1 : 0);
    const Fragment made =
        derive(grammar().extremes, {})
            .value_or(Fragment{dice_.percent(60) ? "i64(f32(" + scope_.element(true) + ") * 1e30)"
                                                 : scope_.integer()});
    return {made.text, made.parts, "extreme", {"i64(1)", "n", "i64(f32(s) * 1e30)"}};
  }

  const std::string& name(char letter, Bindings& bindings) {
    if (!bindings.names.contains(letter)) bindings.names[letter] = fresh(letter);
    return bindings.names[letter];
  }

  /// Acts on what is between the brackets of `$(…)`.
  std::string declare(std::string_view declaration, Bindings& bindings) {
    if (declaration[1] == '=') {
      bindings.extents[declaration[0]] = {name(declaration[2], bindings), 6};
      // As a size it is untyped, like the other extents.
      return fmt::format("len(arange({} % 7))", dice_.percent(50) ? scope_.any_index() : scope_.integer());
    }
    const Variable variable{name(declaration[0], bindings), shape_from(declaration.substr(2), bindings)};
    (declaration[1] == '<' ? scope_.indices : scope_.tensors).push_back(variable);
    if (declaration[1] == '!') bindings.changed = variable;
    return "";
  }

  Fragment fill(char hole, std::string_view argument, Bindings& bindings) {
    switch (hole) {
      case '(': return {declare(argument, bindings)};
      case '[': return tensor(shape_from(argument, bindings));
      case '<': return {scope_.index_within(extent_from(argument, bindings))};
      case 'F': return tensor({});
      case 'L':
      case 'D': return replaceable({scope_.element(hole == 'D')}, {});
      case 'C': return condition();
      case 'N': return integer();
      case 'X': return extreme();
      case 'I': return {scope_.any_index()};
      case 'U': return update(*bindings.changed);
      case 'T': return {scope_.type};
      default: return {std::isupper(hole) != 0 ? bindings.extents.at(hole).text : name(hole, bindings)};
    }
  }

  Fragment expand(const Rule& rule, Bindings& bindings) {
    --fuel_;
    const auto leave = [this, tensors = scope_.tensors.size(), indices = scope_.indices.size()] {
      scope_.tensors.resize(tensors);
      scope_.indices.resize(indices);
    };
    Fragment result;
    std::string_view rest = rule.text;
    for (std::size_t at = rest.find('$'); at != std::string::npos; at = rest.find('$')) {
      result += std::string(rest.substr(0, at));
      const char hole = rest[at + 1];
      rest.remove_prefix(at + 2);
      std::string_view argument;
      if (const std::size_t bracket = std::string_view("([<").find(hole); bracket != std::string::npos) {
        argument = rest.substr(0, rest.find(")]>"[bracket]));
        rest.remove_prefix(argument.size() + 1);
      }
      if (hole == '.') {
        leave();
      } else {
        result += fill(hole, argument, bindings);
      }
    }
    leave();
    return result += std::string(rest);
  }

  std::uint64_t seed_;
  Dice dice_;
  Scope scope_;
  Shape sizes_;
  double budget_ = 0;  // the most trips of any one nest
  int fuel_ = 0;       // the rules that the present statement may still use
  int updates_ = 0;
  int names_ = 0;
};

}  // namespace

Fragment generate(std::uint64_t seed) { return Generator(seed).program(); }

}  // namespace tdl::testing
