#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

/// A program on a pseudo-terminal.
class Terminal {
 public:
  explicit Terminal(const std::string& script) {
    const winsize size{24, 80};
    process_ = forkpty(&master_, nullptr, nullptr, &size);
    if (process_ != 0) return;
    std::signal(SIGINT, SIG_DFL);
    setenv("TERM", "xterm", 1);
    execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
    _exit(127);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    close(master_);
  }

  void type(const std::string& keys) const {
    ASSERT_EQ(write(master_, keys.data(), keys.size()), std::ssize(keys));
  }

  /// libedit notices a signal only inside its read, which starts a moment after the prompt shows.
  void wait_until_reading() const {
    for (int tries = 0; tries < 30'000; ++tries) {
      std::string status;
      std::getline(std::ifstream("/proc/" + std::to_string(process_) + "/stat"), status);
      if (status.find(") S ") != std::string::npos) return;
      usleep(1000);
    }
  }

  /// Waits until `text` appears after what has been seen so far.
  ::testing::AssertionResult shows(const std::string& text) {
    constexpr int patience_ms = 30'000;
    while (screen.find(text, seen_) == std::string::npos) {
      pollfd output{master_, POLLIN, 0};
      std::array<char, 4096> bytes{};
      const ssize_t count = poll(&output, 1, patience_ms) > 0 ? read(master_, bytes.data(), bytes.size()) : 0;
      if (count <= 0) return contains(screen.substr(seen_), text);
      screen.append(bytes.data(), count);
    }
    seen_ = screen.find(text, seen_) + text.size();
    return ::testing::AssertionSuccess();
  }

  /// Types at the next prompt.
  ::testing::AssertionResult answers(const std::string& keys, const std::string& text) {
    if (auto prompted = shows("tdl>"); !prompted) return prompted;
    type(keys);
    return shows(text);
  }

  std::string screen;

 private:
  int master_ = -1;
  pid_t process_;
  std::size_t seen_ = 0;
};

using Repl = Shell;

// In a transcript, input follows `tdl> ` or `...> `, and every other line is what must come out.
TEST_F(Repl, FollowsEachTranscriptOnBothTargets) {
  for (const auto& entry : std::filesystem::directory_iterator("tests/transcripts")) {
    std::string input;
    std::string expected;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      const bool is_input = line.starts_with("tdl>") || line.starts_with("...>");
      (is_input ? input : expected) += (is_input ? line.erase(0, 5) : line) + "\n";
    }
    write("input", input);
    for (const std::string target : {"interp", "llvm"}) {
      const Outcome outcome = run("tdl repl --target " + target + " < input 2>&1");
      EXPECT_EQ(outcome.output, expected) << entry.path() << " on " << target;
      EXPECT_EQ(outcome.status, contains(expected, "error:") ? 1 : 0) << entry.path();
    }
  }
}

TEST_F(Repl, PrintsGradientsAndLoopsThatRun) {
  write("f.tdl", "def f(a: f32, b: f32) { a * b }\ndef slope(x: f32) { grad(f)(x, x * x) }\n");
  EXPECT_EQ(output_of("echo ':grad f b' | tdl repl f.tdl > g.tdl; tdl run g.tdl f_grad a=2 b=3"),
            "(6.0, 2.0)\n");
  EXPECT_EQ(output_of("echo ':ir slope' | tdl repl f.tdl > s.tdl; tdl run s.tdl slope x=3"), "9.0\n");
}

TEST_F(Repl, TakesAnyLineEnds) {
  for (const char* text : {"let a = 1\na + 1\n", "let a = 1\r\na + 1\r\n", "let a = 1\ra + 1\r"}) {
    write("typed", text);
    EXPECT_EQ(output_of("tdl < typed"), "i64 = 2\n");
  }
}

TEST_F(Repl, LoadsAndReloads) {
  write("f.tdl", "def f(x: f32) { g(x) }\ndef g(x: f32) { x + 1 }\n");
  Terminal terminal(script("exec tdl repl f.tdl"));
  EXPECT_TRUE(terminal.answers("f(1)\r", "f32 = 2.0"));
  write("f.tdl", "def f(x: f32) { x * 10 }\n");
  EXPECT_TRUE(terminal.answers(":reload\rf(1)\r", "f32 = 10.0"));
}

TEST_F(Repl, CompletesNamesFieldsModulesCommandsAndPaths) {
  write("constants.tdl", "let answer = 42\n");
  Terminal terminal(script("exec tdl"));
  EXPECT_TRUE(terminal.answers(":lo\t cons\t\ransw\t\r", "= 42"));
  EXPECT_TRUE(terminal.answers("struct P { weight: f32 }; let θ = P(weight=7); θ\r", "weight: f32"));
  EXPECT_TRUE(terminal.answers("θ.w\t\r", "f32 = 7.0"));
  EXPECT_TRUE(terminal.answers("import n\t\rnn.rel\t(-3.0)\r", "= 0.0"));
  EXPECT_TRUE(terminal.answers("cum\t", "cumprod  cumsum"));
}

TEST_F(Repl, EditsAndKeepsHistoryBetweenRuns) {
  {
    Terminal terminal(script("tdl; echo status $?"));
    EXPECT_TRUE(
        terminal.answers("2 * 3\001"
                         "1\r",
                         "= 36"));
    EXPECT_TRUE(terminal.answers("sum([100,\r", "...>"));
    terminal.type("23])\r");
    EXPECT_TRUE(terminal.shows("= 123"));
    EXPECT_TRUE(terminal.answers("\004", "status 0"));
  }
  EXPECT_TRUE(Terminal(script("exec tdl")).answers("\033[A\r", "= 123"));
}

TEST_F(Repl, TakesAPastedFileInAnyOrder) {
  const std::string file = "def f(x: f32) {\r\tg(x) * scale\r}\r\rdef g(x: f32) { x + 1 }\rlet scale = 3\r";
  EXPECT_TRUE(Terminal(script("exec tdl")).answers("\033[200~" + file + "f(1\033[201~)\r", "f32 = 6.0"));
  EXPECT_TRUE(Terminal(script("exec tdl")).answers(file + "f(1)\r", "f32 = 6.0"));
}

TEST_F(Repl, CtrlCKeepsEveryBinding) {
  for (const std::string target : {"interp", "llvm"}) {
    Terminal terminal(script("exec tdl repl --target " + target));
    EXPECT_TRUE(terminal.answers("var x = f32([1, 2]); x\r", "[1.0, 2.0]"));
    EXPECT_TRUE(terminal.answers("(unfinished\r", "...>"));
    terminal.wait_until_reading();
    terminal.type("\003");
    EXPECT_TRUE(terminal.answers("x[0] = 9; print(6 * 7); while x[1] > 0 { x[1] = sqrt(x[1] + 1) }\r", "42"));
    if (target == "interp") {
      EXPECT_TRUE(terminal.shows(":target llvm"));
    }
    terminal.type("\003");
    EXPECT_TRUE(terminal.shows("interrupted"));
    EXPECT_TRUE(terminal.answers("x\r", "[1.0, 2.0]"));
  }
}

TEST_F(Repl, CtrlCEndsASearchAndNotTheSession) {
  Terminal terminal(script("exec tdl repl"));
  EXPECT_TRUE(terminal.answers("let kept = 41; kept\r", "41"));
  EXPECT_TRUE(terminal.answers("\022", "bck:"));
  terminal.wait_until_reading();
  terminal.type("\003");
  EXPECT_TRUE(terminal.shows("^C"));
  EXPECT_TRUE(terminal.answers("kept + 1\r", "42"));
}

TEST_F(Shell, CtrlCDuringASaveLeavesAWholeFileAndNoOther) {
  write(
      "s.tdl",
      R"(def main() { for i in 0..1_000_000 { save("x.npz", f32(arange(100_000) + i)); print("saved") } })");
  Terminal terminal(script("trap : INT; tdl run s.tdl; echo status $?"));
  EXPECT_TRUE(terminal.shows("saved"));
  terminal.type("\003");
  EXPECT_TRUE(terminal.shows("status 130"));
  EXPECT_EQ(output_of("echo ':type load(\"x.npz\")' | tdl; find . -name '*partial*'"), "f32[100000]\n");
}

TEST_F(Repl, HonoursNoColor) {
  for (const bool has_colour : {true, false}) {
    Terminal terminal(script(has_colour ? "exec tdl" : "NO_COLOR=1 exec tdl"));
    EXPECT_TRUE(terminal.answers("nonesuch\r", "~~~"));
    EXPECT_EQ(static_cast<bool>(contains(terminal.screen, "\033[1;3")), has_colour);
  }
}

TEST_F(Repl, TimesAndShowsProgress) {
  Terminal terminal(script("exec tdl"));
  EXPECT_TRUE(terminal.answers(":time for i in progress(0..2) { print(i) }\r", "0/2"));
  EXPECT_TRUE(terminal.shows("to run on interp"));
}

}  // namespace
}  // namespace tdl::testing
