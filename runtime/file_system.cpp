#include "runtime/file_system.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

namespace fs = std::filesystem;

void check_call(bool succeeded) {
  if (!succeeded) throw Error(std::strerror(errno));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    check_call(number_ >= 0);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int get() const { return number_; }

 private:
  int number_;
};

/// A link is followed, so that the file it names is replaced and the link stays.
fs::path destination_of(const std::string& path) {
  std::error_code failure;
  const fs::path resolved = fs::canonical(path, failure);
  return failure ? fs::path(path) : resolved;
}

}  // namespace

MappedFile map_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  check_call(fstat(file.get(), &status) == 0);
  if (S_ISDIR(status.st_mode)) throw Error("it is a folder");
  if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  check_call(memory != MAP_FAILED);
  return {{static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }}, size};
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  const Descriptor file(path, O_WRONLY | O_CREAT | O_TRUNC);
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = write(file.get(), piece.data(), piece.size());
      check_call(written >= 0 || errno == EINTR);
      if (written > 0) piece.remove_prefix(static_cast<std::size_t>(written));
    }
  }
}

void check_can_replace(const std::string& path) {
  const fs::path destination = destination_of(path);
  const fs::path folder = destination.has_parent_path() ? destination.parent_path() : ".";
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored))
    throw Error(fmt::format("there is no folder '{}'", folder.string()));
  const fs::file_status status = fs::status(destination, ignored);
  if (fs::is_directory(status)) throw Error("it is a folder");
  if (fs::exists(status) && !fs::is_regular_file(status)) throw Error("it is not a regular file");
  check_call(access(folder.c_str(), W_OK) == 0);
  check_call(!fs::exists(status) || access(destination.c_str(), W_OK) == 0);
}

void replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  check_can_replace(path);
  const fs::path destination = destination_of(path);
  const std::string temporary = destination.parent_path() / fmt::format(".tdl-{}.partial", gettid());
  try {
    unlink(temporary.c_str());
    check_call(Descriptor(temporary, O_WRONLY | O_CREAT | O_EXCL).get() >= 0);
    write(temporary);
    if (struct stat old{}; stat(destination.c_str(), &old) == 0)
      chmod(temporary.c_str(), old.st_mode & 0777U);
    check_call(fsync(Descriptor(temporary, O_RDONLY).get()) == 0);
    check_call(rename(temporary.c_str(), destination.c_str()) == 0);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void naming_file(std::string_view verb, const std::string& path, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(fmt::format("cannot {} '{}': {}", verb, path, error.what()), {}, error.diagnostics[0].notes);
  }
}

void save_bytes(const std::string& path, std::string_view bytes) {
  naming_file("write", path, [&] {
    replace_file(path, [&](const std::string& temporary) { write_file(temporary, {bytes}); });
  });
}

TemporaryFolder::TemporaryFolder() {
  const char* parent = std::getenv("TMPDIR");
  path_ = fs::absolute(parent != nullptr && *parent != '\0' ? parent : "/tmp") / "tdl-XXXXXX";
  const std::string pattern = path_;
  naming_file("create", pattern, [&] { check_call(mkdtemp(path_.data()) != nullptr); });
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tdl::runtime
