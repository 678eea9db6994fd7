"""Which of an editor's messages gets which answer."""

from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from detc.compiler.editor import answers
from detc.compiler.editor.documents import Document, Documents

# Specs are short, and pygls would apply a partial change by its own idea of where lines end.
server = LanguageServer(
    "detc", version("detc"), text_document_sync_kind=types.TextDocumentSyncKind.Full
)


def _documents() -> Documents:
    return Documents(server.workspace)


def _document(params: Any) -> Document:
    return _documents()[params.text_document.uri]


def _publish(uri: str, found: list[types.Diagnostic]) -> None:
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found))


def _check_all() -> None:
    """Any of them may extend the one that changed."""
    documents = _documents()
    for document in server.workspace.text_documents.values():
        _publish(document.uri, answers.diagnostics(documents[document.uri], documents.read))


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _changed(params: Any) -> None:
    _check_all()


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    _publish(params.text_document.uri, [])
    _check_all()


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix])
)
def _quick_fixes(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri = params.text_document.uri
    return answers.quick_fixes(_document(params), uri, params.range, _documents().read)


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(["(", "="]))
def _completions(params: types.CompletionParams) -> list[types.CompletionItem]:
    return answers.completions(_document(params), params.position, _documents().read)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    return answers.hover(_document(params), params.position)


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> types.Location | None:
    return answers.definition(_document(params), params.position)


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def _formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    return answers.formatting(_document(params))


@server.feature(
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, types.SemanticTokensLegend(answers.COLOURS, [])
)
def _colours(params: types.SemanticTokensParams) -> types.SemanticTokens:
    return answers.colours(_document(params))
