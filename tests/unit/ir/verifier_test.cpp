#include "ir/verifier.h"

#include <gtest/gtest.h>

#include "ir/builder.h"

namespace tdl::ir {
namespace {

class Verifier : public testing::Test {
 protected:
  Verifier() { builder.open({x}); }

  /// What the verifier says of the function that returns `result`.
  std::string complaint(const Value& result) {
    try {
      verify({.name = "f", .body = builder.close({result}), .parameters = {{"x", {}}}});
    } catch (const InternalError& error) {
      return error.what();
    }
    return "";
  }

  const Value x = make_parameter({ElementType::f32, {3}}, "x");
  Builder builder;
};

TEST_F(Verifier, AcceptsAValidFunction) {
  EXPECT_EQ(complaint(builder.reduce(Reducer::sum, {3}, [&](const Sizes& i) { return builder.read(x, i); })),
            "");
}

TEST_F(Verifier, FindsAValueOutOfScope) {
  Value inner;
  builder.reduce(Reducer::sum, {3}, [&](const Sizes& i) { return inner = builder.read(x, i); });
  EXPECT_TRUE(complaint(inner).find("out of scope") != std::string::npos);
}

TEST_F(Verifier, FindsAnOperationThatStandsTwice) {
  const Value element = builder.read(x, {0});
  builder.append(element.op());
  EXPECT_TRUE(complaint(element).find("stands twice") != std::string::npos);
}

TEST_F(Verifier, FindsMixedTypes) {
  const Value sum = builder.apply(Primitive::add, {builder.read(x, {0}), constant(ElementType::f64, 1)});
  EXPECT_TRUE(complaint(sum).find("(f32, f64)") != std::string::npos);
}

TEST_F(Verifier, FindsAnAccumulatorInsideAMap) {
  const Value accumulator = make_accumulator(x.type());
  builder.open({accumulator});
  builder.tabulate({3}, [&](const Sizes& i) {
    builder.add_to(accumulator, i, builder.read(x, i));
    return boolean(true);
  });
  EXPECT_TRUE(complaint(builder.accumulate({x}, builder.close())[0]).find("not visible") !=
              std::string::npos);
}

}  // namespace
}  // namespace tdl::ir
