#include "base/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

namespace tdl {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

std::size_t characters(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string_view text_before(const Location& location) {
  return std::string_view(location.file->text).substr(0, location.begin);
}

std::string_view last_line(std::string_view text) { return text.substr(text.rfind('\n') + 1); }

std::string paint(std::string_view text, std::string_view style, bool colour) {
  return colour ? fmt::format("\033[{}m{}\033[0m", style, text) : std::string(text);
}

std::string excerpt(const Location& location, std::string_view style, bool colour) {
  constexpr std::size_t context = 160;  // bytes kept on each side, so that a generated line stays readable
  std::string_view before = last_line(text_before(location));
  std::string_view after = std::string_view(location.file->text).substr(text_before(location).size());
  after = after.substr(0, after.find('\n'));
  while (before.size() > context || (!before.empty() && !starts_character(before.front()))) {
    before.remove_prefix(1);
  }
  std::size_t kept = std::min(after.size(), context);
  while (kept < after.size() && !starts_character(after[kept])) ++kept;
  after = after.substr(0, kept);

  std::string indent;
  for (const char byte : before) {
    if (starts_character(byte)) indent += byte == '\t' ? '\t' : ' ';
  }
  const std::size_t width =
      std::max<std::size_t>(characters(after.substr(0, location.end - location.begin)), 1);
  return fmt::format("{:5} | {}{}\n      | {}{}\n", location.line(), before, after, indent,
                     paint("^" + std::string(width - 1, '~'), style, colour));
}

std::string entry(std::string_view label, std::string_view style, const std::string& message,
                  const Location& location, bool colour) {
  std::string text = fmt::format("{} {}\n", paint(label, style, colour), message);
  if (!location.file) return text;
  const std::string position =
      fmt::format("{}:{}:{}:", location.file->path, location.line(), location.column());
  return paint(position, "1", colour) + " " + text + excerpt(location, style, colour);
}

std::string entry_with_notes(std::string_view label, std::string_view style, const Diagnostic& diagnostic,
                             bool colour) {
  std::string text = entry(label, style, diagnostic.message, diagnostic.location, colour);
  for (const Note& note : diagnostic.notes) {
    text +=
        entry(note.kind == Note::Kind::help ? "help:" : "note:", "1;36", note.message, note.location, colour);
  }
  return text;
}

}  // namespace

int Location::line() const { return 1 + static_cast<int>(std::ranges::count(text_before(*this), '\n')); }

int Location::column() const { return 1 + static_cast<int>(characters(last_line(text_before(*this)))); }

std::string render(const Diagnostic& diagnostic, bool colour) {
  return entry_with_notes("error:", "1;31", diagnostic, colour);
}

std::string render_warning(const Diagnostic& diagnostic, bool colour) {
  return entry_with_notes("warning:", "1;35", diagnostic, colour);
}

Error::Error(const std::string& message, Location location, std::vector<Note> notes)
    : std::runtime_error(message), diagnostics{{message, std::move(location), std::move(notes)}} {}

Error::Error(std::vector<Diagnostic> all)
    : std::runtime_error(all.at(0).message), diagnostics(std::move(all)) {}

}  // namespace tdl
