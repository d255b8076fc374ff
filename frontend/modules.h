#pragma once
#include <deque>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "frontend/program.h"
#include "frontend/syntax/tree.h"

namespace tdl::frontend {

struct Module;

/// A name that a file defines or imports.
struct Global {
  std::string name;
  const Module* owner = nullptr;
  Location location;
  const Module* module = nullptr;  // for `import name`
  const Global* origin = nullptr;  // for `from module import name`

  /// Its `def`, `struct` or `let`. The library's are parsed when first used, to start quickly.
  const syntax::Node& definition() const;
  mutable syntax::Node parsed;
};

struct Module {
  std::string name;
  std::shared_ptr<const SourceFile> file;
  bool is_library = false;
  syntax::Nodes statements;  // empty for the library
  std::deque<Global> globals;
  std::unordered_map<std::string_view, const Global*> by_name;

  const Global* find(std::string_view wanted) const;
  std::vector<std::string> public_names() const;
  /// Throws unless `wanted` exists and is public.
  const Global& member(const std::string& wanted, const Location& use) const;
};

Description describe(const Global& global);
Description describe(const syntax::Syntax& definition, const std::string& name);
Description describe(const Module& module);

/// Owns the source files and data files of one program or session, each read once.
class Modules {
 public:
  explicit Modules(Options chosen) : options(std::move(chosen)) {}

  const Module& add_file(const std::shared_ptr<const SourceFile>& file);
  /// A REPL entry, which may hold any statement and define a name twice. Files are read afresh for it.
  /// `is_kept` knows the names that earlier entries bound.
  const Module& add_entry(const std::shared_ptr<const SourceFile>& file,
                          const std::function<bool(std::string_view)>& is_kept);
  /// Null if there is no such module.
  const Module* library(std::string_view name);
  const Module& prelude() { return *library("prelude"); }

  /// The content of a data file, whose path is relative to `source`.
  const Tree& data(const std::string& path, const SourceFile& source, bool as_bytes);
  /// The user's modules, each after those that it imports.
  const std::vector<const Module*>& user_modules() const { return user_modules_; }

  /// Whether some file imports the library's `dist`, which makes every function part of a job.
  bool imports_dist() const { return imports_dist_; }

  /// Passes the warning on, unless its place has had one.
  void warn(const Diagnostic& warning);
  /// Warns of each `let` in the module's loops that hides an outer name and is never used. `is_kept` knows
  /// the names that earlier REPL entries bound.
  void warn_of_hiding(const Module& module, const std::function<bool(std::string_view)>& is_kept);

  const Options options;

 private:
  void declare(Module& module, const syntax::Node& statement, bool may_repeat);
  const Module& import(const Module& importer, const std::string& name, const Location& location);

  std::deque<Module> modules_;
  std::vector<const Module*> user_modules_;
  std::map<std::string, const Module*, std::less<>> library_;
  std::map<std::string, const Module*> files_;
  std::map<std::string, Tree> data_;
  std::vector<std::string> importing_;
  /// A path, the hash of its text and a range in it, since the REPL reads files again.
  std::set<std::tuple<std::string, std::size_t, std::uint32_t, std::uint32_t>> warned_;
  bool imports_dist_ = false;
};

}  // namespace tdl::frontend
