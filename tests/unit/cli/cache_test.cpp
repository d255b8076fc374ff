// The cache of machine code changes nothing but the time, whatever happens to it.
#include <fmt/core.h>

#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

class Cache : public Shell {
 protected:
  void SetUp() override {
    unsetenv("XDG_CACHE_HOME");
    unsetenv("TDL_CACHE_MB");
    write("p.tdl", layers("sin"));
  }

  /// Many kernels that all differ, of which only the last has `last`.
  static std::string layers(const std::string& last) {
    std::string text = "export def f(x: f32[64, 64]) {\n    var y = x\n";
    for (int k = 1; k <= 30; ++k)
      text += fmt::format("    y = tanh(y[:, :{0}] @ transpose(y[:, :{0}]) / 50 + x)\n", k + 3);
    return text + "    sum(" + last + "(y @ x))\n}\n" +
           "def main() { f([sin(f32(i * j)) for i in 0..64, j in 0..64]) }\n";
  }

  int records() const { return std::stoi(output_of("find .cache -name 'llvmcache-*' | wc -l")); }
};

TEST_F(Cache, MakesAgainOnlyWhatChanged) {
  const std::string cold = output_of("tdl run p.tdl");
  const int first = records();
  EXPECT_EQ(output_of("touch mark; tdl run p.tdl; find .cache -name 'llvmcache-*' -newer mark"), cold);
  write("p.tdl", "# Every line has moved.\n" + layers("cos"));
  EXPECT_EQ(output_of("tdl run p.tdl"), output_of("TDL_CACHE_MB=0 tdl run p.tdl"));
  EXPECT_GT(records(), first);
  EXPECT_LT(records() - first, first / 2);
}

TEST_F(Cache, GivesTheSameLibraryAsOneThreadWithoutIt) {
  output_of(R"(
    mkdir cold warm alone
    tdl compile p.tdl -o cold/libp.so
    tdl compile p.tdl -o warm/libp.so
    processor=$(taskset -cp $$ | grep -o '[0-9]*$')
    TDL_CACHE_MB=0 taskset -c $processor tdl compile p.tdl -o alone/libp.so
    cmp cold/libp.so warm/libp.so
    cmp cold/libp.so alone/libp.so)");
}

TEST_F(Cache, EqualKernelsKeepTheirOwnLinesInErrors) {
  write("p.tdl", R"(def main(x: f32[N], first: i64[N], second: i64[N]) {
    let a = [sin(x[first[i]]) for i in 0..N]
    print(a)
    [sin(x[second[i]]) for i in 0..N]
})");
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl x=[1,2] first=[0,5] second=[0,1]", 1), "p.tdl:2:"));
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl x=[1,2] first=[0,1] second=[0,5]", 1), "p.tdl:4:"));
}

TEST_F(Cache, AWholeProgramKeepsItsEffectsAndFaultsAndSeesItsDataChange) {
  write("p.tdl", R"(let table = load("table.csv")
def main(k: i64) {
    print("row", (k, table[k, 0]))
    assert(k < 2, "too far: ", k)
    table[k]
})");
  for (const std::string first : {"1", "1", "5"}) {
    output_of("seq " + first + " 3000 > table.csv");
    EXPECT_EQ(output_of("tdl run p.tdl k=0"), fmt::format("row (0, {0}.0)\n[{0}.0]\n", first));
    EXPECT_TRUE(
        contains(errors_of("tdl run p.tdl k=2", 1), "p.tdl:4:5: error: assertion failed: too far: 2"));
  }
}

TEST_F(Cache, IsHarmlessWhenDamagedOrUnwritable) {
  const std::string expected = output_of("tdl run p.tdl");
  for (const std::string damage :
       {"truncate -s 100 $f", ": > $f", "printf XXXXXXXX | dd of=$f bs=1 seek=300 conv=notrunc status=none",
        "cp $(ls .cache/tdl/code/llvmcache-* | head -1) other; mv other $f", "rm $f; mkdir $f"}) {
    EXPECT_EQ(output_of("for f in .cache/tdl/code/llvmcache-*; do " + damage + "; done; tdl run p.tdl"),
              expected);
  }
  EXPECT_EQ(output_of("rm -r .cache; touch .cache; tdl run p.tdl"), expected);
}

TEST_F(Cache, IsSharedByProcessesThatRace) {
  EXPECT_EQ(output_of("for k in 1 2 3; do tdl run p.tdl > $k.txt & done; wait; cmp 1.txt 2.txt; cmp 1.txt "
                      "3.txt; cat 1.txt"),
            output_of("tdl run p.tdl"));
}

TEST_F(Cache, StaysWithinItsLimit) {
  output_of(R"(
    mkdir -p .cache/tdl/code
    head -c 1100000 /dev/zero > .cache/tdl/code/llvmcache-old
    touch -d yesterday .cache/tdl/code/llvmcache-old
    TDL_CACHE_MB=1 tdl run p.tdl
    test ! -e .cache/tdl/code/llvmcache-old)");
  EXPECT_GT(records(), 0);
  EXPECT_TRUE(contains(errors_of("TDL_CACHE_MB=lots tdl run p.tdl", 1), "whole number of megabytes"));
}

}  // namespace
}  // namespace tdl::testing
