#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "runtime/file_system.h"

namespace tdl::library {

/// A scratch folder, holding the runtime's C, in which objects are gathered and then linked.
class Linker {
 public:
  using Words = std::vector<std::string>;

  /// `architecture` is empty for this machine's. `objects` were made for it.
  Linker(const std::string& architecture, const Words& objects);

  std::string add_file(const std::string& name, std::string_view bytes) const;
  void add_object(std::string_view bytes);
  /// `name` is a file that was added, or one of the runtime's.
  void compile(const std::string& name, bool optimises = true);

  runtime::MappedFile archive() const;
  runtime::MappedFile link(const std::string& soname, const Words& exported, const Words& libraries) const;

 private:
  void cc(const Words& arguments) const;
  std::string next_object() const;

  runtime::TemporaryFolder folder_;
  std::string architecture_;
  Words objects_;
};

}  // namespace tdl::library
