#pragma once
#include <optional>
#include <vector>

#include "ir/operation.h"

namespace tdl::cuda {

/// Without those of extent 1.
ir::Values without_units(ir::Values indices);

/// How the work of a map or reduction, which is scalar code, can be shared among threads.
struct Form {
  enum class Kind : std::uint8_t {
    pointwise,  // a thread for each element
    along,      // threads share each reduction, which runs along memory
    across,     // the same, but it is the results that run along memory
  };

  explicit Form(const ir::Op& nest);

  ir::Op op;
  Kind kind = Kind::pointwise;
  ir::Values outer;                // the indices of the results, but for those of extent 1
  std::vector<ir::Op> reductions;  // that threads share: the nest itself, or some directly in it
  ir::Sizes inner;                 // the extents of each of them, but for those of 1

  bool is_total() const { return op->kind == ir::Kind::reduce; }
};

/// Nests that run as one kernel, as each needs only its own element, or its own row, of the others.
class Cluster {
 public:
  explicit Cluster(const ir::Op& first);

  /// `nest` must come after the members, and need nothing else that needs them.
  bool try_to_join(const ir::Op& nest);

  const std::vector<Form>& members() const { return members_; }
  /// With no reduction but totals, every axis is a column.
  ir::Sizes rows() const;
  ir::Sizes columns() const;
  /// Whether the member sums the rows, column by column. Alone, such a nest has its results for rows.
  bool crosses(const Form& member) const { return member.kind == Form::Kind::across && members_.size() > 1; }
  /// Each index of the member with its axis, of the rows and then the columns.
  std::vector<std::pair<ir::Value, std::size_t>> axes_of(const Form& member) const;

 private:
  bool adopt_shape(const Form& form);
  bool is_aligned(const Form& user) const;
  bool is_worthwhile() const;

  std::vector<Form> members_;
  ir::Sizes extents_;                 // with any `across` member's reduction first
  std::optional<std::size_t> split_;  // how many are rows
};

}  // namespace tdl::cuda
