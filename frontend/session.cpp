// Elaboration of REPL entries, and keeping what they bind.
#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/session_state.h"
#include "frontend/syntax/free_names.h"
#include "frontend/syntax/parser.h"
#include "frontend/syntax/source.h"
#include "frontend/syntax/tokens.h"
#include "ir/rewriter.h"

namespace tdl::frontend {
namespace {

/// Replaces the leaves that are computed at run time, those that closures hold too.
class LeafReplacer {
 public:
  explicit LeafReplacer(std::function<ir::Value(const ir::Value&)> replacement)
      : replacement_(std::move(replacement)) {}

  Value operator()(const Value& value) {
    if (const Numeric* leaf = value.numeric()) {
      if (data_of(leaf->value)) return Numeric{leaf->value, leaf->typing};
      return Numeric{replacement_(leaf->value), leaf->typing};
    }
    if (const Aggregate* aggregate = value.aggregate())
      return aggregate->with_children((*this)(aggregate->children));
    if (const auto* builtin = value.as<Builtin>(); builtin && builtin->bound) {
      return Builtin{builtin->function, std::make_shared<const Values>((*this)(*builtin->bound))};
    }
    const auto* definition = value.as<Definition>();
    // Captures of depth 0 are empty, or were made constant by an earlier entry.
    if (definition == nullptr || !definition->captures || definition->captures->depth == 0) return value;
    std::shared_ptr<const Captures>& replaced = closures_[definition->captures];
    if (!replaced) {
      Captures captures{definition->captures->list};
      for (Capture& capture : captures.list) capture.value = (*this)(capture.value);
      replaced = std::make_shared<const Captures>(std::move(captures));
    }
    return Definition{definition->node, definition->module, replaced};
  }

 private:
  Values operator()(const Values& values) {
    Values replaced;
    for (const Value& value : values) replaced.push_back((*this)(value));
    return replaced;
  }

  std::function<ir::Value(const ir::Value&)> replacement_;
  std::map<std::shared_ptr<const Captures>, std::shared_ptr<const Captures>> closures_;
};

/// Runs an entry's statements in order, except that, as in a file, a definition may follow its use.
class EntryRunner {
 public:
  explicit EntryRunner(Context& context)
      : context_(context),
        statements_(context.frame->module->statements),
        kept_(context.frame->size()),
        has_started_(statements_.size()) {
    for (std::size_t k = 0; k < statements_.size(); ++k) {
      for (std::string& name : syntax::bound_names(*statements_[k])) binders_.try_emplace(std::move(name), k);
    }
  }

  Value run() {
    std::vector<Diagnostic> errors;
    const Override recovering(context_.errors, &errors);
    Value last = make_tuple({});
    for (std::size_t k = 0; k < statements_.size() && errors.empty(); ++k) {
      context_.attempt([&] { last = run(k); });
    }
    if (!errors.empty()) throw Error(std::move(errors));
    return last;
  }

 private:
  bool is_definition(std::size_t position) const {
    return statements_[position]->as<syntax::Let>() == nullptr &&
           !syntax::bound_names(*statements_[position]).empty();
  }

  Value run(std::size_t position) {
    if (has_started_[position]) return make_tuple({});
    has_started_[position] = true;
    const syntax::Node& statement = statements_[position];
    for (const syntax::Use& use : syntax::free_names(statement)) {
      const auto binder = binders_.find(use.name);
      const std::optional<std::size_t> variable = context_.frame->find(use.name);
      if (binder == binders_.end() || (variable && *variable >= kept_)) continue;
      const bool is_constant = statement->as<syntax::Let>() != nullptr && !is_bound(context_, use.name);
      if (is_definition(position) || is_definition(binder->second) || binder->second < position ||
          is_constant)
        run(binder->second);
    }
    if (statement->as<syntax::Import>() == nullptr)
      return execute(context_, statement, position + 1 == statements_.size());
    const auto at = context_.at(statement->location);
    for (const std::string& name : syntax::bound_names(*statement)) {
      const Global& global = *context_.frame->module->find(name);
      context_.frame->declare(global.name, value_of(context_, global));
    }
    return make_tuple({});
  }

  Context& context_;
  const syntax::Nodes& statements_;
  std::size_t kept_;
  std::vector<bool> has_started_;
  std::map<std::string, std::size_t, std::less<>> binders_;
};

/// The function with its tensor constants as parameters, so that compiling it does not copy them.
Call with_data_as_parameters(ir::Function function) {
  Call call;
  ir::Builder builder;
  ir::Rewriter rewriter(builder);
  ir::Values parameters;
  builder.open();
  for (const ir::Op& op : function.body.operations) {
    if (op->kind != ir::Kind::data) {
      rewriter.visit(op);
      continue;
    }
    const ir::Value data(op);
    const std::string name = data.name().empty() ? "data" : data.name();
    rewriter.bind(data, parameters.emplace_back(ir::make_parameter(data.type(), name)));
    function.parameters.push_back({name});
    call.leaves.push_back(*data_of(data));
  }
  call.function = function.with_body(builder.close(rewriter(function.body.results)));
  call.function.body.parameters = std::move(parameters);
  return call;
}

Value with_f64(const Value& value) {
  return map_leaves(value, [](const Numeric& leaf) {
    return leaf.is_typed() || leaf.value.element() != ElementType::f64 ? leaf : Numeric{leaf.value};
  });
}

std::string shown_type(const Value& value) {
  if (value.is_function()) return "function";
  if (value.as<Text>() != nullptr) return "string";
  if (value.as<Element>() != nullptr || value.as<Definition>() != nullptr) return "type";
  return value.as<const Module*>() != nullptr ? "module" : type_name(value);
}

}  // namespace

void Session::State::declare_in(Context& context) const {
  for (const auto& binding : bindings) declare_in(context, binding.first);
}

void Session::State::declare_in(Context& context, std::string_view name) const {
  const auto found = bindings.find(name);
  if (found == bindings.end() || context.frame->module->find(name) != nullptr || context.frame->find(name))
    return;
  const Kept& kept = found->second;
  context.frame->declare(found->first, kept.value,
                         kept.is_variable ? Variable::Kind::variable : Variable::Kind::constant);
}

Session::Session(Options options)
    : state_(std::make_shared<State>(State{std::make_shared<Modules>(std::move(options))})) {}

Session::Entry Session::prepare(const std::string& text, const std::string& path,
                                ir::TracedIndices* trace) const {
  const std::shared_ptr<const SourceFile> source = syntax::make_source(path, text);
  // An entry's cost must not grow with the session, so it sees only the names in it. An error may suggest
  // others.
  try {
    return prepare_seeing(source, false, trace);
  } catch (const Error& error) {
    if (!std::string_view(error.what()).starts_with("unknown name")) throw;
    return prepare_seeing(source, true, trace);
  }
}

Session::Entry Session::prepare_seeing(const std::shared_ptr<const SourceFile>& source, bool sees_all,
                                       ir::TracedIndices* trace) const {
  const auto is_kept = [&](std::string_view name) { return state_->bindings.contains(name); };
  Context context(*state_->modules, state_->modules->add_entry(source, is_kept));
  context.trace_into(trace);
  context.builder.location = {source, 0, static_cast<std::uint32_t>(source->text.size())};
  state_->modules->warn_of_hiding(*context.frame->module, [&](std::string_view name) {
    const auto kept = state_->bindings.find(name);
    return kept != state_->bindings.end() && !kept->second.value.is_function();
  });
  if (sees_all) state_->declare_in(context);
  for (const syntax::Token& token : syntax::tokenise(context.builder.location).list)
    state_->declare_in(context, token.text);
  Frame& frame = *context.frame;
  const std::size_t kept = frame.size();

  State next{state_->modules};
  const Value last = EntryRunner(context).run();
  if (!last.is_unit()) frame.declare("_", last);
  next.shown = interleaved(context, settle(context, shows_f64 ? with_f64(last) : last));
  const Structure shown = structure_of(next.shown, next.results);
  const std::size_t shown_count = next.results.size();
  LeafReplacer collect([&](const ir::Value& leaf) { return next.results.emplace_back(leaf); });
  for (std::size_t k = 0; k < frame.size(); ++k) {
    const Variable& variable = frame[k];
    const bool is_variable = variable.kind == Variable::Kind::variable;
    if ((k < kept && !is_variable) || frame.find(variable.name) != k) continue;
    next.bindings[std::string(variable.name)] = {variable.value, is_variable};
    collect(variable.value);
  }

  ir::Function function{
      .name = "entry", .body = context.finish({}, next.results), .location = context.builder.location};
  function.result = {Structure::Kind::tuple, "", {}, {shown}};
  function.result.children.resize(1 + next.results.size() - shown_count);
  return {with_data_as_parameters(std::move(function)), std::make_shared<const State>(std::move(next))};
}

std::optional<Session::Shown> Session::commit(const Entry& entry, const std::vector<Tensor>& results) {
  const State& pending = *entry.pending;
  std::unordered_map<ir::Value, ir::Value> constants;
  for (std::size_t k = 0; k < pending.results.size(); ++k)
    constants.try_emplace(pending.results[k], make_data(results.at(k)));
  LeafReplacer replace([&](const ir::Value& leaf) { return constants.at(leaf); });

  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  for (const auto& [name, kept] : pending.bindings) {
    const Value value = replace(kept.value);
    if (value.numeric() != nullptr && name != "_") value.numeric()->value.suggest_name(name);
    state_->bindings[name] = {value, kept.is_variable};
  }
  if (pending.shown.is_unit()) return std::nullopt;

  const Value shown = replace(pending.shown);
  ir::Values leaves;
  Shown result{shown_type(shown), {structure_of(shown, leaves)}};
  result.value.leaves.assign(results.begin(), results.begin() + std::ssize(leaves));
  return result;
}

std::string Session::type_of(const std::string& expression) const {
  const Value value = prepare(expression).pending->shown;
  const auto* definition = value.as<Definition>();
  return definition != nullptr ? frontend::describe(*definition->node, "").signature : shown_type(value);
}

std::vector<Session::Binding> Session::bindings() const {
  std::vector<Binding> all;
  for (const auto& [name, kept] : state_->bindings) {
    if (name == "_") continue;
    const auto* definition = kept.value.as<Definition>();
    const bool has_signature = definition != nullptr && definition->function() != nullptr;
    all.push_back(
        {name, has_signature ? frontend::describe(*definition->node, name).signature : shown_type(kept.value),
         kept.is_variable});
  }
  return all;
}

bool is_incomplete(const std::string& text) {
  try {
    return syntax::is_incomplete(syntax::make_source("", text));
  } catch (const Error&) {
    return false;  // more text cannot mend it
  }
}

}  // namespace tdl::frontend
