#include "runtime/file_system.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>

#include "base/diagnostic.h"
#include "base/unicode.h"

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

bool is_descriptor(const fs::path& path) {
  return path.string().starts_with("/proc/") || path.parent_path() == "/dev/fd";
}

/// A link is followed, so that the file it names is replaced and the link stays.
fs::path destination_of(fs::path path) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && !is_descriptor(path) && fs::is_symlink(path, ignored); ++links)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

/// Such as /dev/null, or /dev/stdout, whose file may be a log that must keep its lines.
bool is_stream(const std::string& path) {
  std::error_code ignored;
  return is_descriptor(destination_of(path)) || fs::is_character_file(path, ignored);
}

void write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    check_call(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

std::string temporary_stem() {
  const char* parent = std::getenv("TMPDIR");
  return fs::path(parent != nullptr && *parent != '\0' ? parent : "/tmp") / "tdl-";
}

fs::path replaceable_destination_of(const std::string& path) {
  check_can_replace(path);
  return destination_of(path);
}

/// A file that is written near its destination, and removed unless it takes that one's place. It has a folder
/// of its own, because libzip makes further files beside it.
class Replacement {
 public:
  explicit Replacement(const std::string& path)
      : destination_(replaceable_destination_of(path)),
        folder_(destination_.parent_path() / ".tdl-partial-"),
        temporary_(folder_ / "new") {}

  void prepare(const std::function<void(const std::string&)>& write) const {
    write(temporary_);
    if (struct stat old{}; stat(destination_.c_str(), &old) == 0)
      chmod(temporary_.c_str(), old.st_mode & 0777U);
    check_call(fsync(Descriptor(temporary_, O_RDONLY).get()) == 0);
  }

  void commit() const { check_call(rename(temporary_.c_str(), destination_.c_str()) == 0); }

 private:
  fs::path destination_;
  TemporaryFolder folder_;
  std::string temporary_;
};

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
  for (const std::string_view piece : pieces) write_all(file, piece);
}

void check_can_replace(const std::string& path) {
  const fs::path destination = destination_of(path);
  const fs::path folder = destination.has_parent_path() ? destination.parent_path() : ".";
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored))
    throw Error(fmt::format("there is no folder '{}'", folder.string()));
  std::error_code failure;
  const fs::file_status status = fs::status(destination, failure);
  if (!fs::status_known(status)) throw Error(failure.message());
  if (fs::is_directory(status)) throw Error("it is a folder");
  if (is_descriptor(destination) || (fs::exists(status) && !fs::is_regular_file(status)))
    throw Error("it is not a regular file");
  check_call(access(folder.c_str(), W_OK) == 0);
  check_call(!fs::exists(status) || access(destination.c_str(), W_OK) == 0);
}

void replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  const Replacement replacement(path);
  replacement.prepare(write);
  replacement.commit();
}

void naming_file(std::string_view verb, const std::string& path, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(fmt::format("cannot {} '{}': {}", verb, as_utf8(path), error.what()), {},
                error.diagnostics[0].notes);
  }
}

void save_files(const std::vector<FileContent>& files) {
  std::deque<Replacement> replacements;
  for (const FileContent& file : files) {
    naming_file("write", file.path, [&] {
      replacements.emplace_back(file.path).prepare(
          [&](const std::string& temporary) { write_file(temporary, {file.bytes}); });
    });
  }
  const HeldSignals held;  // so that a library never lies beside an older header
  for (std::size_t k = 0; k < files.size(); ++k)
    naming_file("write", files[k].path, [&] { replacements[k].commit(); });
}

void save_bytes(const std::string& path, std::string_view bytes) {
  if (!is_stream(path)) return save_files({{path, bytes}});
  naming_file("write", path, [&] { write_all(Descriptor(path, O_WRONLY | O_APPEND), bytes); });
}

bool is_same_file(const std::string& left, const std::string& right) {
  std::error_code ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(left), ignored);
  return !resolved.empty() && resolved == fs::weakly_canonical(fs::absolute(right), ignored);
}

TemporaryFolder::TemporaryFolder() : TemporaryFolder(temporary_stem()) {}

TemporaryFolder::TemporaryFolder(const std::string& stem)
    : path_(fs::absolute(stem + "XXXXXX")), cleanup_([&] {
        naming_file("create", stem + "XXXXXX", [&] { check_call(mkdtemp(path_.data()) != nullptr); });
        return SignalCleanup::Leftover{.folder = path_.c_str()};
      }) {}

TemporaryFolder::~TemporaryFolder() { remove_folder(path_.c_str()); }

}  // namespace tdl::runtime
