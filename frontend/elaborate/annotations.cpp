// Evaluation of annotations into types.
#include <algorithm>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/matcher.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/limits.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/free_names.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend {

ir::Value Matcher::make_placeholder(std::string_view name) {
  return variables_.emplace_back(ir::make_size_variable(std::string(name)));
}

bool Matcher::is_placeholder(const ir::Value& value) const {
  return std::ranges::find(variables_, value) != variables_.end();
}

void Matcher::declare_variables(const std::vector<syntax::Parameter>& parameters, Summaries* shared) {
  for (const syntax::Use& use : syntax::signature_names(parameters)) {
    if (!syntax::is_capitalised(use.name) || is_bound(context_, use.name)) continue;
    if (use.is_spread) {
      spreads_.emplace(use.name, std::nullopt);
    } else {
      variable_positions_.push_back(context_.frame->size());
      const ir::Value placeholder =
          shared != nullptr ? variables_.emplace_back(shared->size_variable(std::string(use.name)))
                            : make_placeholder(use.name);
      context_.frame->declare(use.name, Numeric{placeholder, Typing::untyped});
    }
  }
}

ir::Size Matcher::resolve_size(const syntax::Node& node) {
  const auto at = context_.at(node->location);
  if (const auto* name = node->as<syntax::Name>();
      name && !syntax::is_capitalised(name->text) && !is_bound(context_, name->text)) {
    context_.fail(fmt::format("unknown name `{}`", name->text),
                  help("a size variable starts with a capital letter"));
  }
  // Operations on placeholders, such as the check in `N // H`, must not reach the function.
  context_.builder.open();
  const ir::Size size = as_size(context_, evaluate(context_, node), "a size");
  ir::Region dropped{variables_};
  for (const ir::Op& op : context_.builder.close().operations) {
    const Interior unknown(dropped);
    if (std::ranges::any_of(op->free_values, [&](const ir::Value& value) { return unknown.holds(value); })) {
      dropped.operations.push_back(op);
    } else {
      context_.builder.append(op);
    }
  }
  dropped.parameters.clear();
  if (!dropped.operations.empty() && Interior(dropped).holds(size.value())) {
    context_.fail(
        "a size in a signature is made with `+`, `-`, `*`, `//`, `%`, `minimum` and `maximum` only");
  }
  if (size.constant()) context_.check_size(size);
  return size;
}

void Matcher::resolve_shape(const syntax::Nodes& sizes, Type& type) {
  for (const syntax::Node& node : sizes) {
    const auto* spread = node->as<syntax::Spread>();
    const auto* name = spread != nullptr ? spread->operand->as<syntax::Name>() : nullptr;
    if (spread == nullptr) {
      type.shape.push_back(resolve_size(node));
    } else if (name != nullptr && open_structs_.empty() && spreads_.contains(name->text)) {
      type.spreads.push_back({type.shape.size(), name->text});
    } else {
      for (const Value& size : evaluate_items(context_, {node}))
        type.shape.push_back(as_size(context_, size, "a size"));
    }
  }
  context_.check_rank(type.shape.size());
}

Type Matcher::resolve_head(const syntax::Annotation& annotation) {
  const Value head = evaluate(context_, annotation.head);
  const auto at = context_.at(annotation.head->location);
  const auto* definition = head.as<Definition>();
  if (definition != nullptr && definition->structure() != nullptr) {
    Values arguments;
    for (const syntax::Node& node : annotation.arguments) {
      const bool is_name = node->as<syntax::Name>() != nullptr || node->as<syntax::Tuple>() != nullptr;
      arguments.push_back(is_name ? evaluate(context_, node) : untyped(resolve_size(node)));
    }
    return resolve(*definition, std::move(arguments));
  }
  const std::string_view name = syntax::text_of(annotation.head->location);
  const bool is_variable = head.numeric() != nullptr && is_placeholder(head.numeric()->value);
  if (is_variable && ((open_structs_.empty() && name.size() > syntax::character_size(name[0])) ||
                      !annotation.arguments.empty())) {
    const std::string_view habit = name_habit(name);
    std::vector<std::string> known = visible_names(context_);
    std::erase(known, name);
    std::vector<Note> advice = habit.empty() ? suggest(name, known, "") : help(habit);
    context_.fail(fmt::format("unknown type `{}`", name),
                  advice.empty()
                      ? help("a tensor is `f32[N, 3]`, and an element-type variable is a single capital")
                      : advice);
  }
  if (!is_variable && head.as<Element>() == nullptr)
    context_.fail(fmt::format("`{}` is not a type: it is {}", name, type_name(head)));
  if (!annotation.arguments.empty())
    context_.fail(fmt::format("`{0}` takes no `< >`: a tensor's shape is written `{0}[N, 3]`", name));
  if (is_variable) return {.kind = Type::Kind::tensor, .element_variable = head.numeric()->value};
  return {.kind = Type::Kind::tensor, .element = *head.as<Element>()};
}

Type Matcher::resolve(const syntax::Annotation& annotation) {
  const auto at = context_.at(annotation.location);
  const auto confined = context_.confine("a type");
  if (++resolved_count_ > limits::unrolling) {
    context_.fail(fmt::format("this type has more than the limit of {} parts", limits::unrolling));
  }
  Type type = annotation.head ? resolve_head(annotation) : Type{.kind = Type::Kind::aggregate};
  if (!annotation.head) {
    std::vector<std::string> parts;
    for (const syntax::Annotation& element : annotation.elements)
      parts.push_back(to_string(type.children.emplace_back(resolve(element))));
    type.spelling = fmt::format("({}{})", join(parts, ", "), parts.size() == 1 ? "," : "");
  }
  resolve_shape(annotation.shape, type);
  return type;
}

Type Matcher::resolve(const Definition& structure, Values arguments) {
  const auto& [name, parameters, fields] = *structure.structure();
  if (std::ranges::count(open_structs_, structure.node) > 0)
    context_.fail(fmt::format("the struct `{}` contains itself", name));
  if (open_structs_.size() == limits::nesting)
    context_.fail(fmt::format("structs nest deeper than the limit of {}", limits::nesting));
  if (!arguments.empty() && arguments.size() != parameters.size()) {
    context_.fail(fmt::format("`{}` takes {} in `< >`, but is given {}", name,
                              counted(parameters.size(), "argument"), arguments.size()));
  }
  Type type{.kind = Type::Kind::aggregate,
            .layout = {.is_tuple = false, .name = name, .definition = structure},
            .spelling = name};
  type.is_bare = arguments.size() < parameters.size();
  std::vector<std::string> spellings;
  for (const Value& argument : arguments) spellings.push_back(spell(argument));
  if (!arguments.empty()) type.spelling += fmt::format("<{}>", join(spellings, ", "));

  Frame frame = frame_of(structure);
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    frame.declare(parameters[k],
                  type.is_bare ? Numeric{make_placeholder(parameters[k]), Typing::untyped} : arguments[k]);
  }
  const Override in_struct(context_.frame, &frame);
  open_structs_.push_back(structure.node);
  for (const syntax::Use& use : syntax::signature_names(fields)) {
    if (!syntax::is_capitalised(use.name) || is_bound(context_, use.name)) continue;
    std::vector<Note> advice = suggest(use.name, visible_names(context_), "");
    advice.push_back(
        {Note::Kind::help,
         fmt::format("a struct lists its sizes and element types: `struct {}<{}>`", name, use.name)});
    context_.fail_at(structure.node->location,
                     fmt::format("unknown name `{}` in the struct `{}`", use.name, name), advice);
  }
  for (const syntax::Parameter& field : fields) {
    type.layout.fields.push_back(field.name);
    type.children.push_back(field.annotation ? resolve(*field.annotation) : Type{});
  }
  open_structs_.pop_back();
  return type;
}

}  // namespace tdl::frontend
