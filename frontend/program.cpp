#include "frontend/program.h"

#include <algorithm>

#include "frontend/check.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/entry.h"
#include "frontend/elaborate/literal.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend {
namespace {

const Module& main_module(const Modules& modules) { return *modules.user_modules().back(); }

std::shared_ptr<Modules> load(const std::shared_ptr<const SourceFile>& file, Options options) {
  auto modules = std::make_shared<Modules>(std::move(options));
  modules->add_file(file);
  return modules;
}

Definition find_function(Context& context, const std::string& name) {
  const Module& module = *context.frame->module;
  const Global* global = module.find(name);
  if (global == nullptr) {
    std::vector<std::string> functions;
    for (const Global& other : module.globals) {
      if (other.parsed && other.parsed->as<syntax::Function>() != nullptr) functions.push_back(other.name);
    }
    throw Error(fmt::format("{} has no function `{}`", module.file->path, name), {},
                suggest(name, functions, "it defines"));
  }
  context.builder.location = global->location;
  return as_entry(context, value_of(context, *global), name);
}

}  // namespace

Program Program::from_file(const std::string& path, Options options) {
  return Program(load(syntax::read_source(path), std::move(options)));
}

Program Program::from_text(const std::string& path, const std::string& text, Options options) {
  return Program(load(syntax::make_source(path, text), std::move(options)));
}

void Program::check() const { check_modules(*modules_); }

std::vector<Description> Program::definitions() const {
  std::vector<Description> descriptions;
  for (const Global& global : main_module(*modules_).globals) {
    if (global.parsed) descriptions.push_back(describe(global));
  }
  return descriptions;
}

std::vector<std::string> Program::files() const {
  std::vector<std::string> paths;
  for (const Module* module : modules_->user_modules()) paths.insert(paths.begin(), module->file->path);
  return paths;
}

ir::Function Program::elaborate(const std::string& name) const {
  Context context(*modules_, main_module(*modules_));
  return elaborate_for_all_sizes(context, find_function(context, name));
}

Call Program::call(const std::string& name, const std::vector<Argument>& arguments, Missing missing,
                   ir::TracedIndices* trace) const {
  Context context(*modules_, main_module(*modules_));
  context.trace_into(trace);
  return elaborate_call(context, find_function(context, name), arguments, missing);
}

std::optional<Tree> parse_literal(const std::string& text) {
  Modules modules({});
  const Module bare;
  Context context(modules, bare);
  const std::optional<Value> value = literal_value(context, text);
  if (!value) return std::nullopt;
  ir::Values leaves;
  Tree tree{structure_of(interleaved(context, *value), leaves)};
  for (const ir::Value& leaf : leaves) tree.leaves.push_back(*data_of(leaf));
  return tree;
}

}  // namespace tdl::frontend
