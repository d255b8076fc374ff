// What an editor asks of one file. Positions are offsets in its text, with line ends normalised.
#pragma once
#include <map>
#include <optional>
#include <span>

#include "frontend/elaborate/value.h"
#include "frontend/modules.h"
#include "frontend/syntax/references.h"

namespace tdl::frontend {

/// Something that has a name.
struct Symbol {
  enum class Kind : std::uint8_t {
    constant,
    variable,
    parameter,
    size,
    function,
    structure,
    field,
    module,
    type,
    keyword
  };
  Kind kind = Kind::constant;
  std::string name;
  Location location;  // of the name where it is defined; of a module, its file's start; of a type, nowhere
  bool is_library = false;
  const syntax::Syntax* definition = nullptr;  // the statement that makes it
  const Module* module = nullptr;              // that it is, or else that it is in
  const syntax::Annotation* annotation = nullptr;
  std::optional<Value> value;  // one that it was seen to take

  bool is_same(const Symbol& other) const;
  /// The parameters of a function, or the fields of a struct.
  std::span<const syntax::Parameter> parameters() const;
};

struct Problem {
  Diagnostic diagnostic;
  bool is_warning = false;
};

/// A name as it stands in the file. A member or a keyword may have no known meaning.
struct Occurrence {
  Location location;
  std::optional<Symbol> symbol;
};

/// The file, its imports and what checking them found. Whatever keeps a file from being read is a problem,
/// and is then blanked out, so that the rest can still be asked about.
class Analysis {
 public:
  /// Of `options`, it uses `load` and `read_source`.
  Analysis(const std::shared_ptr<const SourceFile>& file, const Options& options);
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;
  ~Analysis();

  const SourceFile& file() const { return *file_; }
  /// The text that a location is in, as it was before any repair.
  const std::string& text_of(const Location& location) const;
  bool reads(const std::string& path) const { return originals_.contains(path); }
  const std::vector<Problem>& problems() const { return problems_; }
  /// Whether nothing had to be blanked out of the file.
  bool is_whole() const { return module_->file->text == file_->text; }

  /// Each time that `name` stands in the file, in order.
  std::vector<Occurrence> occurrences(std::string_view name) const;
  /// The name that touches `offset`.
  std::optional<Occurrence> occurrence_at(std::size_t offset) const;
  /// The meaning of the `a.b[i].c` that ends at `offset`, by its text alone.
  std::optional<Symbol> path_before(std::size_t offset) const;
  std::optional<Symbol> look_up(std::string_view name, std::size_t offset) const;

  /// Innermost first, one for each name.
  std::vector<Symbol> visible_at(std::size_t offset) const;
  std::vector<Symbol> members_of(const Symbol& base) const;
  std::vector<Symbol> parameters_of(const Symbol& callee) const;
  /// The file's own names, local ones too.
  std::vector<Symbol> definitions() const;
  std::vector<Symbol> library_modules() const;
  /// The import that leads to `path`.
  Location import_of(const std::string& path) const;

  /// The types that the name at `location` was seen to have; several in a generic function.
  std::vector<std::string> types_at(const Location& location) const;

 private:
  struct Seen {
    Value first;
    std::vector<std::string> types;
    int count = 0;
    bool is_general = false;
  };

  void load(const Options& given);
  void add_problems(const Error& error);
  void observe(const Location& location, const Value& value, bool is_general);
  const Seen* seen_at(const Location& location) const;

  Symbol symbol_of(const syntax::Binding& binding) const;
  Symbol symbol_of(const Global& global) const;
  std::optional<Symbol> symbol_of(const syntax::Reference& use) const;
  std::optional<Symbol> global_named(std::string_view name, const Module& module) const;
  std::optional<Symbol> struct_of(const Symbol& base) const;

  std::shared_ptr<const SourceFile> file_;
  std::map<std::string, std::shared_ptr<const SourceFile>> originals_;
  std::unique_ptr<Modules> modules_;
  const Module* module_ = nullptr;
  syntax::References references_;
  std::map<std::pair<const SourceFile*, std::uint32_t>, Seen> seen_;  // by where each name ends
  std::vector<Problem> problems_;
};

}  // namespace tdl::frontend
