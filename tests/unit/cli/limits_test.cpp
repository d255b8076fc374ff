// What tdl does with input past its limits, and when the system fails it.
#include <fmt/core.h>

#include "tests/unit/cli/support.h"

extern "C" [[gnu::weak]] void __asan_init();

namespace tdl::testing {
namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) all += text;
  return all;
}

class Limits : public Shell {
 protected:
  /// What `tdl` says when it refuses, with little memory and processor time.
  std::string refusal(const std::string& words) const {
    if (__asan_init == nullptr) return errors_of("ulimit -v 2000000; ulimit -t 10; tdl " + words, 1);
    // AddressSanitizer reserves terabytes, is slow, and has its own line for an allocation that fails.
    const std::string errors = errors_of("tdl " + words, 1);
    return contains(errors, "AddressSanitizer failed to allocate") ? errors.substr(errors.find('\n') + 1)
                                                                   : errors;
  }

  void expect_refused(const std::string& expression, const std::string& cause) const {
    write("p.tdl", "def main() { " + expression + " }\n");
    for (const std::string target : {"interp", "llvm"}) {
      const std::string message = refusal("run p.tdl --target " + target);
      EXPECT_TRUE(message.starts_with("p.tdl:1:") && contains(message, cause)) << message;
      EXPECT_LT(message.size(), 2000);
    }
  }
};

TEST_F(Limits, DeepOrLongExpressionsAreRefused) {
  expect_refused(repeated("(", 100'000) + "1" + repeated(")", 100'000), "limit of 256");
  expect_refused(repeated("1 + ", 1'000'000) + "1", "limit of 40000 tokens");
}

TEST_F(Limits, HugeTensorsAreRefused) {
  expect_refused("zeros((10 ** 6, 10 ** 6))", "f32[1000000, 1000000]: out of memory");
  expect_refused("zeros((2 ** 40, 2 ** 40))", "limit of 2^56 elements");
  expect_refused("var n = i64(1); while n < 2 ** 32 { n *= 2 }; zeros((n, n))", "cannot allocate");
}

TEST_F(Limits, ATemporaryWhoseSizeWrapsIsRefused) {
  for (const std::string size : {"n * n + 1", "n * n + n % 3", "n * n // 2 + 1", "maximum(n * n, 1)"}) {
    write("p.tdl", "def main(n: i64) { var x = f32(zeros((" + size +
                       ",))); for t in 0..2 { x = sin(x) + x[0] }; x[0] }");
    EXPECT_TRUE(contains(refusal("run p.tdl n=4294967296"), "cannot allocate")) << size;
  }
  write("p.tdl",
        "def main(n: i64) { var x = f32(ones((n * n % 7 + 2,))); for t in 0..2 { x = x + x[0] }; sum(x) }");
  EXPECT_EQ(output_of("tdl run p.tdl n=4294967296"), "8.0\n");
}

TEST_F(Limits, DerivativesThatExplodeAreRefused) {
  write("p.tdl", "def slope(f) { |x| sum(sin(grad(f)(x))) }\ndef main() { " + repeated("slope(", 40) +
                     "|x| sum(sin(x) * exp(x))" + repeated(")", 40) + "(ones(3)) }");
  EXPECT_TRUE(contains(refusal("run p.tdl --target interp"), "derivatives nest too deeply"));
}

TEST_F(Limits, AnEndlessLineIsRefused) {
  EXPECT_TRUE(contains(refusal("repl < /dev/zero"), "limit of 64 MiB"));
}

TEST_F(Limits, AnImportCycleIsSpeltOut) {
  write("a.tdl", "import b\n");
  write("b.tdl", "import a\n");
  EXPECT_TRUE(contains(refusal("check a.tdl"), "a.tdl imports b.tdl imports a.tdl"));
}

TEST_F(Limits, AZipEntryThatLiesAboutItsSizeIsRefused) {
  write("p.tdl", "def main() { f32([1, 2, 3]) }\ndef first(x) { x[0] }\n");
  output_of("tdl run p.tdl --target interp -o honest.npz");
  constexpr std::size_t size_in_directory = 24;
  std::string archive = read("honest.npz");
  archive.replace(archive.find("PK\1\2") + size_in_directory, 4, "\xF0\xFF\xFF\xFF");
  write("liar.npz", archive);
  EXPECT_TRUE(contains(refusal("run p.tdl first x=liar.npz"), "claims 4294967280 bytes"));
}

TEST_F(Limits, AClosedPipeGivesAMessage) {
  write("p.tdl", "def main() { for i in 0..10 ** 9 { print(i) } }\n");
  for (const std::string target : {"interp", "llvm"}) {
    const Outcome outcome =
        run(fmt::format("(tdl run p.tdl --target {}; echo $? > status) | head -n 1", target));
    EXPECT_EQ(outcome.output, "0\n");
    EXPECT_TRUE(contains(outcome.errors, "cannot write the output: Broken pipe"));
    EXPECT_EQ(read("status"), "1\n");
  }
  EXPECT_TRUE(contains(run("ulimit -t 30; yes 1 | tdl | head -n 1").errors, "Broken pipe"));
}

// A limit on the size of files makes writes fail partway, as a full disk does.
TEST_F(Limits, AFullDiskGivesAMessageAndKeepsTheOldFile) {
  write("p.tdl", "import random\nexport def main() { random.uniform(1, (3000,)) }\n");
  const auto expect_kept = [&](const std::string& command, const std::string& file) {
    write(file, "old");
    EXPECT_TRUE(contains(errors_of("ulimit -f 4; " + command + " -o " + file, 1), "File too large")) << file;
    EXPECT_EQ(read(file), "old");
  };
  for (const std::string format : {"npy", "npz", "safetensors", "csv", "idx", "idx.gz"})
    expect_kept("tdl run p.tdl --target interp", "x." + format);
  expect_kept("tdl compile p.tdl", "libp.so");
  EXPECT_FALSE(contains(output_of("ls -A"), "partial"));
}

TEST_F(Limits, ASignalStopsTheCCompilerAndLeavesNoFolder) {
  write("p.tdl", "export def f() { 1 }\n");
  write("slow", "#!/bin/sh\necho $$ > pid\nkill -$SIGNAL $PPID\nexec sleep 100\n");
  output_of("chmod +x slow; mkdir tmp out");
  for (const auto& [name, number] : {std::pair("HUP", 1), std::pair("INT", 2), std::pair("TERM", 15)}) {
    EXPECT_EQ(output_of(std::string("env --default-signal SIGNAL=") + name +
                        " TMPDIR=tmp CC=./slow tdl compile p.tdl -o out/libp.so || echo $?; "
                        "find tmp out -mindepth 1; test ! -e /proc/$(cat pid)"),
              std::to_string(128 + number) + "\n");
  }
}

TEST_F(Limits, ACrashIsAnInternalError) {
  write("p.tdl", "def main() { for i in 0..10 ** 12 { print(i) } }\n");
  // Its first line shows that it has started.
  const std::string errors = errors_of(
      "mkfifo lines; tdl run p.tdl --target interp > lines & exec 3< lines; read -r _ <&3; kill -SEGV $!; "
      "wait $!",
      70);
  EXPECT_TRUE(contains(errors, "internal error") && contains(errors, "not in your program")) << errors;
}

}  // namespace
}  // namespace tdl::testing
