#include "frontend/syntax/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstring>
#include <cwctype>

#include "base/unicode.h"
#include "frontend/limits.h"

namespace tdl::frontend::syntax {
namespace {

constexpr char32_t invalid = 0;

/// The first character of `text`. A zero byte counts as invalid: it marks a binary or UTF-16 file.
char32_t decode(std::string_view text) { return first_character(text).value_or(Character{invalid}).code; }

}  // namespace

std::size_t character_size(char lead) {
  return static_cast<std::size_t>(std::max(std::countl_one(static_cast<unsigned char>(lead)), 1));
}

std::shared_ptr<const SourceFile> make_source(std::string path, std::string_view text) {
  if (text.size() > limits::source_bytes) {
    throw Error(fmt::format("{} is larger than the limit of {} MiB for a source file", path,
                            limits::source_bytes >> 20U));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  auto file = std::make_shared<SourceFile>(SourceFile{std::move(path), ""});
  file->text.reserve(text.size());
  while (!text.empty()) {
    if (decode(text) == invalid) {
      const auto end = static_cast<std::uint32_t>(file->text.size());
      throw Error(fmt::format("this is not UTF-8 text: it holds the byte 0x{:02X}",
                              static_cast<unsigned char>(text[0])),
                  {file, end, end}, {{Note::Kind::help, "save the file as UTF-8"}});
    }
    const std::size_t size = text.starts_with("\r\n") ? 2 : character_size(text.front());
    file->text += text.front() == '\r' ? "\n" : text.substr(0, size);
    text.remove_prefix(size);
  }
  return file;
}

std::shared_ptr<const SourceFile> read_source(const std::string& path) {
  const auto unreadable = [&] {
    return Error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  };
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  if (!file) throw unreadable();
  std::string text;
  std::array<char, 65536> buffer{};
  while (text.size() <= limits::source_bytes && std::feof(file.get()) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw unreadable();
  }
  return make_source(path, text);
}

bool is_capitalised(std::string_view name) {
  const char32_t first = decode(name);
  if (first < 0x80) return first >= 'A' && first <= 'Z';
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return unicode != nullptr && iswupper_l(first, unicode) != 0;
}

std::string comment_above(const Location& location) {
  std::string_view before = std::string_view(location.file->text).substr(0, location.begin);
  std::string comment;
  for (std::size_t end = before.rfind('\n'); end != std::string_view::npos; end = before.rfind('\n')) {
    before = before.substr(0, end);
    std::string_view line = before.substr(before.rfind('\n') + 1);
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    if (!line.starts_with('#')) break;
    line.remove_prefix(line.starts_with("# ") ? 2 : 1);
    comment.insert(0, fmt::format("{}\n", line));
  }
  if (!comment.empty()) comment.pop_back();
  return comment;
}

std::string opening_comment(const std::shared_ptr<const SourceFile>& file) {
  const std::size_t blank = file->text.find("\n\n");
  if (!file->text.starts_with('#') || blank == std::string::npos) return "";
  return comment_above({file, static_cast<std::uint32_t>(blank + 1)});
}

}  // namespace tdl::frontend::syntax
