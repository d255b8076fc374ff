// The answers to an editor's requests about one document. Each takes the request's parameters.
#pragma once
#include "cli/lsp/workspace.h"

namespace tdl::cli::lsp {

/// A request, with its document and any position in it.
struct Request {
  Workspace& workspace;
  const Json& parameters;
  const frontend::Analysis& analysis;
  std::size_t offset;

  Json range_of(const Location& location) const { return workspace.range_of(analysis, location); }
  std::optional<frontend::Symbol> symbol() const;
};

// In reading.cpp.
Json diagnostics(const Request& request);
Json hover(const Request& request);
Json inlay_hints(const Request& request);
Json document_symbols(const Request& request);
Json workspace_symbols(Workspace& workspace, const std::string& query);
/// As hover and completion show it: a signature, or a name with its types.
std::string summary_of(const frontend::Analysis& analysis, const frontend::Symbol& symbol);
std::string documentation_of(const frontend::Symbol& symbol);

// In typing.cpp.
Json completions(const Request& request);
Json signature_help(const Request& request);
Json formatting(const Request& request);

// In navigation.cpp. A rename that cannot be made throws an Error.
Json definition(const Request& request);
Json references(const Request& request);
Json highlights(const Request& request);
Json prepare_rename(const Request& request);
Json rename(const Request& request);

}  // namespace tdl::cli::lsp
