#include "ir/printer/layout.h"

#include <algorithm>
#include <cctype>

namespace tdl::ir::printer {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t indent_width = 4;

// A group's own breaks are all taken, or none.
constexpr char begin_group = '\1';
constexpr char end_group = '\2';
constexpr char space_or_break = '\3';
constexpr char nothing_or_break = '\4';
constexpr char indent = '\5';
constexpr char dedent = '\6';

Text enclosed(std::string_view open, char gap, const Text& inside, std::string_view close) {
  return (begin_group + Text(open) + indent + gap + inside + dedent + gap).append(close) + end_group;
}

/// Whether the group that starts `text`, and what follows it up to a break, takes no more than `room`.
bool fits(std::string_view text, std::size_t room) {
  int depth = 0;
  bool inside = true;
  for (const char character : text) {
    const bool is_break = character == space_or_break || character == nothing_or_break;
    if (character == '\n' || (is_break && !inside)) return !inside;
    depth += (character == begin_group) - (character == end_group);
    inside = inside && depth > 0;
    const bool is_visible = character == space_or_break || static_cast<unsigned char>(character) > dedent;
    if (is_visible && room-- == 0) return false;
  }
  return true;
}

}  // namespace

Text join(const Texts& items, std::string_view separator) {
  Text text;
  for (const Text& item : items) text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

Text list(std::string_view open, const Texts& items, std::string_view close) {
  const bool hugs = std::ranges::any_of(items, is_multiline) || join(items, "").size() < 24;
  if (hugs) return Text(open).append(join(items, ", ")).append(close);
  return enclosed(open, nothing_or_break, join(items, Text{',', space_or_break}), close);
}

Text tuple(const Texts& items) { return list("(", items, items.size() == 1 ? ",)" : ")"); }

Text tuple_unless_single(const Texts& items) { return items.size() == 1 ? items[0] : tuple(items); }

Text continued(const Text& left, const Text& right) {
  return begin_group + left + indent + space_or_break + right + dedent + end_group;
}

Text comprehension(std::string_view open, const Text& element, const Text& clause, std::string_view close) {
  if (is_multiline(element)) return (Text(open) + element + " " + clause).append(close);
  return enclosed(open, nothing_or_break, element + space_or_break + clause, close);
}

Text braces(const Texts& lines) {
  return lines.size() == 1 ? enclosed("{", space_or_break, lines[0], "}") : tall_braces(lines);
}

Text tall_braces(const Texts& lines) {
  return lines.empty() ? "{}" : Text{'{', indent, '\n'} + join(lines, "\n") + dedent + "\n}";
}

Text conditional(const Text& condition, const Texts& if_true, const Texts& if_false) {
  const bool chains = if_false.size() == 1 && if_false[0].starts_with("if ");
  const bool is_tall = if_true.size() > 1 || if_false.size() > 1 || chains ||
                       (!if_false.empty() && (condition + join(if_true, "") + if_false[0]).size() > 70);
  const auto enclose = is_tall ? tall_braces : braces;
  const Text head = "if " + condition + " " + enclose(if_true);
  return if_false.empty() ? head : head + " else " + (chains ? if_false[0] : enclose(if_false));
}

Text quoted(std::string_view text) {
  Text literal = "\"";
  for (const char character : text) {
    switch (character) {
      case '"': literal += "\\\""; break;
      case '\\': literal += "\\\\"; break;
      case '\n': literal += "\\n"; break;
      case '\r': literal += "\\r"; break;
      case '\t': literal += "\\t"; break;
      default: literal += static_cast<unsigned char>(character) <= dedent ? ' ' : character;
    }
  }
  return literal + '"';
}

bool is_multiline(const Text& text) { return text.find('\n') != Text::npos; }

bool is_name_character(char character) {
  const auto byte = static_cast<unsigned char>(character);
  return byte >= 0x80 || byte == '_' || std::isalnum(byte) != 0;
}

bool mentions(const Text& text, std::string_view name) {
  for (std::size_t at = text.find(name); at != Text::npos; at = text.find(name, at + 1)) {
    if ((at == 0 || !is_name_character(text[at - 1])) && !is_name_character(text[at + name.size()])) {
      return true;
    }
  }
  return false;
}

std::string lay_out(const Text& text) {
  std::string result;
  std::size_t line_start = 0;
  std::size_t level = 0;
  std::vector<bool> flat{false};
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    const bool may_break = character == space_or_break || character == nothing_or_break;
    if (character == '\n' || (may_break && !flat.back())) {
      result += '\n';
      line_start = result.size();
      result.append(level * indent_width, ' ');
    } else if (character == begin_group) {
      const std::size_t used = std::min(result.size() - line_start, line_width);
      flat.push_back(flat.back() || fits(std::string_view(text).substr(at), line_width - used));
    } else if (character == end_group) {
      flat.pop_back();
    } else if (character == indent || character == dedent) {
      level = character == indent ? level + 1 : level - 1;
    } else if (character != nothing_or_break) {
      result += may_break ? ' ' : character;
    }
  }
  return result;
}

}  // namespace tdl::ir::printer
