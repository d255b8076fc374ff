#include "frontend/syntax/references.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <utility>

#include "frontend/syntax/free_names.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend::syntax {
namespace {

using Kind = Binding::Kind;
using Role = Reference::Role;

Location last_bytes(const Location& range, std::size_t count) {
  return {range.file, range.end - static_cast<std::uint32_t>(count), range.end};
}

class Resolver {
 public:
  explicit Resolver(const std::function<bool(std::string_view)>& is_global) : is_global_(is_global) {}

  References found;

  void visit_global(const Node& statement) {
    global_ = statement.get();
    visit(statement);
    unbind(0);
  }

 private:
  /// Gives the name that the expression is, or is an element of.
  const Reference* visit(const Node& node) {
    if (!node) return nullptr;
    const Syntax* outer = std::exchange(here_, node.get());
    std::visit([this](const auto& form) { enter(form); }, node->form);
    here_ = outer;
    return node->as<Name>() != nullptr || node->as<Member>() != nullptr || node->as<Index>() != nullptr
               ? last_
               : nullptr;
  }

  void visit(const Nodes& nodes) {
    for (const Node& node : nodes) visit(node);
  }

  void visit(const std::optional<Annotation>& annotation) {
    if (annotation) visit(*annotation);
  }

  void visit(const Annotation& annotation) {
    visit(annotation.head);
    for (const Annotation& element : annotation.elements) visit(element);
    visit(annotation.arguments);
    visit(annotation.shape);
  }

  template <typename Leaf>
  void enter(const Leaf& /*without names*/) {}
  void enter(const Unary& unary) { visit(unary.operand); }
  void enter(const Binary& binary) { visit(Nodes{binary.left, binary.right}); }
  void enter(const Comparison& comparison) { visit(comparison.operands); }
  void enter(const Range& range) { visit(Nodes{range.begin, range.end}); }
  void enter(const Tuple& tuple) { visit(tuple.items); }
  void enter(const Array& array) { visit(array.items); }
  void enter(const If& choice) { visit(Nodes{choice.condition, choice.if_true, choice.if_false}); }
  void enter(const Spread& spread) { visit(spread.operand); }
  void enter(const Keyword& keyword) { visit(keyword.value); }
  void enter(const Slice& slice) { visit(Nodes{slice.start, slice.stop, slice.step}); }
  void enter(const Jump& jump) { visit(jump.value); }
  void enter(const Assignment& assignment) { visit(Nodes{assignment.target, assignment.value}); }
  void enter(const While& loop) { visit(Nodes{loop.condition, loop.body}); }
  void enter(const For& loop) { trips(loop.binders, loop.body); }
  void enter(const Comprehension& form) { trips(form.binders, form.element); }

  void enter(const Name& name) {
    last_ = nullptr;
    if (name.text == "_") return;
    Binding* binding = find(name.text);
    if (binding != nullptr && !binding->location.file) binding->location = here_->location;
    last_ = use({Role::name, name.text, here_->location,
                 binding != nullptr && !binding->is_global ? binding : nullptr});
  }

  void enter(const Member& member) {
    const Reference* base = visit(member.base);
    last_ = use({Role::member, member.name, last_bytes(here_->location, member.name.size()), nullptr, base});
  }

  void enter(const Index& index) {
    const Reference* base = visit(index.base);
    visit(index.subscripts);
    last_ = base;
  }

  void enter(const Call& call) {
    const Reference* callee = visit(call.callee);
    for (const Node& argument : call.arguments) {
      if (const auto* keyword = argument->as<Keyword>())
        use({Role::keyword, keyword->name, name_in(argument->location, keyword->name), nullptr, callee});
      visit(argument);
    }
  }

  void enter(const Generator& generator) {
    if (const auto* name = generator.callee->as<Name>())
      use({Role::reduction, name->text, generator.callee->location});
    trips(generator.body.binders, generator.body.element);
  }

  void enter(const Import& import) {
    use({Role::module, import.module, name_in(here_->location, import.module)});
    for (const Pattern& name : import.names) use({Role::name, name.name, name.location});
  }

  void enter(const Block& block) {
    const std::size_t outer = open_.size();
    visit(block.statements);
    unbind(outer);
  }

  void enter(const Let& let) {
    visit(let.annotation);
    visit(let.value);
    for (const Pattern* name : names_in(let.pattern)) {
      Binding& binding = bind(let.is_variable ? Kind::variable : Kind::constant, name->name, name->location);
      binding.visible_from = here_->location.end;
      binding.is_global = here_ == global_;
      binding.annotation = let.annotation ? &*let.annotation : nullptr;
    }
  }

  void enter(const Function& function) {
    if (!function.name.empty())
      bind(Kind::function, function.name, name_in(function.signature, function.name)).is_global =
          here_ == global_;
    const std::size_t outer = open_.size();
    const std::vector<Parameter>& parameters = function.parameters;
    for (const Use& size : signature_names(parameters)) {
      const bool is_bound = find(size.name) != nullptr || is_global_(size.name) ||
                            std::ranges::count(parameters, size.name, &Parameter::name) > 0;
      if (is_capitalised(size.name) && !is_bound) bind(Kind::size, size.name, {});
    }
    for (const Parameter& parameter : parameters) {
      visit(parameter.default_value);
      bind(Kind::parameter, parameter.name, name_in(parameter.location, parameter.name)).annotation =
          parameter.annotation ? &*parameter.annotation : nullptr;
    }
    for (const Parameter& parameter : parameters) visit(parameter.annotation);
    visit(function.result);
    visit(function.body);
    if (function.pullback) enter_rule(*function.pullback);
    if (function.pushforward) enter_rule(*function.pushforward);
    unbind(outer);
  }

  void enter_rule(const Rule& rule) {
    const std::size_t outer = open_.size();
    for (const Pattern* pattern : {&rule.result, &rule.seed}) {
      for (const Pattern* name : names_in(*pattern))
        bind(Kind::parameter, name->name, name->location).visible_from = name->location.begin;
    }
    visit(rule.body);
    unbind(outer, rule.body.get());
  }

  void enter(const Struct& structure) {
    const Location name = name_in(here_->location, structure.name);
    bind(Kind::structure, structure.name, name).is_global = here_ == global_;
    const std::size_t outer = open_.size();
    for (const std::string& parameter : structure.parameters)
      bind(Kind::size, parameter, name_in({name.file, name.end, here_->location.end}, parameter));
    for (const Parameter& field : structure.fields) visit(field.annotation);
    unbind(outer);
  }

  void trips(const std::vector<Binder>& binders, const Node& body) {
    const std::size_t outer = open_.size();
    for (const Binder& binder : binders) {
      visit(binder.source);
      for (const Pattern* name : names_in(binder.pattern)) bind(Kind::index, name->name, name->location);
    }
    visit(body);
    unbind(outer);
  }

  const Reference* use(Reference reference) { return &found.uses.emplace_back(std::move(reference)); }

  Binding* find(std::string_view name) {
    const std::vector<Binding*>& all = by_name_[name];
    return all.empty() ? nullptr : all.back();
  }

  Binding& bind(Kind kind, std::string_view name, const Location& location) {
    Binding& binding = found.bindings.emplace_back(Binding{kind, name, location, here_});
    binding.visible_from = here_->location.begin;
    by_name_[name].push_back(&binding);
    open_.push_back(&binding);
    return binding;
  }

  void unbind(std::size_t count, const Syntax* scope = nullptr) {
    if (scope == nullptr) scope = here_ != nullptr ? here_ : global_;
    for (; open_.size() > count; open_.pop_back()) {
      open_.back()->visible_to = scope->location.end;
      by_name_[open_.back()->name].pop_back();
    }
  }

  const std::function<bool(std::string_view)>& is_global_;
  const Syntax* global_ = nullptr;
  const Syntax* here_ = nullptr;
  const Reference* last_ = nullptr;
  std::vector<Binding*> open_;
  std::unordered_map<std::string_view, std::vector<Binding*>> by_name_;
};

}  // namespace

References find_references(const Nodes& statements, const std::function<bool(std::string_view)>& is_global) {
  Resolver resolver(is_global);
  for (const Node& statement : statements) resolver.visit_global(statement);
  return std::move(resolver.found);
}

bool is_in_word(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  return code >= 0x80 || byte == '_' || std::isalnum(code) != 0;
}

Location name_in(const Location& range, std::string_view name) {
  const std::string_view text = text_of(range);
  for (std::size_t start = text.find(name); start != std::string_view::npos;
       start = text.find(name, start + 1)) {
    const std::size_t end = start + name.size();
    if ((start == 0 || !is_in_word(text[start - 1])) && (end == text.size() || !is_in_word(text[end])))
      return {range.file, range.begin + static_cast<std::uint32_t>(start),
              range.begin + static_cast<std::uint32_t>(end)};
  }
  return range;
}

}  // namespace tdl::frontend::syntax
