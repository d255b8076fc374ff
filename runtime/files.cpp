#include "runtime/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/complex.h"
#include "base/diagnostic.h"
#include "base/unicode.h"
#include "runtime/file_system.h"
#include "runtime/formats/file_names.h"
#include "runtime/formats/formats.h"
#include "runtime/terminal.h"

namespace tdl::runtime {
namespace {

constexpr std::string_view bytes_prefix = "bytes:";

/// Turns a file's flat list of entries into a tree.
class Nester {
 public:
  Nester(const std::string& path, bool splits_names) : path_(path), splits_names_(splits_names) {}

  Tree nest(const Entries& entries) {
    if (entries.size() == 1 && (entries[0].name.empty() || (splits_names_ && entries[0].name == "0"))) {
      if (const auto* unusable = std::get_if<Unusable>(&entries[0].content)) throw Error(unusable->reason);
      return {entries[0].is_complex ? complex_leaf() : Structure{}, {std::get<Tensor>(entries[0].content)}};
    }
    Members members;
    for (const Entry& entry : entries) members.push_back({entry.name, &entry});
    Structure structure = level(members, 0);
    return {std::move(structure), std::move(leaves_)};
  }

 private:
  static constexpr int deepest = 64;  // below this, the rest of a name is one field

  struct Member {
    std::string_view rest;  // of its name
    const Entry* entry;
  };
  using Members = std::vector<Member>;
  struct Group {
    std::string_view field;
    Members members;
    bool is_leaf;
  };

  std::vector<Group> group(const Members& members, int depth) const {
    std::set<std::string_view> whole_names;
    for (const Member& member : members) {
      if (!whole_names.insert(member.rest).second)
        throw Error(fmt::format("it has two entries named '{}'", member.entry->name));
    }
    std::vector<Group> groups;
    std::map<std::string_view, std::size_t> positions;
    for (const Member& member : members) {
      const std::size_t dot = member.rest.find('.');
      // Beside a tensor `a`, the name `a.b` stays whole.
      const bool nests = splits_names_ && depth < deepest && dot != std::string_view::npos &&
                         !whole_names.contains(member.rest.substr(0, dot));
      const std::string_view field = nests ? member.rest.substr(0, dot) : member.rest;
      const auto [position, is_new] = positions.emplace(field, groups.size());
      if (is_new) groups.push_back({field, {}, !nests});
      groups[position->second].members.push_back({member.rest.substr(dot + 1), member.entry});
    }
    return groups;
  }

  /// Puts the groups in the order 0, 1, … if those are their names.
  static bool order_as_tuple(std::vector<Group>& groups) {
    std::vector<Group> sorted = groups;
    std::ranges::sort(sorted, {},
                      [](const Group& group) { return std::pair(group.field.size(), group.field); });
    for (std::size_t k = 0; k < sorted.size(); ++k) {
      if (sorted[k].field != std::to_string(k)) return false;
    }
    groups = std::move(sorted);
    return true;
  }

  Structure level(const Members& members, int depth) {
    std::vector<Group> groups = group(members, depth);
    const bool is_tuple = splits_names_ && order_as_tuple(groups);
    Structure structure{is_tuple ? Structure::Kind::tuple : Structure::Kind::record};
    for (const Group& group : groups) {
      if (!is_tuple) structure.fields.emplace_back(group.field);
      structure.children.push_back(group.is_leaf ? leaf(*group.members[0].entry)
                                                 : level(group.members, depth + 1));
    }
    return structure;
  }

  Structure leaf(const Entry& entry) {
    if (const auto* unusable = std::get_if<Unusable>(&entry.content)) {
      return {Structure::Kind::text, fmt::format("cannot use '{}' of '{}': {}", printable(entry.name),
                                                 as_utf8(path_), unusable->reason)};
    }
    leaves_.push_back(std::get<Tensor>(entry.content));
    return entry.is_complex ? complex_leaf() : Structure{};
  }

  const std::string& path_;
  bool splits_names_;
  std::vector<Tensor> leaves_;
};

Entries read_entries(const std::string& path, Format format, std::vector<std::string>& paths,
                     Warnings& warnings) {
  switch (format) {
    case Format::npy: return read_npy(path);
    case Format::npz: return read_npz(path);
    case Format::safetensors: return read_safetensors(path);
    case Format::shards: return read_shards(path, paths);
    case Format::idx: return read_idx(path);
    case Format::png:
    case Format::jpeg: return read_image(path);
    default: return read_csv(path, /*may_be_aligned=*/format == Format::other_table, warnings);
  }
}

/// A fault that is on every line is told only for the first few.
std::vector<std::string> render_warnings(const std::string& path, Warnings warnings) {
  constexpr std::size_t most_shown = 5;
  std::ranges::stable_sort(warnings, {}, &Warning::line);
  std::map<std::string, std::size_t> counts;
  std::vector<std::string> lines;
  for (const auto& [line, message] : warnings) {
    const std::size_t count = ++counts[message];
    if (count > most_shown) continue;
    lines.push_back(fmt::format("{}:{}: warning: {}{}\n", as_utf8(path), line, message,
                                count == most_shown ? " (any more of these are not shown)" : ""));
  }
  return lines;
}

DataFile read_bytes(const std::string& path) {
  MappedFile file;
  naming_file("read", path, [&] { file = map_file(path); });
  const auto size = static_cast<std::int64_t>(file.size);
  const Tensor bytes =
      size == 0 ? Tensor::allocate(ElementType::u8, {0}) : Tensor{ElementType::u8, {size}, file.data};
  return {{Structure{}, {bytes}}, {path}};
}

}  // namespace

DataFile read_data_file(const std::string& path) {
  if (path.starts_with(bytes_prefix) && access(path.c_str(), F_OK) != 0)
    return read_bytes(path.substr(bytes_prefix.size()));
  DataFile file{.paths = {path}};
  Warnings warnings;
  naming_file("read", path, [&] {
    if (map_file(path).size == 0) throw Error("it is empty");
    const Format format = format_of(path);
    file.value = Nester(path, format != Format::csv && format != Format::tsv && format != Format::other_table)
                     .nest(read_entries(path, format, file.paths, warnings));
  });
  file.warnings = render_warnings(path, std::move(warnings));
  return file;
}

Tree load_file_listing(const std::string& path, std::vector<std::string>& paths) {
  DataFile file = read_data_file(path);
  for (const std::string& warning : file.warnings) standard_error().write(warning);
  paths.insert(paths.end(), file.paths.begin(), file.paths.end());
  return std::move(file.value);
}

Tree load_file(const std::string& path) {
  std::vector<std::string> paths;
  return load_file_listing(path, paths);
}

}  // namespace tdl::runtime
