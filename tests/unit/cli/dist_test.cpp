#include "base/text.h"
#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

/// Real processes, on this machine only. The time limit turns a hang into status 124. Open MPI leaks memory
/// of its own.
std::string on_ranks(int count, const std::string& command) {
  return "ASAN_OPTIONS=detect_leaks=0 timeout 300 mpirun --allow-run-as-root --oversubscribe --bind-to none "
         "--mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo "
         "--mca mpi_yield_when_idle 1 -n " +
         std::to_string(count) + " " + command;
}

using Dist = Shell;

TEST_F(Dist, ValuesAndDerivativesAreRightOnEveryRank) {
  for (const std::string target : {"interp", "llvm"}) {
    EXPECT_EQ(output_of(on_ranks(3, R"(tdl run "$ROOT"/tests/distributed/job.tdl --target )" + target)),
              "checked by 3\n");
  }
}

TEST_F(Dist, PrintedGradientIsTheGradient) {
  write("f.tdl",
        "import dist\nfrom dist import broadcast\nimport job\n"
        "def f(dist: f64[20]) { job.in_a_loop(broadcast(dist) * dist) }");
  write("main.tdl", R"(
import f
import job
import printed
def main() {
    let error = printed.f_grad(job.point())[1] - grad(f.f)(job.point())
    assert(max(abs(error)) < 1e-12)
    print("equal")
})");
  EXPECT_EQ(output_of("cp \"$ROOT\"/tests/distributed/job.tdl .\ntdl grad f.tdl f > printed.tdl\n" +
                      on_ranks(2, "tdl run main.tdl --target interp")),
            "equal\n");
}

TEST_F(Dist, OnlyRankZeroPrintsAndSaves) {
  write("main.tdl", R"(
import dist
def main() {
    print("from", dist.rank())
    save(("rank", dist.rank(), ".npy"), [1.0])
    plot([1.0, 2.0], file=("rank", dist.rank(), ".svg"))
    dist.rank() + 10
})");
  EXPECT_EQ(output_of(on_ranks(2, "tdl run main.tdl") + "\nls rank*"), "from 0\n10\nrank0.npy\nrank0.svg\n");
}

TEST_F(Dist, ALibraryJoinsTheJob) {
  write("job.tdl", R"(import dist
export def f(x: f32[N]) { let r = dist.rank(); print(dist.all_reduce((x * r, r + 1, [[x[0] > r]]))) })");
  write("main.c", "#include \"job.h\"\nint main(void) { return job_f(2, (float[]){1, 2}); }");
  output_of("tdl compile job.tdl; cc main.c ./libjob.so -o main");
  EXPECT_EQ(output_of(on_ranks(3, "env LD_LIBRARY_PATH=. ./main")), "([3.0, 6.0], 6, [[true]])\n");
  EXPECT_EQ(output_of("LD_LIBRARY_PATH=. ./main"), "([0.0, 0.0], 1, [[true]])\n");
}

TEST_F(Dist, MpiIsLoadedOnlyForAJobThatImportsDist) {
  write("with.tdl", "import dist\ndef main() { dist.size() }");
  write("without.tdl", "def main() { 7 }");
  const std::string traced = "env LD_DEBUG=files tdl run --target interp ";
  EXPECT_TRUE(contains(run(on_ranks(2, traced + "with.tdl")).errors, "libmpi"));
  const Outcome alone = run(traced + "with.tdl");
  const Outcome copies = run(on_ranks(2, traced + "without.tdl"));
  EXPECT_EQ(alone.output + copies.output, "1\n7\n7\n");
  EXPECT_FALSE(contains(alone.errors + copies.errors, "libmpi"));
}

TEST_F(Dist, AFaultEndsTheJobWithItsMessage) {
  write("main.tdl", R"(import dist
def index() { dist.all_reduce([1.0][dist.rank()]) }
def sizes() { dist.all_reduce(ones((dist.rank() + 1,))) }
def early() { if dist.rank() == 0 { print(dist.all_reduce(1)) } }
def branches() { grad(|x| if dist.rank() == 0 { dist.all_reduce(x) } else { dist.all_reduce(f32(1)) })(1.0) }
)");
  const auto errors = [&](const std::string& name) {
    return errors_of(on_ranks(2, "tdl run main.tdl " + name), 1);
  };
  const std::string index = errors("index");
  EXPECT_TRUE(contains(index, "main.tdl:2:31: error: index 1 is out of range for an axis of size 1"));
  EXPECT_TRUE(contains(index, "note: this happened on rank 1 of 2"));
  EXPECT_TRUE(contains(errors("sizes"), "rank 1 sends 2"));
  EXPECT_TRUE(contains(errors("early"),
                       "main.tdl:4:43: error: every rank must make this call, but rank 1 has ended"));
  EXPECT_TRUE(contains(errors("branches"), "under a derivative every rank must reach the same call"));
}

// Eight steps, since Adam and the kinks of relu magnify rounding as training goes on.
TEST_F(Dist, TwoRanksTrainLikeOneWithTheDoubledBatch) {
  write("short.tdl", R"(
import train
def main(images: u8[N, 28, 28], labels: u8[N], batch_size) {
    train.main(images[:1024], labels[:1024], images[-100:], labels[-100:], epochs=1, batch_size=batch_size)
})");
  write("compare.tdl", R"(
from model import Mlp, initialise
import random
def distance(a: Mlp, b: Mlp) { sqrt(sum(sum(leaf ** 2) for leaf in leaves(a - b))) }
def main(one: Mlp, two: Mlp) { distance(one, two) / distance(one, initialise(random.split(0)[0])) })");
  const std::string train = "tdl run short.tdl images=images-ubyte.gz labels=labels-ubyte.gz batch_size=";
  output_of(R"(
    cp "$ROOT"/examples/fashion_mnist/*.tdl .
    ln -s /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz images-ubyte.gz
    ln -s /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz labels-ubyte.gz
    cc -shared -fPIC "$ROOT"/tests/distributed/count_sums.c -o count_sums.so
  )" + train +
            "128\nmv weights.safetensors one.safetensors\n" +
            on_ranks(2, "env LD_PRELOAD=./count_sums.so " + train + "64 2> sums.txt"));
  EXPECT_LT(std::stod(output_of("tdl run compare.tdl one=one.safetensors two=weights.safetensors")), 1e-4);
  // On each rank, a message a step: the loss and 784 * 256 + 256 + 256 * 10 + 10 gradients.
  EXPECT_EQ(split(read("sums.txt"), "\n"), std::vector<std::string>(16, "MPI_Allreduce of 203531"));
}

}  // namespace
}  // namespace tdl::testing
