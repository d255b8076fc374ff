#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "base/diagnostic.h"

namespace tdl::frontend::syntax {

/// Drops a byte-order mark and normalises line ends. Throws if the text is not UTF-8.
std::shared_ptr<const SourceFile> make_source(std::string path, std::string_view text);
std::shared_ptr<const SourceFile> read_source(const std::string& path);

/// The number of bytes in the character that starts with `lead`.
std::size_t character_size(char lead);
bool is_capitalised(std::string_view name);

/// The comment lines that end just above the line holding `location`, without their `#`s.
std::string comment_above(const Location& location);
/// The comment that opens the file, if a blank line follows it.
std::string opening_comment(const std::shared_ptr<const SourceFile>& file);

}  // namespace tdl::frontend::syntax
