#include "frontend/syntax/free_names.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tdl::frontend::syntax {
namespace {

class Collector {
 public:
  std::vector<Use> uses;
  /// If set, `unused_hiding` is filled in as scopes end.
  std::function<bool(std::string_view)> is_outer;
  std::vector<const Pattern*> unused_hiding;

  void visit(const Node& node) {
    if (node) std::visit([this](const auto& form) { (*this)(form); }, node->form);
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
    for (const Node& size : annotation.shape) {
      visit(size);
      const auto* spread = size->as<Spread>();
      if (const Name* name = spread ? spread->operand->as<Name>() : nullptr)
        mark(name->text, &Use::is_spread);
    }
  }

  void trips(const std::vector<Binder>& binders, std::size_t first, const Node& body, bool is_loop = false) {
    const std::size_t outer = bound_.size();
    for (std::size_t k = first; k < binders.size(); ++k) {
      if (k > first) visit(binders[k].source);
      bind(binders[k].pattern);
    }
    is_loop ? visit_loop_body(body) : visit(body);
    unbind(outer);
  }

  void operator()(const Number&) {}
  void operator()(const String&) {}
  void operator()(const None&) {}
  void operator()(const Ellipsis&) {}
  void operator()(const Import&) {}
  void operator()(const Name& name) { mark(name.text, &Use::is_read); }
  void operator()(const Unary& unary) { visit(unary.operand); }
  void operator()(const Binary& binary) { visit(Nodes{binary.left, binary.right}); }
  void operator()(const Comparison& comparison) { visit(comparison.operands); }
  void operator()(const Range& range) { visit(Nodes{range.begin, range.end}); }
  void operator()(const Tuple& tuple) { visit(tuple.items); }
  void operator()(const Array& array) { visit(array.items); }
  void operator()(const Generator& generator) { (*this)(generator.body); }
  void operator()(const Member& member) { visit(member.base); }
  void operator()(const If& choice) { visit(Nodes{choice.condition, choice.if_true, choice.if_false}); }
  void operator()(const Spread& spread) { visit(spread.operand); }
  void operator()(const Jump& jump) { visit(jump.value); }
  void operator()(const Keyword& keyword) { visit(keyword.value); }
  void operator()(const Slice& slice) { visit(Nodes{slice.start, slice.stop, slice.step}); }

  void operator()(const While& loop) {
    visit(loop.condition);
    visit_loop_body(loop.body);
  }
  void operator()(const Call& call) {
    visit(call.callee);
    visit(call.arguments);
  }
  void operator()(const Index& index) {
    visit(index.base);
    visit(index.subscripts);
  }
  void operator()(const Comprehension& comprehension) {
    visit(comprehension.binders.front().source);
    trips(comprehension.binders, 0, comprehension.element);
  }
  void operator()(const For& loop) {
    visit(loop.binders.front().source);
    trips(loop.binders, 0, loop.body, true);
  }
  void operator()(const Block& block) {
    const std::size_t outer = bound_.size();
    visit(block.statements);
    unbind(outer);
  }
  void operator()(const Let& let) {
    visit(let.annotation);
    visit(let.value);
    for (const Pattern* name : names_in(let.pattern)) {
      const bool hides = hides_from_loop(name->name);
      bind(name->name).unused_hiding = hides ? name : nullptr;
    }
  }
  void operator()(const Assignment& assignment) {
    const bool adds = assignment.op == Operator::add || assignment.op == Operator::subtract;
    target(assignment.target, adds ? &Use::is_added_to : &Use::is_replaced);
    visit(assignment.value);
  }
  void operator()(const Function& function) {
    bind(function.name).is_value = false;
    const std::optional<std::size_t> enclosing_loop = std::exchange(loop_start_, std::nullopt);
    const std::size_t outer = bound_.size();
    for (const Parameter& parameter : function.parameters) {
      visit(parameter.default_value);
      bind(parameter.name);
    }
    for (const Parameter& parameter : function.parameters) visit(parameter.annotation);
    visit(function.result);
    visit(function.body);
    for (const std::optional<Rule>* rule : {&function.pullback, &function.pushforward}) {
      if (!*rule) continue;
      const std::size_t parameters = bound_.size();
      bind((*rule)->result);
      bind((*rule)->seed);
      visit((*rule)->body);
      unbind(parameters);
    }
    loop_start_ = enclosing_loop;
    unbind(outer);
  }
  void operator()(const Struct& structure) {
    const std::size_t outer = bound_.size();
    for (const std::string& parameter : structure.parameters) bind(parameter);
    for (const Parameter& field : structure.fields) visit(field.annotation);
    unbind(outer);
  }

 private:
  struct Binding {
    std::string_view name;
    bool is_value = true;                    // and not a `def`
    const Pattern* unused_hiding = nullptr;  // until it is used
  };

  void visit_loop_body(const Node& body) {
    const std::optional<std::size_t> enclosing = std::exchange(loop_start_, bound_.size());
    visit(body);
    loop_start_ = enclosing;
  }

  bool hides_from_loop(std::string_view name) {
    if (!is_outer || !loop_start_ || name.starts_with('_')) return false;
    const std::vector<std::size_t>& places = bindings_[name];
    const auto inside = std::ranges::lower_bound(places, *loop_start_);
    return inside == places.begin() ? is_outer(name) : bound_[inside[-1]].is_value;
  }

  void target(const Node& node, bool Use::* how) {
    if (const auto* name = node->as<Name>()) return mark(name->text, how);
    if (const auto* member = node->as<Member>()) return target(member->base, how);
    if (const auto* index = node->as<Index>()) {
      target(index->base, how);
      visit(index->subscripts);
    } else if (const auto* tuple = node->as<Tuple>()) {
      for (const Node& item : tuple->items) target(item, how);
    }
  }

  void mark(std::string_view name, bool Use::* how) {
    if (const auto found = bindings_.find(name); found != bindings_.end() && !found->second.empty()) {
      bound_[found->second.back()].unused_hiding = nullptr;
      return;
    }
    const auto [entry, is_new] = positions_.try_emplace(name, uses.size());
    if (is_new) uses.push_back({name});
    uses[entry->second].*how = true;
  }

  Binding& bind(std::string_view name) {
    bindings_[name].push_back(bound_.size());
    return bound_.emplace_back(Binding{name});
  }
  void bind(const Pattern& pattern) {
    for (const Pattern* name : names_in(pattern)) bind(name->name);
  }
  void unbind(std::size_t count) {
    for (; bound_.size() > count; bound_.pop_back()) {
      bindings_[bound_.back().name].pop_back();
      if (const Pattern* name = bound_.back().unused_hiding) unused_hiding.push_back(name);
    }
  }

  std::vector<Binding> bound_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> bindings_;  // each name's places in `bound_`
  std::optional<std::size_t> loop_start_;  // how many names were bound when the innermost loop's body began
  std::unordered_map<std::string_view, std::size_t> positions_;
};

void collect_names(const Pattern& pattern, std::vector<const Pattern*>& names) {
  if (!pattern.name.empty() && pattern.name != "_") names.push_back(&pattern);
  for (const Pattern& element : pattern.elements) collect_names(element, names);
}

}  // namespace

std::vector<Use> free_names(const Node& node) {
  Collector collector;
  collector.visit(node);
  return std::move(collector.uses);
}

std::vector<Use> signature_names(const std::vector<Parameter>& parameters) {
  Collector collector;
  for (const Parameter& parameter : parameters) collector.visit(parameter.annotation);
  return std::move(collector.uses);
}

std::vector<Use> free_names(const std::vector<Binder>& binders, std::size_t first, const Node& body) {
  Collector collector;
  collector.trips(binders, first, body);
  return std::move(collector.uses);
}

std::vector<const Pattern*> unused_hiding_names(const Nodes& statements,
                                                const std::function<bool(std::string_view)>& is_outer) {
  Collector collector;
  collector.is_outer = is_outer;
  collector.visit(statements);
  std::ranges::sort(collector.unused_hiding, {}, [](const Pattern* name) { return name->location.begin; });
  return std::move(collector.unused_hiding);
}

std::vector<const Pattern*> names_in(const Pattern& pattern) {
  std::vector<const Pattern*> names;
  collect_names(pattern, names);
  return names;
}

std::vector<std::string> bound_names(const Syntax& statement) {
  std::vector<std::string> names;
  if (const auto* function = statement.as<Function>(); function && !function->name.empty()) {
    names.push_back(function->name);
  } else if (const auto* structure = statement.as<Struct>()) {
    names.push_back(structure->name);
  } else if (const auto* let = statement.as<Let>()) {
    for (const Pattern* name : names_in(let->pattern)) names.push_back(name->name);
  } else if (const auto* import = statement.as<Import>()) {
    if (import->names.empty()) names.push_back(import->module);
    for (const Pattern& name : import->names) names.push_back(name.name);
  }
  return names;
}

}  // namespace tdl::frontend::syntax
