// What the REPL asks about names: help, completion, and functions to print.
#include <algorithm>

#include "frontend/elaborate/entry.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/session_state.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

/// A context that sees the session's bindings and the prelude.
struct Lookup {
  explicit Lookup(const Session::State& state) : context(*state.modules, bare) { state.declare_in(context); }
  /// It sees only the binding that `path` starts with.
  Lookup(const Session::State& state, std::string_view path) : context(*state.modules, bare) {
    state.declare_in(context, path.substr(0, path.find('.')));
  }

  const Module bare;
  Context context;
};

std::vector<std::string> members_of(const Value& value) {
  if (const auto* module = value.as<const Module*>()) return (*module)->public_names();
  return value.aggregate() != nullptr ? value.aggregate()->fields : std::vector<std::string>{};
}

/// The value of a name such as `p.weight` or `nn.relu`, if it has one. A library module need not be imported.
std::optional<Value> find(Context& context, const std::string& path) {
  const std::size_t dot = path.rfind('.');
  if (dot == std::string::npos) {
    if (is_bound(context, path)) return look_up(context, path);
    const Module* module = context.modules.library(path);
    return module != nullptr ? std::optional<Value>(module) : std::nullopt;
  }
  const std::optional<Value> base = find(context, path.substr(0, dot));
  const std::string name = path.substr(dot + 1);
  if (!base || std::ranges::count(members_of(*base), name) == 0) return std::nullopt;
  if (const auto* module = base->as<const Module*>()) return value_of(context, *(*module)->find(name));
  return base->aggregate()->children[*base->aggregate()->find(name)];
}

}  // namespace

ir::Function Session::elaborate(const std::string& name) const {
  Lookup lookup(*state_);
  const std::optional<Value> value = find(lookup.context, name);
  return elaborate_for_all_sizes(
      lookup.context, as_entry(lookup.context, value ? *value : look_up(lookup.context, name), name));
}

std::vector<std::string> Session::complete(const std::string& prefix) const {
  Lookup lookup(*state_);
  const std::size_t dot = prefix.rfind('.');
  std::vector<std::string> words;
  if (dot == std::string::npos) {
    words = visible_names(lookup.context);
    words.insert(words.end(), keywords().begin(), keywords().end());
    words.insert(words.end(), syntax::Jump::words.begin(), syntax::Jump::words.end());
    const std::vector<std::string> modules = library_modules();
    words.insert(words.end(), modules.begin() + 1, modules.end());
  } else if (const std::optional<Value> base = find(lookup.context, prefix.substr(0, dot))) {
    for (const std::string& member : members_of(*base)) words.push_back(prefix.substr(0, dot + 1) + member);
  }
  std::erase_if(words, [&](const std::string& word) { return !word.starts_with(prefix) || word == "_"; });
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
  return words;
}

std::optional<Description> Session::describe(const std::string& name) const {
  Lookup lookup(*state_, name);
  const std::optional<Value> value = find(lookup.context, name);
  if (!value) return std::nullopt;
  if (const auto* module = value->as<const Module*>()) return frontend::describe(**module);
  if (const auto* definition = value->as<Definition>()) return frontend::describe(*definition->node, name);
  if (const Global* global =
          state_->bindings.contains(name) ? nullptr : state_->modules->prelude().find(name)) {
    return frontend::describe(*global);
  }
  if (value->as<Element>() != nullptr) {
    return Description{Description::Kind::function, name, name + "(x)",
                       "An element type, and the cast to it."};
  }
  return Description{Description::Kind::constant, name, fmt::format("{}: {}", name, type_name(*value))};
}

}  // namespace tdl::frontend
