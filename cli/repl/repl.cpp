#include "cli/repl/repl.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "base/spelling.h"
#include "base/text.h"
#include "cli/failure.h"
#include "cli/interrupts.h"
#include "cli/repl/completion.h"
#include "cli/repl/delayed_hint.h"
#include "cli/repl/entries.h"
#include "driver/bench.h"
#include "driver/find_nan.h"
#include "driver/programs.h"
#include "driver/runnable.h"
#include "ir/printer.h"
#include "runtime/effects.h"
#include "runtime/file_system.h"
#include "runtime/format.h"

namespace tdl::cli {
namespace {

using Clock = std::chrono::steady_clock;
using frontend::Description;

constexpr std::chrono::milliseconds patience{2000};

void say(const std::string& text) {
  runtime::standard_output().write(text.ends_with('\n') ? text : text + "\n");
}

std::string styled(std::string_view text, std::string_view style) {
  return runtime::standard_output().has_colour ? fmt::format("\033[{}m{}\033[0m", style, text)
                                               : std::string(text);
}

class Repl {
 public:
  explicit Repl(Target target)
      : target_(std::move(target)),
        is_interactive_(isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0),
        interrupt_(is_interactive_ ? &catch_interrupts(Interrupts::every) : nullptr) {}

  int run(const std::string& file) {
    const std::unique_ptr<LineSource> source =
        is_interactive_ ? make_line_editor([this](const std::string& line) { return completions(line); })
                        : make_plain_source();
    EntryReader reader(
        *source, [this](const std::string& name) { return session_.describe(name).has_value(); },
        [this](const std::string& text) { return is_valid(text); });
    if (is_interactive_) say("TDL. Type :help for help, and Ctrl-D to leave.");
    if (!file.empty()) attempt([&] { load(file); });
    while (!is_done_ && std::ferror(stdout) == 0) {
      try {
        const std::optional<std::string> entry = reader.next();
        if (!entry) break;
        if (attempt([&] { perform(*entry); }) == exit_status::interrupted) reader.discard();
      } catch (const Interrupted&) {
        reader.discard();
      }
    }
    return is_interactive_ ? exit_status::success : worst_status_;
  }

 private:
  struct Command {
    std::string name;
    std::string_view operand;  // in brackets if it is optional
    std::string_view summary;
    void (Repl::*perform)(const std::string& operand);
  };

  static const std::vector<Command>& commands() {
    static const std::vector<Command> all{
        {":help", "[NAME]", "this list, or a name's signature and documentation", &Repl::help},
        {":type", "EXPR", "the type of an expression, without running it", &Repl::type},
        {":vars", "", "all that you have defined", &Repl::vars},
        {":load", "FILE", "take in a source file's definitions", &Repl::load},
        {":reload", "", "load the last file again", &Repl::reload},
        {":grad", "FUNC [A,B]", "the source of a gradient, by all parameters or those named", &Repl::grad},
        {":ir", "FUNC|EXPR", "the loops that it comes to, inlined and differentiated", &Repl::show_ir},
        {":time", "EXPR", "run it and say how long that took", &Repl::time},
        {":nan", "EXPR", "run it, and say what made a NaN that it gives or prints", &Repl::find_nan},
        {":digits", "[N]", "show up to N decimals of each element; the default is 8", &Repl::digits},
        {":target", "[TARGET]", "run later input on llvm, cuda or interp", &Repl::target},
        {":quit", "", "leave, as Ctrl-D does", &Repl::quit},
    };
    return all;
  }

  static std::vector<std::string> command_names() {
    std::vector<std::string> names;
    for (const Command& command : commands()) names.push_back(command.name);
    return names;
  }

  int attempt(const std::function<void()>& action) {
    if (interrupt_ != nullptr) *interrupt_ = false;
    try {
      action();
      return exit_status::success;
    } catch (...) {
      const int status = report_current_exception();
      worst_status_ =
          std::max(worst_status_, status == exit_status::internal_error ? status : exit_status::fault);
      return status;
    }
  }

  bool is_valid(const std::string& text) const {
    try {
      session_.prepare(text);
      return true;
    } catch (const std::exception&) {
      return false;  // running it reports why
    }
  }

  Completions completions(const std::string& line) const {
    try {
      return complete(line, session_, command_names());
    } catch (const std::exception&) {
      return {};  // nothing may be thrown through libedit
    }
  }

  void perform(const std::string& entry) {
    std::string code = without_leading_comments(entry);
    // Habits from other REPLs work, unless the user has given the name a meaning.
    if (const std::string word = code.ends_with("()") ? code.substr(0, code.size() - 2) : code;
        (word == "exit" || word == "quit" || word == "help") && !session_.describe(word)) {
      code = word == "help" ? ":help" : ":quit";
    }
    if (!code.starts_with(':')) {
      // A function, struct or module has no value to print.
      const std::optional<Description> named = session_.describe(code);
      if (named && named->kind != Description::Kind::constant) return help(code);
      evaluate(entry);
      return;
    }
    const std::string name = code.substr(0, code.find_first_of(" \t"));
    const std::string operand = trimmed(code.substr(name.size()));
    const auto command = std::ranges::find(commands(), name == ":q" ? ":quit" : name, &Command::name);
    if (command == commands().end()) {
      std::vector<Note> notes = suggest_nearest(name, command_names());
      if (notes.empty()) notes.push_back({Note::Kind::help, ":help lists the commands"});
      throw Error(fmt::format("there is no command {}", name), {}, notes);
    }
    if (operand.empty() != command->operand.empty() && !command->operand.starts_with('[')) {
      throw Error(trimmed(fmt::format("usage: {} {}", command->name, command->operand)));
    }
    (this->*command->perform)(operand);
  }

  struct Timing {
    std::chrono::duration<double> compiling;
    std::chrono::duration<double> running;
  };

  /// The session changes only at the end, so a fault or Ctrl-C leaves every binding as it was.
  Timing evaluate(const std::string& text, const std::string& path = "<repl>") {
    const Clock::time_point start = Clock::now();
    const frontend::Session::Entry entry = session_.prepare(text, path);
    // An entry that only defines something is not worth compiling.
    const Target target = entry.call.function.body.operations.empty() ? parse_target("interp") : target_;
    const driver::Runnable runnable = driver::make_runnable(entry.call.function, target);
    if (interrupt_ != nullptr && *interrupt_) throw Interrupted();
    std::optional<DelayedHint> hint;
    if (target_.kind == Target::Kind::interp) {
      hint.emplace(patience,
                   "note: this is the interpreter; after `:target llvm`, input runs as native code");
    }
    const Host host{runtime::make_effect_handler(), interrupt_};
    const Clock::time_point compiled = Clock::now();
    const Tree results = runnable(entry.call.leaves, host);
    const Timing timing{compiled - start, Clock::now() - compiled};
    hint.reset();
    commit(entry, results);
    return timing;
  }

  void commit(const frontend::Session::Entry& entry, const Tree& results) {
    if (const auto shown = session_.commit(entry, results.leaves))
      say(runtime::format_typed(shown->type, shown->value, runtime::standard_output().width, decimals_));
  }

  void find_nan(const std::string& code) {
    ir::TracedIndices indices;
    const frontend::Session::Entry entry = session_.prepare(code, "<repl>", &indices);
    commit(entry, driver::run_finding_nan(entry.call.function, indices, entry.call.leaves, target_,
                                          {runtime::make_effect_handler(), interrupt_}));
  }

  void digits(const std::string& text) {
    if (text.empty()) return say(std::to_string(decimals_));
    constexpr int most = 21;  // 17 digits, after the zeros of the least number that has no exponent
    int count = 0;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (failure != std::errc() || end != text.data() + text.size() || count < 1 || count > most)
      throw Error(fmt::format(":digits takes a whole number from 1 to {}, not '{}'", most, text));
    decimals_ = count;
    session_.shows_f64 = count > runtime::default_decimals;
  }

  void help(const std::string& name) {
    if (name.empty() || name.starts_with(':')) return list_commands();
    const std::optional<Description> description = session_.describe(name);
    if (!description) {
      const std::string scope = name.substr(0, name.rfind('.') + 1);
      std::vector<std::string> candidates = session_.complete(scope);
      for (const std::string& module :
           scope.empty() ? frontend::library_modules() : std::vector<std::string>()) {
        if (session_.describe(module + "." + name)) return help(module + "." + name);
        for (const std::string& member : member_names(module)) candidates.push_back(member);
      }
      throw Error(fmt::format("there is nothing named `{}`", name), {}, suggest_nearest(name, candidates));
    }
    const std::string scope =
        description->kind == Description::Kind::function ? name.substr(0, name.rfind('.') + 1) : "";
    const std::string& signature =
        description->signature.empty() ? description->name : description->signature;
    say(styled(signature.starts_with(scope) ? signature : scope + signature, "1"));
    if (!description->documentation.empty()) {
      std::string text = "    ";
      runtime::append_block(text, trimmed(description->documentation));
      say(text);
    }
    if (const auto members = member_names(name);
        description->kind == Description::Kind::module && !members.empty()) {
      say("\n" + runtime::in_columns(members, runtime::standard_output().width));
    }
  }

  static void list_commands() {
    say("Enter an expression, a statement or a definition, such as  grad(|x| x ** 3)(2.0)\n"
        "Input continues while a bracket is open. Tab completes, and Ctrl-C stops what is running.\n\n");
    for (const Command& command : commands()) {
      say(fmt::format("  {:<23}{}", fmt::format("{} {}", command.name, command.operand), command.summary));
    }
    say("\n:help MODULE lists what is in a module: " + join(frontend::library_modules(), ", "));
  }

  void type(const std::string& expression) { say(session_.type_of(expression)); }

  void vars(const std::string& /*operand*/) {
    for (const frontend::Session::Binding& binding : session_.bindings()) {
      const std::optional<Description> named = session_.describe(binding.name);
      switch (named ? named->kind : Description::Kind::constant) {
        case Description::Kind::function: say("def " + named->signature); break;
        case Description::Kind::structure: say(named->signature); break;
        case Description::Kind::module: say("import " + binding.name); break;
        case Description::Kind::constant:
          say(fmt::format("{} {}: {}", binding.is_variable ? "var" : "let", binding.name, binding.type));
      }
    }
  }

  void load(const std::string& operand) {
    const bool is_quoted = operand.size() > 1 && operand.starts_with('"') && operand.ends_with('"');
    const std::string path = is_quoted ? operand.substr(1, operand.size() - 2) : operand;
    std::string text;
    runtime::naming_file("read", path, [&] { text = runtime::map_file(path).text(); });
    last_loaded_ = path;
    evaluate(text, path);
  }

  void reload(const std::string& /*operand*/) {
    if (last_loaded_.empty()) throw Error("no file has been loaded; use :load FILE");
    load(last_loaded_);
  }

  void grad(const std::string& operand) {
    std::vector<std::string> words = split(operand, ", ");
    std::erase(words, "--wrt");
    if (words.empty()) throw Error("the function's name is missing");
    say(driver::gradient_source(session_.elaborate(words[0]), {words.begin() + 1, words.end()}));
  }

  void show_ir(const std::string& operand) {
    const std::optional<Description> named = session_.describe(operand);
    const bool is_function = named && named->kind == Description::Kind::function;
    say(ir::print(driver::prepare_for_printing(is_function ? session_.elaborate(operand)
                                                           : session_.prepare(operand).call.function)));
  }

  void time(const std::string& code) {
    const Timing timing = evaluate(code);
    say(styled(fmt::format("{} to run on {}, {} to compile", driver::duration_text(timing.running.count()),
                           to_string(target_), driver::duration_text(timing.compiling.count())),
               "2"));
  }

  void target(const std::string& text) {
    if (text.empty()) return say(to_string(target_));
    target_ = driver::runnable_target(text);
  }

  void quit(const std::string& /*operand*/) { is_done_ = true; }

  frontend::Session session_{driver::frontend_options()};
  Target target_;
  bool is_interactive_;
  std::atomic<bool>* interrupt_;
  std::string last_loaded_;
  int decimals_ = runtime::default_decimals;
  int worst_status_ = exit_status::success;
  bool is_done_ = false;
};

}  // namespace

int run_repl(const Target& target, const std::string& file) { return Repl(target).run(file); }

}  // namespace tdl::cli
