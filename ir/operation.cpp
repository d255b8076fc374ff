#include "ir/operation.h"

#include <algorithm>
#include <atomic>

namespace tdl::ir {
namespace {

/// Identifiers only order values by age, so one counter can serve every function.
std::uint64_t next_id() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

void sort_and_deduplicate(Values& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

Value make_region_parameter(Kind kind, Sizes sizes, Type type, const std::string& name) {
  return Value(
      finish({.kind = kind, .sizes = std::move(sizes), .types = {std::move(type)}, .names = {name}}));
}

}  // namespace

std::string to_string(const Type& type) {
  std::string text(name_of(type.element));
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    text += (axis == 0 ? "[" : ", ") + to_string(type.shape[axis]);
  }
  return type.shape.empty() ? text : text + "]";
}

std::string Message::format(std::span<const std::int64_t> integers) const {
  std::string text;
  for (std::size_t k = 0; k < pieces.size(); ++k) {
    text += pieces[k];
    if (k < integers.size()) text += std::to_string(integers[k]);
  }
  return text;
}

Error Message::error(std::span<const std::int64_t> integers, const Location& location) const {
  std::string text = format(integers);
  std::vector<Note> notes;
  for (std::size_t start = text.rfind(note); start != std::string::npos; start = text.rfind(note)) {
    notes.insert(notes.begin(), {Note::Kind::note, text.substr(start + note.size())});
    text.erase(start);
  }
  return Error(text, location, std::move(notes));
}

const Message& out_of_range_message() {
  static const Message message{{"index ", " is out of range for an axis of size ", ""}};
  return message;
}

bool Operation::uses(const Value& value) const {
  return !value.is_floating() && std::binary_search(free_values.begin(), free_values.end(), value);
}

Op finish(Operation operation) {
  operation.id = next_id();
  operation.names.resize(operation.types.size());
  operation.weight = 1;
  operation.has_effect = operation.kind == Kind::effect;
  operation.has_check = operation.kind == Kind::check;
  operation.has_bound = operation.kind == Kind::bound;

  Values used;
  const std::function<void(const Value&)> note = [&](const Value& value) { used.push_back(value); };
  for (const Value& operand : operation.operands) for_each_value(operand, note);
  for (const Size& size : operation.sizes) size.for_each_value(note);
  for (const Type& type : operation.types) {
    for (const Size& size : type.shape) size.for_each_value(note);
  }
  for (const Region& region : operation.regions) {
    std::ranges::for_each(free_values(region), note);
    for (const Op& inner : region.operations) {
      operation.weight += inner->weight;
      operation.has_effect |= inner->has_effect;
      operation.has_check |= inner->has_check;
      operation.has_bound |= inner->has_bound;
    }
  }
  sort_and_deduplicate(used);
  operation.adds_outside = std::ranges::any_of(used, [](const Value& v) { return v.type().is_accumulator; });
  operation.free_values = std::move(used);
  return std::make_shared<const Operation>(std::move(operation));
}

Value make_parameter(Type type, const std::string& name) {
  return make_region_parameter(Kind::parameter, {}, std::move(type), name);
}

Value make_size_variable(const std::string& name, std::int64_t least, std::int64_t typical) {
  return make_region_parameter(Kind::size_variable, {least, typical}, {ElementType::i64}, name);
}

Value make_index(Size extent, const std::string& name) {
  return make_region_parameter(Kind::index, {std::move(extent)}, {ElementType::i64}, name);
}

Values make_indices(const Sizes& extents) {
  Values indices;
  for (const Size& extent : extents) indices.push_back(make_index(extent));
  return indices;
}

Value make_accumulator(Type type, const std::string& name) {
  type.is_accumulator = true;
  return make_parameter(std::move(type), name);
}

Values results_of(const Op& op) {
  Values results;
  for (std::size_t position = 0; position < op->types.size(); ++position) results.emplace_back(op, position);
  return results;
}

bool is_index(const Value& value) { return value.op()->kind == Kind::index; }

const Size& extent_of(const Value& index) { return index.op()->sizes.at(0); }

Values indices_of(const Region& region) {
  return {region.parameters.begin(), std::ranges::find_if_not(region.parameters, is_index)};
}

Sizes extents_of(const Region& region) {
  Sizes extents;
  for (const Value& index : indices_of(region)) extents.push_back(extent_of(index));
  return extents;
}

Sizes as_sizes(const Values& values) { return {values.begin(), values.end()}; }

std::vector<Slice> slices(const Operation& update) {
  const auto& has_step = std::get<std::vector<bool>>(update.attribute);
  std::vector<Slice> where;
  std::size_t next_step = has_step.size();
  for (std::size_t axis = 0; axis < has_step.size(); ++axis) {
    where.push_back({update.sizes[axis], std::nullopt});
    if (has_step[axis]) where.back().step = update.sizes[next_step++];
  }
  return where;
}

bool is_effect(const Operation& operation, Effect::Kind kind) {
  return operation.kind == Kind::effect && std::get<Effect>(operation.attribute).kind == kind;
}

std::vector<Type> effect_results(const Operation& effect) {
  if (is_effect(effect, Effect::Kind::join)) return {{ElementType::i64}, {ElementType::i64}};
  std::vector<Type> types;
  if (!is_effect(effect, Effect::Kind::all_reduce)) return types;
  for (const Value& operand : effect.operands) types.push_back(operand.type());
  return types;
}

bool is_primitive(const Value& value, Primitive primitive) {
  return value.op()->kind == Kind::primitive && value.op()->primitive() == primitive;
}

std::span<const Value> consumed_operands(const Operation& operation) {
  switch (operation.kind) {
    case Kind::update: return std::span(operation.operands).first(1);
    case Kind::accumulate:
    case Kind::for_loop:
    case Kind::while_loop: return operation.operands;
    default: return {};
  }
}

void for_each_value(const Value& value, const std::function<void(const Value&)>& visit) {
  if (!value.is_floating()) return visit(value);
  for (const Value& inner : value.op()->free_values) visit(inner);
}

Values free_values(const Region& region) {
  Values used;
  std::vector<const Operation*> defined;
  const auto note_definition = [&](const Op& op) {
    defined.push_back(op.get());
    used.insert(used.end(), op->free_values.begin(), op->free_values.end());
  };
  for (const Value& parameter : region.parameters) note_definition(parameter.op());
  std::ranges::for_each(region.operations, note_definition);
  for (const Value& result : region.results) {
    for_each_value(result, [&](const Value& value) { used.push_back(value); });
  }
  std::ranges::sort(defined);
  std::erase_if(used,
                [&](const Value& value) { return std::ranges::binary_search(defined, value.op().get()); });
  sort_and_deduplicate(used);
  return used;
}

void walk(const Region& region, const std::function<void(const Op&)>& visit) {
  for (const Op& op : region.operations) {
    visit(op);
    for (const Region& inner : op->regions) walk(inner, visit);
  }
}

}  // namespace tdl::ir
