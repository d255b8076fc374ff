#pragma once
#include <unordered_set>

#include "ir/printer/expression.h"
#include "ir/printer/structs.h"
#include "ir/printer/usage.h"

namespace tdl::ir::printer {

/// Turns regions into TDL statements. An operation that works in place becomes an assignment to a `var`.
class StatementPrinter {
 public:
  StatementPrinter(Names& names, const Structs& structs) : names_(names), structs_(structs) {}

  void bind(const Value& value, Expression expression) { expressions_[value] = std::move(expression); }
  std::vector<Leaf> leaves(std::span<const Value> values) const;
  /// The region's statements, then its results in the shape of `result`.
  Texts function_body(const Region& region, const Structure& result);

 private:
  /// A region that is being printed.
  struct Block {
    Block(const Region& printed, bool assigns_results) : region(printed), usage(printed, assigns_results) {}

    /// Whether the operation being printed may assign to the variable that holds `value`.
    bool may_overwrite(const Value& value) const {
      return writable.contains(value) && usage.overwritten_at(value) == position;
    }

    const Region& region;
    Usage usage;
    Texts lines;
    /// The values held in a `var` that this region may assign.
    std::unordered_set<Value> writable;
    std::size_t position = 0;
  };

  Expression expression(const Value& value) const;
  Expression expression(const Size& size) const;
  Expressions expressions(std::span<const Value> values) const;
  Texts typed(std::span<const Value> values) const;
  Texts texts(const Sizes& sizes) const;
  Text index_text(const Size& index) const;
  Text element_text(const Text& tensor, const Sizes& index) const;
  Text tree_text(const Structure& structure, std::span<const Value> values, Texts index = {});
  Text range_clause(const Values& indices, bool shows_progress = false);
  Texts declare(std::span<const Value> parameters);

  void print(Block& block);
  void print(const Op& op, Block& block);
  Texts value_block(const Region& region, bool always_tuple = false);
  Texts assigning_block(const Region& region, const Values& inputs, const Texts& variables,
                        const Values& also_writable = {});
  Text assignment(const Text& variable, const Value& value) const;
  Text addition(const Text& target, const Value& addend) const;
  Text declare_variable(const std::string& hint, const Value& initial, Block& block);
  Text block_expression(const Region& region);
  Text closure(const Region& region);

  Expression value_of(const Op& op, Block& block);
  Expression nest_expression(const Operation& op);
  Expression derivative_expression(const Operation& op, Block& block);
  void define(const Op& op, Expression value, Block& block);
  Texts variables_for(const Op& op, Block& block);
  void print_update(const Operation& op, const Text& variable, Block& block);
  void print_loop(const Operation& op, const Texts& variables, Block& block);
  bool print_if_statement(const Op& op, Block& block);
  void print_effect(const Operation& op, Block& block);

  Names& names_;
  const Structs& structs_;
  std::unordered_map<Value, Expression> expressions_;
};

}  // namespace tdl::ir::printer
