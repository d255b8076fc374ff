// The likely fixes that diagnostics offer: near names, and the TDL spelling of habits from other languages.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"
#include "base/text.h"

namespace tdl::frontend {

std::span<const std::string_view> keywords();
bool is_keyword(std::string_view word);

/// Each is empty if there is no such habit.
std::string_view keyword_habit(std::string_view word);
std::string_view name_habit(std::string_view name);
std::string_view keyword_argument_habit(std::string_view keyword, const std::vector<std::string>& parameters);
/// For `receiver.member` on a tensor.
std::string member_habit(std::string_view receiver, std::string_view member);

/// One help note, or none if `message` is empty.
std::vector<Note> help(std::string_view message);
/// "did you mean …", or else a list of the candidates after `introduction`.
std::vector<Note> suggest(std::string_view name, const std::vector<std::string>& candidates,
                          std::string_view introduction);

/// `1 axis`, `2 axes`.
std::string counted(std::size_t count, std::string_view singular, std::string_view plural = "");

}  // namespace tdl::frontend
