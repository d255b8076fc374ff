#include <fmt/core.h>
#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <utility>

#include "base/host.h"
#include "cli/interrupts.h"
#include "cli/repl/line_source.h"
#include "runtime/format.h"
#include "runtime/terminal.h"

namespace tdl::cli {
namespace {

constexpr int history_length = 2000;
constexpr std::size_t most_listed = 120;
constexpr char prompt_escape = '\1';  // brackets the parts of a prompt that take no columns
constexpr const char* indent = "    ";

// A terminal in this mode marks the start and end of a paste.
constexpr std::string_view paste_mode_on = "\033[?2004h";
constexpr std::string_view paste_mode_off = "\033[?2004l";
constexpr std::string_view paste_end = "\033[201~";

/// In whole characters.
std::string common_prefix(const std::vector<std::string>& words) {
  const std::string& first = words[0];
  auto end = first.end();
  for (const std::string& word : words)
    end = std::mismatch(first.begin(), end, word.begin(), word.end()).first;
  while (end != first.begin() && end != first.end() && static_cast<unsigned char>(*end) >> 6U == 2) --end;
  return {first.begin(), end};
}

class LineEditor : public LineSource {
 public:
  explicit LineEditor(Completer completer) : completer_(std::move(completer)) {
    // Source text is UTF-8 whatever the locale, and libedit decodes by the locale.
    std::setlocale(LC_CTYPE, "");
    if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
    if (const char* home = std::getenv("HOME")) history_path_ = std::string(home) + "/.tdl_history";
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, history_length);
    history(history_.get(), &event, H_SETUNIQUE, 1);
    history(history_.get(), &event, H_LOAD, history_path_.c_str());

    editor_.reset(el_init("tdl", stdin, stdout, stderr));
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_PROMPT_ESC, +[](EditLine* line) { return self(line).prompt_.data(); }, prompt_escape);
    // The wide calls keep these names; the narrow ones would leak copies.
    el_wset(
        editor, EL_ADDFN, L"tdl-complete", L"Complete a word",
        +[](EditLine* line, wint_t) { return self(line).complete(); });
    el_wset(
        editor, EL_ADDFN, L"tdl-paste", L"Take a paste",
        +[](EditLine* line, wint_t) { return self(line).paste(); });
    for (const auto& [key, action] :
         std::initializer_list<std::pair<const char*, const char*>>{{"^I", "tdl-complete"},
                                                                    {"\033[200~", "tdl-paste"},
                                                                    {"^R", "em-inc-search-prev"},
                                                                    {"^W", "ed-delete-prev-word"},
                                                                    {"\033[3~", "ed-delete-next-char"},
                                                                    {"\033[1~", "ed-move-to-beg"},
                                                                    {"\033[4~", "ed-move-to-end"},
                                                                    {"\033[1;5C", "em-next-word"},
                                                                    {"\033[1;5D", "ed-prev-word"}}) {
      el_set(editor, EL_BIND, key, action, nullptr);
    }
    el_source(editor, nullptr);
  }

  std::optional<std::string> read(bool continues_entry) override {
    std::string text;
    for (;;) {
      const std::optional<std::string> line = read_line(continues_entry || !text.empty());
      if (!line) return std::nullopt;
      if (!pasted_) return text + *line;
      text += *std::exchange(pasted_, std::nullopt);
      if (unfinished_.empty()) return text;
      text += '\n';
    }
  }

  bool has_more() override { return is_input_waiting(); }

  void remember(const std::string& entry) override {
    HistEvent event;
    history(history_.get(), &event, H_ENTER, entry.c_str());
    // The file is read again first, so that REPLs that run side by side keep each other's entries.
    const HistoryList saved(history_init(), history_end);
    history(saved.get(), &event, H_SETSIZE, history_length);
    history(saved.get(), &event, H_SETUNIQUE, 1);
    history(saved.get(), &event, H_LOAD, history_path_.c_str());
    history(saved.get(), &event, H_ENTER, entry.c_str());
    history(saved.get(), &event, H_SAVE, history_path_.c_str());
  }

 private:
  using HistoryList = std::unique_ptr<History, decltype(&history_end)>;

  static LineEditor& self(EditLine* editor) {
    void* data = nullptr;
    el_get(editor, EL_CLIENTDATA, &data);
    return *static_cast<LineEditor*>(data);
  }

  std::optional<std::string> read_line(bool continues_entry) {
    const runtime::Output output = runtime::standard_output();
    prompt_ = continues_entry ? "...> " : "tdl> ";
    if (output.has_colour)
      prompt_ = fmt::format("{0}\033[1;32m{0}{1}{0}\033[0m{0} ", prompt_escape, prompt_.substr(0, 4));
    if (!unfinished_.empty()) el_push(editor_.get(), std::exchange(unfinished_, "").c_str());
    el_resize(editor_.get());
    el_set(editor_.get(), EL_PREP_TERM,
           1);  // before the prompt shows, or what is typed at once is echoed twice
    if (output.is_terminal) output.write(paste_mode_on);
    std::atomic<bool>& interrupted = catch_interrupts(Interrupts::every);
    interrupted = false;
    int count = 0;
    const char* line = el_gets(editor_.get(), &count);
    // During a search, libedit reports an interrupt as the end of the input.
    const bool is_interrupted = line == nullptr && interrupted;
    if (output.is_terminal) output.write(paste_mode_off);
    if (line == nullptr) output.write(is_interrupted ? "^C\n" : "\n");
    if (is_interrupted) throw Interrupted();
    if (line == nullptr) return std::nullopt;
    const std::string_view text(line);
    return std::string(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text);
  }

  unsigned char complete() {
    const LineInfo* line = el_line(editor_.get());
    const auto [word, candidates] = completer_({line->buffer, line->cursor});
    if (candidates.empty())
      return word.empty() && el_insertstr(editor_.get(), indent) == 0 ? CC_REFRESH : CC_REFRESH_BEEP;
    if (const std::string shared = common_prefix(candidates); shared.size() > word.size()) {
      el_insertstr(editor_.get(), shared.c_str() + word.size());
      return CC_REFRESH;
    }
    if (candidates.size() == 1) return CC_NORM;
    const runtime::Output output = runtime::standard_output();
    const std::size_t listed = std::min(candidates.size(), most_listed);
    output.write("\n" + runtime::in_columns(std::span(candidates).first(listed), output.width));
    if (listed < candidates.size()) output.write(fmt::format("and {} more\n", candidates.size() - listed));
    return CC_REDISPLAY;
  }

  std::string read_paste() {
    std::string bytes;
    for (char byte = 0; !bytes.ends_with(paste_end) && ::read(STDIN_FILENO, &byte, 1) == 1;) bytes += byte;
    if (bytes.ends_with(paste_end)) bytes.resize(bytes.size() - paste_end.size());
    std::string text;
    for (std::size_t k = 0; k < bytes.size(); ++k) {
      if (bytes[k] == '\t') {
        text += indent;
      } else if (bytes[k] == '\r' || bytes[k] == '\n') {
        if (k == 0 || bytes[k] == '\r' || bytes[k - 1] != '\r') text += '\n';
      } else if (static_cast<unsigned char>(bytes[k]) >= ' ' && bytes[k] != '\x7F') {
        text += bytes[k];
      }
    }
    return text;
  }

  /// Whole lines bypass libedit, which cannot draw more than a screen. A last, unended one stays to be
  /// edited.
  unsigned char paste() {
    std::string text = read_paste();
    if (text.find('\n') == std::string::npos) {
      el_insertstr(editor_.get(), text.c_str());
      return CC_REFRESH;
    }
    const LineInfo* line = el_line(editor_.get());
    unfinished_ = text.substr(text.rfind('\n') + 1) + std::string(line->cursor, line->lastchar);
    text.resize(text.rfind('\n'));
    pasted_ = std::string(line->buffer, line->cursor) + text;
    std::string echo = "\033[J";
    for (const char byte : text) echo += byte == '\n' ? "\n...> " : std::string(1, byte);
    runtime::standard_output().write(echo + "\n");
    el_insertstr(editor_.get(), " ");  // libedit takes an empty line for the end of the input
    return CC_NEWLINE;
  }

  Completer completer_;
  HistoryList history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
  std::string history_path_;
  std::string prompt_;
  std::optional<std::string> pasted_;
  std::string unfinished_;
};

}  // namespace

std::unique_ptr<LineSource> make_line_editor(Completer completer) {
  return std::make_unique<LineEditor>(std::move(completer));
}

}  // namespace tdl::cli
