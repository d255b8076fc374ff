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
  constexpr std::size_t most_code_bytes = 200'000;
  EXPECT_LT(read("libclassifier.so").size(), read("weights.safetensors").size() + most_code_bytes);
  EXPECT_TRUE(read("resumed.txt").starts_with("epoch 2 "));
  const std::string from_c = read("c.txt");
  const std::string accuracy = from_c.substr(from_c.rfind(' '));
  EXPECT_GT(std::stod(accuracy), 0.75);
  EXPECT_TRUE(contains(read("whole.txt"), "test accuracy" + accuracy));
  EXPECT_TRUE(contains(read("curves.svg"), ">test_error<"));
}

using Examples = Shell;

TEST_F(Examples, PrintedGradientIsCurrent) {
  EXPECT_EQ(output_of(R"(tdl grad "$ROOT"/examples/new_operator/interpolate.tdl interpolate)"),
            output_of(R"(cat "$ROOT"/examples/new_operator/gradient.tdl)"));
}

TEST_F(Examples, OdeFitRecoversTheRates) {
  EXPECT_TRUE(contains(output_of(R"(tdl run "$ROOT"/examples/ode_fit/fit.tdl noise=0)"),
                       "Rates(birth=1.1, predation=0.6, death=0.9, growth=0.4)"));
}

double last_number(const std::string& output) {
  return std::stod(output.substr(output.find_last_of(" =") + 1));
}

TEST_F(Examples, GaussianProcessFindsTheNoise) {
  EXPECT_NEAR(
      last_number(output_of(R"(tdl run "$ROOT"/examples/gaussian_process/regress.tdl 'file="fit.svg"')")),
      0.2, 0.03);
  EXPECT_TRUE(contains(read("fit.svg"), ">mean<"));
}

TEST_F(Examples, InverseWaveRecoversTheSpeeds) {
  EXPECT_LT(last_number(output_of(R"(tdl run "$ROOT"/examples/inverse_wave/invert.tdl)")), 0.02);
}

TEST_F(Examples, MonteCarloFindsTheMeans) {
  EXPECT_LT(last_number(output_of(R"(tdl run "$ROOT"/examples/hamiltonian_monte_carlo/sample.tdl)")), 0.05);
}

// It learns from 1,280 images, and is tested on 500 others.
TEST_F(Examples, CnnLearns) {
  write("short.tdl", R"(
import train
def main(images: u8[N, 28, 28], labels: u8[N]) {
    train.main(images[:1280], labels[:1280], images[-500:], labels[-500:], batch_size=32)
})");
  const std::string output = output_of(R"(
    cp "$ROOT"/examples/cnn/train.tdl .
    data=/usr/share/datasets/fashion-mnist
    tdl run short.tdl images=$data/t10k-images-idx3-ubyte.gz labels=$data/t10k-labels-idx1-ubyte.gz)");
  EXPECT_GT(std::stod(output.substr(output.rfind(' '))), 0.65);
}

}  // namespace
}  // namespace tdl::testing
