// Evaluation of expressions and statements.
#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

Value evaluate(Context& context, const syntax::Node& node);
/// The items of a tuple or the like, with each `*t` spread.
Values evaluate_items(Context& context, const syntax::Nodes& items);
const Values& spread_items(const Context& context, const Value& value);

/// `base.name`. `receiver` is the text of `base`.
Value member_of(Context& context, const Value& base, const std::string& name, std::string_view receiver);
/// The position of a field, or an error that suggests one.
std::size_t field_position(const Context& context, const Value& base, const std::string& name,
                           std::string_view receiver);

// statements.cpp
Value evaluate_block(Context& context, const syntax::Block& block);
/// Runs one statement of a block, binding its names in the current scope. Fails if it drops a value.
Value execute(Context& context, const syntax::Node& statement, bool is_last);
/// The value that a `let` binds, after its annotation.
Value evaluate_binding(Context& context, const syntax::Let& let);
void bind_pattern(Context& context, const syntax::Pattern& pattern, const Value& value, Variable::Kind kind);
/// Prepares a value for being known as `name`.
void introduce(Context& context, std::string_view name, const Value& value);
/// The `count` parts of a tuple that is being unpacked.
const Values& unpack(const Context& context, const Value& value, std::size_t count);
void require_unit(Context& context, const Value& value, const syntax::Node& source);

// assignment.cpp
void assign(Context& context, const syntax::Assignment& assignment);

// branches.cpp
Value evaluate_if(Context& context, const syntax::If& choice);
/// `left and right()` or `left or right()`, which on a scalar `left` evaluates `right` only if it must.
Value short_circuit(Context& context, syntax::Operator op, const Value& left,
                    const std::function<Value()>& right);

// loops.cpp
void run_for(Context& context, const syntax::For& loop);
void run_while(Context& context, const syntax::Node& loop);

// nests.cpp
Value evaluate_comprehension(Context& context, const syntax::Comprehension& comprehension);
Value evaluate_generator(Context& context, const syntax::Generator& generator);

}  // namespace tdl::frontend
