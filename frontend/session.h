// The front end's interface for the REPL.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/program.h"

namespace tdl::frontend {

/// The definitions and values that earlier entries left. Copies are independent and cheap.
///
///     const Session::Entry entry = session.prepare(text);
///     const auto shown = session.commit(entry, run(entry.call.function, entry.call.leaves));
class Session {
 public:
  struct State;

  struct Entry {
    /// Has no size variables. Its leaves are the session's own tensors, and must not be overwritten.
    Call call;
    std::shared_ptr<const State> pending;
  };

  /// A value and its type, such as `f32[2, 3]` or `Linear<3, 2>`.
  struct Shown {
    std::string type;
    Tree value;
  };

  struct Binding {
    std::string name;
    std::string type;  // of a function, its signature
    bool is_variable = false;
  };

  explicit Session(Options options = {});

  /// Checks any number of imports, definitions and statements, and changes nothing. `path` appears in
  /// diagnostics, and imports and `load` are relative to its folder. Imported files are read afresh.
  /// With `trace`, the function is traced.
  Entry prepare(const std::string& text, const std::string& path = "<repl>",
                ir::TracedIndices* trace = nullptr) const;
  /// Keeps what the entry bound, given its function's results. Returns the value of its last statement,
  /// unless that is `()`, and binds it to `_`.
  std::optional<Shown> commit(const Entry& entry, const std::vector<Tensor>& results);

  std::string type_of(const std::string& expression) const;
  /// As Program::elaborate, for a name such as `loss` or `nn.relu`. Values that it captures become constants.
  ir::Function elaborate(const std::string& name) const;

  /// What the user has bound, in order of name.
  std::vector<Binding> bindings() const;
  /// The sorted words that continue `prefix`, each in full: `so` gives `sort`, `nn.re` gives `nn.relu`, and
  /// `p.w` gives `p.weight`. Keywords are among them.
  std::vector<std::string> complete(const std::string& prefix) const;
  /// For `sum`, `nn`, `nn.relu` or one of the user's names. Library modules need not be imported.
  std::optional<Description> describe(const std::string& name) const;

  /// Whether an untyped float is shown as an f64.
  bool shows_f64 = false;

 private:
  Entry prepare_seeing(const std::shared_ptr<const SourceFile>& source, bool sees_all,
                       ir::TracedIndices* trace) const;

  std::shared_ptr<State> state_;  // copied before a change if it is shared
};

/// Whether `text` stops inside brackets or after an operator, so that another line must follow.
bool is_incomplete(const std::string& text);

}  // namespace tdl::frontend
