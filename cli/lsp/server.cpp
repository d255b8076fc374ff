#include "cli/lsp/server.h"

#include "cli/failure.h"
#include "cli/lsp/features.h"

namespace tdl::cli {
namespace {

using namespace lsp;

enum ErrorCode : std::int32_t {
  parse_error = -32700,
  invalid_request = -32600,
  unknown_method = -32601,
  invalid_parameters = -32602,
  internal_error = -32603,
  not_initialised = -32002,
  request_failed = -32803,
};

struct Refusal {
  int code;
  std::string message;
};

struct Feature {
  std::string_view method;  // after `textDocument/`
  std::string_view provider;
  std::string_view options;
  Json (*answer)(const Request&);
};

constexpr auto features = std::to_array<Feature>({
    {"hover", "hoverProvider", "true", hover},
    {"inlayHint", "inlayHintProvider", "true", inlay_hints},
    {"documentSymbol", "documentSymbolProvider", "true", document_symbols},
    {"completion", "completionProvider", R"({"triggerCharacters": ["."]})", completions},
    {"signatureHelp", "signatureHelpProvider", R"({"triggerCharacters": ["(", ","]})", signature_help},
    {"formatting", "documentFormattingProvider", "true", formatting},
    {"definition", "definitionProvider", "true", definition},
    {"references", "referencesProvider", "true", references},
    {"documentHighlight", "documentHighlightProvider", "true", highlights},
    {"prepareRename", "renameProvider", R"({"prepareProvider": true})", prepare_rename},
    {"rename", "renameProvider", R"({"prepareProvider": true})", lsp::rename},
});

Json capabilities() {
  constexpr int incremental = 2;
  Json all{{"positionEncoding", "utf-16"},
           {"textDocumentSync", {{"openClose", true}, {"change", incremental}, {"save", true}}},
           {"workspaceSymbolProvider", true}};
  for (const Feature& feature : features) all[std::string(feature.provider)] = Json::parse(feature.options);
  return all;
}

void publish(const std::string& uri, const Json& version, Json all) {
  Json parameters{{"uri", uri}, {"diagnostics", std::move(all)}};
  if (version.is_number()) parameters["version"] = version;
  Channel::send({{"method", "textDocument/publishDiagnostics"}, {"params", parameters}});
}

class Server {
 public:
  int run() {
    while (const std::optional<std::string> body = channel_.receive()) {
      const Json message = Json::parse(*body, nullptr, false);
      if (message.is_object() && message.value("method", Json()) == "exit") break;
      take(message);
      // While edits are waiting, the problems of this text are already out of date.
      if (!channel_.has_input()) publish_problems();
    }
    return stage_ == Stage::shut_down ? exit_status::success : exit_status::fault;
  }

 private:
  enum class Stage : std::uint8_t { starting, running, shut_down };

  void take(const Json& message) {
    const bool is_object = message.is_object();
    if (is_object && !message.contains("method")) return;  // a response
    const bool needs_answer = !is_object || message.contains("id");
    Json reply{{"id", is_object ? message.value("id", Json()) : Json()}};
    const auto refuse = [&](int code, const std::string& text) {
      reply["error"] = {{"code", code}, {"message", text}};
    };
    try {
      if (!is_object)
        throw Refusal{message.is_discarded() ? parse_error : invalid_request, "this is not a JSON object"};
      const Json parameters = message.value("params", Json::object());
      if (!needs_answer) return notice(message["method"], parameters);
      publish_problems();
      Json result = answer(message["method"], parameters);
      reply["result"] = std::move(result);
    } catch (const Refusal& refusal) {
      refuse(refusal.code, refusal.message);
    } catch (const Error& error) {
      refuse(request_failed, error.what());
    } catch (const Json::exception& error) {
      refuse(invalid_parameters, error.what());
    } catch (const std::exception& error) {
      refuse(internal_error, error.what());
    }
    if (needs_answer) Channel::send(reply);
  }

  void notice(const std::string& method, const Json& parameters) {
    if (stage_ != Stage::running) return;
    if (method == "textDocument/didSave" || method == "workspace/didChangeWatchedFiles")
      return workspace_.refresh();
    if (!method.starts_with("textDocument/")) return;
    const Json& document = parameters.at("textDocument");
    const std::string uri = document.at("uri");
    if (method == "textDocument/didOpen")
      workspace_.open(uri, document.at("text"), document.value("version", Json()));
    if (method == "textDocument/didChange")
      workspace_.change(uri, parameters.at("contentChanges"), document.value("version", Json()));
    if (method == "textDocument/didClose") {
      workspace_.close(uri);
      publish(uri, nullptr, Json::array());
    }
  }

  Json answer(const std::string& method, const Json& parameters) {
    if (method == "initialize" && stage_ == Stage::starting) {
      stage_ = Stage::running;
      return {{"capabilities", capabilities()}, {"serverInfo", {{"name", "tdl"}}}};
    }
    if (stage_ == Stage::starting) throw Refusal{not_initialised, "`initialize` must come first"};
    if (stage_ == Stage::shut_down || method == "initialize")
      throw Refusal{invalid_request, "it is too late for " + method};
    if (method == "shutdown") {
      stage_ = Stage::shut_down;
      return nullptr;
    }
    if (method == "workspace/symbol") return workspace_symbols(workspace_, parameters.at("query"));
    for (const Feature& feature : features) {
      if (method != "textDocument/" + std::string(feature.method)) continue;
      const Workspace::Analysis analysis = workspace_.analysis_of(parameters.at("textDocument").at("uri"));
      const std::size_t offset =
          parameters.contains("position") ? workspace_.offset_of(*analysis, parameters["position"]) : 0;
      return feature.answer({workspace_, parameters, *analysis, offset});
    }
    throw Refusal{unknown_method, "there is no method " + method};
  }

  void publish_problems() {
    for (const auto& [uri, version] : workspace_.take_stale()) {
      try {
        publish(uri, version, diagnostics({workspace_, version, *workspace_.analysis_of(uri), 0}));
      } catch (const std::exception& error) {
        const Json start = position_in("", 0);
        publish(uri, version,
                Json::array({{{"range", {{"start", start}, {"end", start}}},
                              {"severity", 1},
                              {"message", error.what()}}}));
      }
    }
  }

  Channel channel_;
  Workspace workspace_;
  Stage stage_ = Stage::starting;
};

}  // namespace

int run_language_server() { return Server().run(); }

}  // namespace tdl::cli
