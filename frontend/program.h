// The front end's interface for whole files. Every fault in the user's input is thrown as a tdl::Error.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/structure.h"
#include "ir/function.h"
#include "ir/trace.h"

namespace tdl::frontend {

class Modules;
struct Value;

struct Options {
  /// Reads a data file for `load`, or after `bytes:` any file. A file of several tensors is a tree of tuples
  /// and nameless records. A child of kind `text` is an entry that is an error only when it is used, such as
  /// a CSV's text column; its name is the message.
  std::function<Tree(const std::string& path)> load;
  /// Reads every f32 as f64, in the program and in its data.
  bool widen_floats = false;
  /// Is given each warning, once.
  std::function<void(const Diagnostic&)> warn;
  /// Reads an imported file, in place of the disk.
  std::function<std::shared_ptr<const SourceFile>(const std::string& path)> read_source;
  /// Is given each value that a name or a field in the user's code takes. It `is_general` if no
  /// caller has had a say in it.
  std::function<void(const Location& name, const Value& value, bool is_general)> observe;
};

/// A named function, struct or constant, as help and the library's reference show it.
struct Description {
  enum class Kind : std::uint8_t { function, structure, constant, module };
  Kind kind = Kind::function;
  std::string name;
  std::string signature;      // as written: `softmax(x: T[*S], axis = -1) -> T[*S]`
  std::string documentation;  // the comment just above it, without the `#`s
  bool is_exported = false;
};

/// `NAME=VALUE` on a command line. NAME is a parameter or a size variable.
struct Argument {
  std::string name;
  /// The text of a literal (see `parse_literal`), or a data file's content as `Options::load` gives it.
  std::variant<std::string, Tree> value;
};

/// A function, and the leaves of its parameters.
struct Call {
  ir::Function function;
  std::vector<Tensor> leaves;
  std::map<std::string, std::int64_t> sizes;  // that the arguments fixed
};

/// What to do about a parameter that has neither an argument nor a default.
enum class Missing : std::uint8_t {
  refuse,
  keep,  // it stays as annotated, its leaves have no data, and the sizes that no argument fixes stay
         // variables
};

/// A source file with its imports. The constructors report syntax errors and missing modules.
class Program {
 public:
  static Program from_file(const std::string& path, Options options = {});
  /// `path` appears in diagnostics, and imports and `load` are relative to its folder.
  static Program from_text(const std::string& path, const std::string& text, Options options = {});

  /// Checks all that can be checked where it is defined, and throws all the independent errors together.
  /// `elaborate` and `call` check only what they reach.
  void check() const;

  /// What the file itself defines, in order.
  std::vector<Description> definitions() const;
  /// The paths of the file and of what it imports, the standard library aside.
  std::vector<std::string> files() const;

  /// The function for all sizes. An unannotated parameter is compiled in at its default and left out.
  ir::Function elaborate(const std::string& name) const;
  /// The function with its sizes fixed by `arguments`. A parameter that takes its default, or is
  /// unannotated and given a literal, is compiled in and left out. With `trace`, the function is traced.
  Call call(const std::string& name, const std::vector<Argument>& arguments,
            Missing missing = Missing::refuse, ir::TracedIndices* trace = nullptr) const;

 private:
  explicit Program(std::shared_ptr<Modules> modules) : modules_(std::move(modules)) {}

  std::shared_ptr<Modules> modules_;
};

/// The value of `text` if it is a literal: a number, `inf`, `nan`, a bool, a string, `none`, an element type,
/// a cast such as `f32(0.5)`, or an array, tuple or `Name(field=…)` of literals. Untyped numbers come as i64
/// or f64. Throws if it is one but is malformed, as `[1, [2]]` is.
std::optional<Tree> parse_literal(const std::string& text);

/// The standard library's modules, "prelude" first.
std::vector<std::string> library_modules();
/// The module itself (its opening comment), then its public definitions in order.
std::vector<Description> describe_library_module(const std::string& name);

}  // namespace tdl::frontend
