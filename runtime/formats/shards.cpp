// A checkpoint in several safetensors files, with an index that says which holds each tensor.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/diagnostic.h"
#include "base/unicode.h"
#include "runtime/file_system.h"
#include "runtime/formats/formats.h"

namespace tdl::runtime {
namespace {

namespace fs = std::filesystem;

/// For each shard's path, the tensors to take from it.
std::map<std::string, std::set<std::string>> read_index(const std::string& path) {
  const MappedFile file = map_file(path);
  const auto index = nlohmann::json::parse(file.text().begin(), file.text().end(), nullptr, false);
  if (index.is_discarded()) throw Error("it is truncated, or not JSON");
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object())
    throw Error("it is not the index of a sharded checkpoint: it has no 'weight_map'");
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, place] : map->items()) {
    if (!place.is_string()) throw Error(fmt::format("it names no file for '{}'", printable(name)));
    const fs::path shard = fs::path(place.get<std::string>()).lexically_normal();
    // A downloaded index must not bring other files of the user's into a library.
    if (shard.empty() || shard.is_absolute() || *shard.begin() == "..")
      throw Error(fmt::format("its shard '{}' is outside its folder", printable(shard.string())));
    if (shard.extension() != ".safetensors") {
      throw Error(fmt::format("its shard '{}' is not a .safetensors file", printable(shard.string())), {},
                  {{Note::Kind::help, "a Python pickle is never loaded; save the tensors as .safetensors"}});
    }
    shards[fs::path(path).parent_path() / shard].insert(name);
  }
  return shards;
}

}  // namespace

Entries read_shards(const std::string& index_path, std::vector<std::string>& shard_paths) {
  Entries entries;
  for (auto& shard : read_index(index_path)) {
    const std::string& path = shard_paths.emplace_back(shard.first);
    std::set<std::string>& wanted = shard.second;
    naming_file("read its shard", path, [&] {
      for (Entry& entry : read_safetensors(path)) {
        if (wanted.erase(entry.name) > 0) entries.push_back(std::move(entry));
      }
      if (!wanted.empty()) throw Error(fmt::format("it has no entry '{}'", printable(*wanted.begin())));
    });
  }
  return entries;
}

}  // namespace tdl::runtime
