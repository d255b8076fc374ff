const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

exports.activate = () => {
  const command = workspace.getConfiguration("tdl").get("path", "tdl");
  client = new LanguageClient("tdl", "TDL", { command, args: ["lsp"] }, { documentSelector: [{ language: "tdl" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
