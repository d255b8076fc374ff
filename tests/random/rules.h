// The grammar of random programs. A rule is TDL text with holes:
//
//   $a … $z     a fresh name, the same throughout the rule
//   $P … $S     an extent: the wanted shape decides those in the rule's shape, and the others are drawn
//   $T          the program's float type
//   $[P,Q]      a float tensor of that shape; $[] is a scalar, and $[*] has the wanted shape
//   $F $L $D    a scalar: any, one element of a tensor in scope, or one element of a parameter
//   $C $N $I    a condition, an i64, and a loop index or a small number
//   $X          an i64 that may be near the ends of its range, or have wrapped
//   $<P>        an index that is in range for P, given that a loop over P is open
//   $U          statements that change the variable in $(v!…), or $v in a rule for such statements
//
// These add to the scope until the end of the rule or `$.`, and but for the last give no text:
//
//   $(i<P)      $i is a loop index over P
//   $(v:P,Q)    $v is a float tensor
//   $(v!P,Q)    $v is a float tensor that $U changes
//   $(K=n)      an integer that depends on indices or data, which as $n becomes the extent K
//
// Values stay near 1 and loops contract, so that rounding errors do not grow. Thresholds are numbers that no
// program computes exactly, so that rounding does not decide a branch.
#pragma once
#include <string_view>
#include <vector>

namespace tdl::testing {

struct Rule {
  int weight = 1;
  /// Of the result, or of the changed variable; `*` is any. A rule whose sizes are not all plain letters can
  /// serve only where any shape will do.
  std::string_view shape;
  std::string_view text;
  std::string_view work;  // further extents that multiply its work, beside each one in the text
};

struct Grammar {
  std::vector<Rule> floats;
  std::vector<Rule> updates;
  std::vector<Rule> conditions;
  std::vector<Rule> integers;
  std::vector<Rule> extremes;
};

const Grammar& grammar();

}  // namespace tdl::testing
