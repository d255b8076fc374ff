#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/signal_cleanup.h"

namespace tdl::runtime {

/// A file's bytes, mapped copy-on-write: writing to them never changes the file.
struct MappedFile {
  std::shared_ptr<std::byte> data;
  std::size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

/// These throw an Error that says what is wrong, and leave it to the caller to name the file.
MappedFile map_file(const std::string& path);
void write_file(const std::string& path, const std::vector<std::string_view>& pieces);
void check_can_replace(const std::string& path);
/// Has `write` fill a temporary file, which takes the place of `path` only if `write` returns.
void replace_file(const std::string& path, const std::function<void(const std::string& temporary)>& write);

/// Runs `action`, putting `cannot VERB 'path': ` before the message of an Error that it throws.
void naming_file(std::string_view verb, const std::string& path, const std::function<void()>& action);

struct FileContent {
  std::string path;
  std::string_view bytes;
};

/// Replaces none of the files until all are on the disk. An Error names its file.
void save_files(const std::vector<FileContent>& files);
/// The same for one, which may also be a stream such as /dev/stdout.
void save_bytes(const std::string& path, std::string_view bytes);

/// Neither need exist.
bool is_same_file(const std::string& left, const std::string& right);

/// A new private folder, which is removed with all that it holds, even if a signal ends the process.
class TemporaryFolder {
 public:
  /// In the folder that TMPDIR names.
  TemporaryFolder();
  /// Six characters are added to `stem`.
  explicit TemporaryFolder(const std::string& stem);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
  SignalCleanup cleanup_;
};

}  // namespace tdl::runtime
