import os
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
import pytest_lsp
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig, LanguageClient

MODEL = """import nn
from layers import Dense, apply

# The squared error.
def loss(p: Dense<I, O>, x: f32[B, I], y: f32[B, O]) -> f32 {
    let hidden = nn.relu(apply(p, x, scale=2))
    mean((hidden[b, o] - y[b, o]) ** 2 for b in 0..B, o in 0..O) + sum(p.bias)
}

def twice(v) { v + v }

def main() { loss(Dense(weight=f32([[1]]), bias=[0]), [[1]], twice([[1]])) }
"""
LAYERS = """struct Dense<I, O> { weight: f32[I, O], bias: f32[O] }

# An affine map.
def apply(p, x, scale = 1) { scale * x @ p.weight + p.bias }
"""


class Editor:
    """One open file. Places are given by the text before them, with `|` for the place itself."""

    def __init__(self, client, path):
        self.client, self.path, self.version = client, path, 1
        self.id = lsp.TextDocumentIdentifier(path.as_uri())

    async def open(self, text):
        self.text = text
        self.client.text_document_did_open(
            lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(self.id.uri, "tdl", 1, text))
        )
        return await self.problems()

    async def replace(self, old, new):
        start = self.text.index(old)
        edited = lsp.Range(self.position(start), self.position(start + len(old)))
        self.text, self.version = self.text.replace(old, new, 1), self.version + 1
        self.client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(
                lsp.VersionedTextDocumentIdentifier(self.version, self.id.uri),
                [lsp.TextDocumentContentChangePartial(edited, new)],
            )
        )
        return await self.problems()

    async def problems(self):
        """Problems are published before any later request is answered."""
        await self.client.text_document_document_symbol_async(lsp.DocumentSymbolParams(self.id))
        return list(self.client.diagnostics[self.id.uri])

    def position(self, offset):
        lines = re.split("\r\n|\n", self.text[:offset])
        return lsp.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)

    def at(self, marked):
        return self.position(self.text.index(marked.replace("|", "")) + marked.index("|"))

    def place(self, marked):
        return {"text_document": self.id, "position": self.at(marked)}

    async def hover(self, marked):
        return (await self.client.text_document_hover_async(lsp.HoverParams(**self.place(marked)))).contents.value

    async def complete(self, marked):
        items = await self.client.text_document_completion_async(lsp.CompletionParams(**self.place(marked)))
        return [item.label for item in items]

    async def definition(self, marked):
        found = await self.client.text_document_definition_async(lsp.DefinitionParams(**self.place(marked)))
        return Path(unquote(urlparse(found.uri).path)), found.range.start

    async def renamed(self, marked, name):
        """The new text of each file, by its name."""
        edit = await self.client.text_document_rename_async(lsp.RenameParams(**self.place(marked), new_name=name))
        texts = {}
        for uri, edits in edit.changes.items():
            path = Path(unquote(urlparse(uri).path))
            lines = (self.text if path == self.path else path.read_text()).split("\n")
            for each in reversed(edits):
                start, end = each.range.start, each.range.end
                line = lines[start.line]
                lines[start.line] = line[: start.character] + each.new_text + line[end.character :]
            texts[path.name] = "\n".join(lines)
        return texts


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[os.environ["TDL"], "lsp"]))
async def client(lsp_client: LanguageClient):
    await lsp_client.initialize_session(lsp.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
async def editor(client, tmp_path):
    folder = tmp_path / "my models é"
    folder.mkdir()
    (folder / "layers.tdl").write_text(LAYERS)
    opened = Editor(client, folder / "model.tdl")
    assert await opened.open(MODEL) == []
    return opened


async def test_errors_and_warnings_follow_the_typing(editor):
    (error,) = await editor.replace("y[b, o]", "y[b, o, 0]")
    assert (error.severity, error.range.start.line) == (1, 6)
    assert await editor.replace("y[b, o, 0]", "y[b, o]") == []
    (warning,) = await editor.replace("def twice", "def unused(value) { valeu }\ndef twice")
    assert (warning.severity, warning.range.start) == (2, editor.at("|valeu"))
    assert "did you mean `value`" in warning.message


async def test_an_unsaved_import_counts(editor, client):
    layers = Editor(client, editor.path.with_name("layers.tdl"))
    await layers.open(LAYERS)
    await layers.replace("p.weight", "p.wieght")
    error = (await editor.problems())[0]
    assert error.range.start == editor.at("|apply(p, x")
    assert error.message.startswith("in layers.tdl: ")
    assert error.related_information[0].location.uri == layers.id.uri


async def test_positions_are_in_utf16_with_any_line_ends(client, tmp_path):
    editor = Editor(client, tmp_path / "wide.tdl")
    (error,) = await editor.open('\ufeffdef f(é: f32[3]) { print("😀😀", é, oops) }\r\n\r\ndef g(𝑥: f32[2]) { 𝑥 }')
    assert (error.range.start, error.range.end) == (editor.at("|oops"), editor.at("oops|"))
    assert "é: f32[3]" in await editor.hover('", |é')
    assert await editor.replace("oops", "é") == []
    assert (await editor.definition("{ |𝑥"))[1] == editor.at("g(|𝑥")


async def test_hover_gives_shapes_and_comments(editor):
    assert "hidden: f32[B, O]" in await editor.hover("(hid|den[b")
    assert "bias: f32[O]" in await editor.hover("p.bi|as")
    assert "The squared error." in await editor.hover("{ lo|ss(")
    assert "def relu(" in await editor.hover("nn.re|lu")
    assert "def mean(" in await editor.hover("me|an((")


async def test_inlay_hints_give_shapes(editor):
    whole = lsp.Range(lsp.Position(0, 0), lsp.Position(99, 0))
    hints = await editor.client.text_document_inlay_hint_async(lsp.InlayHintParams(editor.id, whole))
    assert (editor.at("let hidden|"), ": f32[B, O]") in [(hint.position, hint.label) for hint in hints]


@pytest.mark.parametrize("line", ["let z = p.", "sum(p.", "if p.", "let z = [exp(p."])
async def test_it_works_in_a_line_that_is_half_typed(editor, line):
    problems = await editor.replace("    mean(", f"    {line}\n    mean(")
    assert [problem.severity for problem in problems] == [1]
    assert await editor.complete("p.|\n") == ["weight", "bias"]
    assert "hidden: f32[B, O]" in await editor.hover("let hid|den")
    assert "Dense<I, O>" in await editor.hover("|p.\n")
    assert (await editor.definition("tw|ice([["))[1] == editor.at("def |twice")


async def test_it_works_in_a_function_that_is_not_closed(editor):
    await editor.replace("sum(p.bias)\n}", "sum(p.bias)")
    assert "hidden: f32[B, O]" in await editor.hover("(hid|den[b")
    assert "twice" in await editor.complete("twi|ce([[")


async def test_completion_knows_scopes_modules_and_keywords(editor):
    inside = await editor.complete("(|hidden[b")
    assert {"hidden", "b", "B", "p", "twice", "exp", "f32", "while"} <= set(inside)
    assert "hidden" not in await editor.complete("{ |v + v")
    assert "gelu" in await editor.complete("nn.|relu")
    assert "scale=" in await editor.complete("x, |scale=")
    assert {"linalg", "layers"} <= set(await editor.complete("import |nn"))
    assert await editor.complete("# The sq|uared") == []


async def test_signatures_follow_commas_and_keywords(editor):
    async def active(marked):
        found = await editor.client.text_document_signature_help_async(lsp.SignatureHelpParams(**editor.place(marked)))
        return found.signatures[0].parameters[found.active_parameter].label

    assert await active("apply(p, |x") == "x"
    assert await active("scale=|2") == "scale = 1"
    assert await active("bias=[|0]") == "bias: f32[O]"


async def test_definitions_in_other_files_and_the_library(editor):
    assert await editor.definition("(app|ly(p") == (editor.path.with_name("layers.tdl"), lsp.Position(3, 4))
    assert (await editor.definition("p.bi|as"))[1] == lsp.Position(0, LAYERS.index("bias"))
    path, start = await editor.definition("nn.re|lu")
    assert path.read_text().split("\n")[start.line][start.character :].startswith("relu(")


async def test_references_respect_scopes_and_cross_files(editor):
    async def count(marked, with_definition=True):
        where = lsp.ReferenceParams(**editor.place(marked), context=lsp.ReferenceContext(with_definition))
        return len(await editor.client.text_document_references_async(where))

    assert await count("loss(|p:") == 3
    assert await count("loss(|p:", False) == 2
    assert await count("0..|B") == 3
    assert await count("(app|ly(p") == 3


async def test_rename_reaches_keywords_fields_and_other_files(editor):
    for marked, old in [("sc|ale=2", "scale"), ("(app|ly(p", "apply")]:
        assert await editor.renamed(marked, "other") == {
            "model.tdl": MODEL.replace(old, "other"),
            "layers.tdl": LAYERS.replace(old, "other"),
        }
    assert await editor.renamed("let hid|den", "h") == {"model.tdl": MODEL.replace("hidden", "h")}
    own = "struct Pair { left: f32 }\ndef first(pairs: Pair[2]) { pairs[0].left + { let q = Pair(left=1); q.left } }\n"
    await editor.replace(MODEL, own)
    assert await editor.renamed("{ le|ft", "low") == {"model.tdl": own.replace("left", "low")}


@pytest.mark.parametrize(
    ("marked", "name", "reason"),
    [
        ("let hid|den", "y", "already has a meaning"),
        ("let hid|den", "b", "already has a meaning"),
        ("let hid|den", "sum", "already has a meaning"),
        ("def tw|ice", "loss", "already has a meaning"),
        ("let hid|den", "while", "cannot be a name"),
        ("p.bi|as", "offset", "not known whose `bias` is meant at layers.tdl:4"),
        ("0..|B", "n", "capital"),
        ("nn.re|lu", "ramp", "standard library"),
        ("(app|ly(p", "_apply", "private"),
    ],
)
async def test_rename_refuses_to_change_the_meaning(editor, marked, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        await editor.renamed(marked, name)


async def test_symbols_and_formatting(editor, client):
    symbols = await client.text_document_document_symbol_async(lsp.DocumentSymbolParams(editor.id))
    assert [symbol.name for symbol in symbols] == ["loss", "twice", "main"]
    assert [each.name for each in await client.workspace_symbol_async(lsp.WorkspaceSymbolParams("TWI"))] == ["twice"]
    await editor.replace("v + v", "v+v")
    (edit,) = await client.text_document_formatting_async(
        lsp.DocumentFormattingParams(editor.id, lsp.FormattingOptions(4, True))
    )
    assert (edit.new_text, edit.range.end) == (MODEL, editor.position(len(editor.text)))
