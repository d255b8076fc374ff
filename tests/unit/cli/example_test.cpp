#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

using FashionMnist = Shell;

// To be quick it trains on the test set too, so the accuracy here says only that it learns.
TEST_F(FashionMnist, ResumesToTheSameWeightsAndAgreesWithC) {
  output_of(R"(
    cp "$ROOT"/examples/fashion_mnist/*.tdl "$ROOT"/examples/fashion_mnist/*.c .
    images=/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels=/usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
    train="tdl run train.tdl images=$images labels=$labels test_images=$images test_labels=$labels epochs=2"
    $train > whole.txt
    mv weights.safetensors unbroken.safetensors
    $train resume=checkpoint1.safetensors > resumed.txt
    cmp weights.safetensors unbroken.safetensors
    tdl compile classifier.tdl -o libclassifier.so
    cc classify.c -L. -lclassifier -lz -o classify
    LD_LIBRARY_PATH=. ./classify $images $labels > c.txt)");
  EXPECT_TRUE(read("resumed.txt").starts_with("epoch 2 "));
  const std::string from_c = read("c.txt");
  const std::string accuracy = from_c.substr(from_c.rfind(' '));
  EXPECT_GT(std::stod(accuracy), 0.75);
  EXPECT_TRUE(contains(read("whole.txt"), "test accuracy" + accuracy));
  EXPECT_TRUE(contains(read("curves.svg"), ">test_error<"));
}

}  // namespace
}  // namespace tdl::testing
