#include "backend/cpu/cache.h"

#include <fmt/core.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>

#include <cstdlib>

#include "backend/codegen/parts.h"
#include "base/diagnostic.h"

namespace tdl::cpu {
namespace {

namespace fs = llvm::sys::fs;

constexpr std::uint32_t default_megabytes = 500;

/// It covers the file's name too, so a record that was moved is as good as damaged.
std::string checksum(const std::string& path, std::string_view record) {
  return codegen::digest_of(llvm::sys::path::filename(path).str() + codegen::digest_of(record));
}

}  // namespace

Cache::Cache(std::string folder, std::uint64_t most_bytes) : most_bytes_(most_bytes) {
  fs::file_status executable;
  if (most_bytes == 0 || fs::status("/proc/self/exe", executable)) return;
  compiler_ = fmt::format("{} {} ", executable.getSize(),
                          executable.getLastModificationTime().time_since_epoch().count());
  folder_ = std::move(folder);
}

Cache Cache::of_user() {
  std::uint32_t megabytes = default_megabytes;
  const llvm::StringRef limit = std::getenv("TDL_CACHE_MB");
  if (!limit.empty() && limit.getAsInteger(10, megabytes))
    throw Error(fmt::format("TDL_CACHE_MB must be a whole number of megabytes, or 0 for no cache, not '{}'",
                            limit.str()));
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder) || !llvm::sys::path::is_absolute(folder)) return {};
  llvm::sys::path::append(folder, "tdl", "code");
  return {folder.str().str(), std::uint64_t{megabytes} << 20U};
}

/// LLVM prunes only files with this prefix.
std::string Cache::path_of(std::string_view key) const {
  return folder_ + "/llvmcache-" + codegen::digest_of(compiler_ + std::string(key));
}

std::string Cache::find(std::string_view key) const {
  if (folder_.empty()) return {};
  const std::string path = path_of(key);
  if (!fs::is_regular_file(path)) return {};
  // Not mapped, since another process could cut it short.
  const auto file = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (!file) return {};
  const auto [sum, record] = (*file)->getBuffer().split('\n');
  return sum == checksum(path, record) ? record.str() : std::string();
}

void Cache::keep(std::string_view key, std::string_view record) const {
  if (folder_.empty() || fs::create_directories(folder_, true, fs::owner_all)) return;
  const std::string path = path_of(key);
  int descriptor = -1;
  llvm::SmallString<128> temporary;
  if (fs::createUniqueFile(path + "-%%%%%%%%", descriptor, temporary)) return;
  llvm::raw_fd_ostream stream(descriptor, true);
  stream << checksum(path, record) << '\n' << record;
  stream.close();
  if (stream.has_error() || fs::rename(temporary, path)) std::ignore = fs::remove(temporary);
  stream.clear_error();
}

void Cache::prune() const {
  if (folder_.empty()) return;
  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::seconds(0);
  policy.Expiration = std::chrono::days(30);
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeBytes = most_bytes_;
  llvm::pruneCache(folder_, policy);
}

}  // namespace tdl::cpu
