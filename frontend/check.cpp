#include "frontend/check.h"

#include <algorithm>

#include "frontend/elaborate/entry.h"
#include "frontend/elaborate/names.h"
#include "frontend/syntax/references.h"

namespace tdl::frontend {
namespace {

/// Elaboration never sees a generic function that nothing calls, or a branch that constants rule out.
void warn_of_unknown_names(Modules& modules, const Module& module, const std::vector<Diagnostic>& errors) {
  const syntax::References found = syntax::find_references(
      module.statements, [&](std::string_view name) { return is_global(modules, module, name); });
  for (const syntax::Reference& use : found.uses) {
    const auto is_there = [&](const Diagnostic& error) {
      return error.location.file == module.file && error.location.begin <= use.location.begin &&
             use.location.begin < error.location.end;
    };
    if (std::ranges::any_of(errors, is_there)) continue;
    if (use.role == syntax::Reference::Role::name && use.binding == nullptr &&
        !is_global(modules, module, use.name)) {
      Context context(modules, module);
      for (const syntax::Binding& local : found.bindings) {
        if (local.is_visible_at(use.location.begin)) context.frame->declare(local.name, None{});
      }
      modules.warn(
          {fmt::format("unknown name `{}`", use.name), use.location, advice_for_unknown(context, use.name)});
    }
    const bool has_plain_base = use.base != nullptr && use.base->role == syntax::Reference::Role::name &&
                                use.base->binding == nullptr;
    const Global* base =
        use.role == syntax::Reference::Role::member && has_plain_base ? module.find(use.base->name) : nullptr;
    try {
      if (base != nullptr && base->module != nullptr)
        base->module->member(std::string(use.name), use.location);
    } catch (const Error& error) {
      modules.warn(error.diagnostics.front());
    }
  }
}

}  // namespace

bool is_global(Modules& modules, const Module& module, std::string_view name) {
  return module.find(name) != nullptr || element_type_named(name) ||
         (!name.starts_with('_') && modules.prelude().find(name) != nullptr);
}

void check_modules(Modules& modules) {
  std::vector<Diagnostic> errors;
  Context context(modules, *modules.user_modules().back());
  context.errors = &errors;
  context.summaries.emplace();
  for (const Module* module : modules.user_modules()) {
    for (const Global& global : module->globals) {
      if (!global.parsed) continue;
      context.steps = 0;
      context.attempt([&] {
        const auto at = context.at(global.location);
        const Value value = value_of(context, global);
        if (global.parsed->as<syntax::Let>() == nullptr) check_definition(context, *value.as<Definition>());
      });
    }
  }
  for (const Module* module : modules.user_modules()) warn_of_unknown_names(modules, *module, errors);
  if (errors.empty()) return;
  // A callee that is defined later can report first.
  std::ranges::stable_sort(errors, {}, [](const Diagnostic& error) {
    return std::pair(error.location.file ? error.location.file->path : "", error.location.begin);
  });
  throw Error(std::move(errors));
}

}  // namespace tdl::frontend
