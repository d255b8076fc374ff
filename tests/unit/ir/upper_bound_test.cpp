#include "ir/upper_bound.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/operation.h"

namespace tdl::ir {
namespace {

class UpperBound : public ::testing::Test {
 protected:
  std::optional<Size> bound(const Size& size) const {
    return upper_bound(size, [&](const Value& value) { return value == n; });
  }

  std::int64_t bound_at(const Size& size, std::int64_t length) const {
    return bound(size).value_or(-1).evaluate([&](const Value&) { return length; });
  }

  Size random_size(const Sizes& leaves, int depth) {
    if (depth == 0)
      return dice() % 4 == 0 ? static_cast<int>(dice() % 7) - 2 : leaves[dice() % leaves.size()];
    const Size left = random_size(leaves, depth - 1);
    const Size right = random_size(leaves, static_cast<int>(dice() % depth));
    const auto small = static_cast<std::int64_t>(2 + dice() % 3);
    const Sizes forms{left + right,
                      left - right,
                      left * right,
                      left * small + right,
                      minimum(left, right),
                      maximum(left, right),
                      floor_divide(left, small),
                      modulo(left, small),
                      modulo(left, Size(n) + 1)};
    return forms[dice() % forms.size()];
  }

  const Value n = make_size_variable("N");
  std::mt19937 dice{1};
};

TEST_F(UpperBound, OfAnIndexInTilesIsItsOwn) {
  constexpr std::int64_t stride = 1 << 20;
  const Size lane(make_index(minimum(Size(n), stride)));
  const Size turns = floor_divide(Size(n) - lane + stride - 1, stride);
  const Size block(make_index(floor_divide(turns + 127, 128)));
  const Size step(make_index(minimum(turns - 128 * block, 128)));
  for (const std::int64_t length : {1, 1000, 5'000'000})
    EXPECT_EQ(bound_at(lane + stride * (128 * block + step), length), length - 1);
}

TEST_F(UpperBound, OfDataIsUnknown) { EXPECT_FALSE(bound(Size(make_parameter({ElementType::i64})))); }

TEST_F(UpperBound, IsNeverTooSmall) {
  for (int trial = 0; trial < 3000; ++trial) {
    const Value outer = make_index(random_size({Size(n)}, 1));
    const Value inner = make_index(random_size({Size(n), Size(outer)}, 1));
    const Size size = random_size({Size(n), Size(outer), Size(inner)}, 3);
    for (const std::int64_t length : {0, 1, 2, 5}) {
      const std::int64_t highest = bound_at(size, length);
      std::int64_t i = 0;
      std::int64_t j = 0;
      const auto value_of = [&](const Value& value) { return value == n ? length : value == outer ? i : j; };
      for (; i < extent_of(outer).evaluate(value_of); ++i) {
        for (j = 0; j < extent_of(inner).evaluate(value_of); ++j)
          ASSERT_GE(highest, size.evaluate(value_of)) << to_string(size);
      }
    }
  }
}

}  // namespace
}  // namespace tdl::ir
