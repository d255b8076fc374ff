#pragma once
#include <cstdint>
#include <string>
#include <string_view>

namespace tdl::cpu {

/// Records that this very executable made, in a folder that processes share. Whatever goes wrong with the
/// folder only makes a record missing.
class Cache {
 public:
  /// One that holds nothing.
  Cache() = default;
  Cache(std::string folder, std::uint64_t most_bytes);
  /// As `XDG_CACHE_HOME` and `TDL_CACHE_MB` say.
  static Cache of_user();

  /// Empty if there is none.
  std::string find(std::string_view key) const;
  void keep(std::string_view key, std::string_view record) const;
  /// Removes the records that were used longest ago, down to the limit.
  void prune() const;

 private:
  std::string path_of(std::string_view key) const;

  std::string folder_;
  std::string compiler_;
  std::uint64_t most_bytes_ = 0;
};

}  // namespace tdl::cpu
