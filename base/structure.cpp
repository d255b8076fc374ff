#include "base/structure.h"

namespace tdl {
namespace {

void collect_paths(const Structure& structure, const std::string& path, std::vector<std::string>& paths) {
  if (structure.kind == Structure::Kind::leaf) paths.push_back(path.empty() ? "0" : path);
  const std::string prefix = path.empty() ? "" : path + ".";
  for (std::size_t k = 0; k < structure.children.size(); ++k) {
    const bool named = structure.kind == Structure::Kind::record;
    collect_paths(structure.children[k], prefix + (named ? structure.fields[k] : std::to_string(k)), paths);
  }
}

}  // namespace

std::size_t Structure::leaf_count() const {
  std::size_t count = kind == Kind::leaf ? 1 : 0;
  for (const Structure& child : children) count += child.leaf_count();
  return count;
}

std::vector<std::string> Structure::leaf_paths() const {
  std::vector<std::string> paths;
  collect_paths(*this, "", paths);
  return paths;
}

}  // namespace tdl
