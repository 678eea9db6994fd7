"""`detc lsp` in a process of its own, behind pygls' client."""

import asyncio
import sys
from collections import defaultdict
from contextlib import contextmanager

from lsprotocol import types
from pygls.lsp.client import LanguageClient

# It fails on any attempt to import torch.
_COMMAND = "import sys; sys.modules['torch'] = None; from detc.compiler.cli import main; main()"


class Editor:
    def __init__(self, loop):
        self.client, self._loop = LanguageClient("test", "1"), loop
        self.diagnostics, self.complaints = defaultdict(list), []

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self.diagnostics[params.uri] = params.diagnostics

        @self.client.feature(types.WINDOW_SHOW_MESSAGE)
        def shown(params):
            self.complaints.append(params.message)

    def run(self, function, *arguments):
        async def call():
            result = function(*arguments)
            return result and await asyncio.wait_for(result, 60)

        return self._loop.run_until_complete(call())

    def write(self, path, text):
        """Gives its diagnostics. `‸` in the text is the cursor."""
        before = text.partition("‸")[0].split("\n")
        self.cursor = types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
        self.document, text = types.TextDocumentIdentifier(path.as_uri()), text.replace("‸", "")
        if self.document.uri in self.diagnostics:
            version = types.VersionedTextDocumentIdentifier(uri=self.document.uri, version=2)
            whole = [types.TextDocumentContentChangeWholeDocument(text)]
            changed = types.DidChangeTextDocumentParams(version, whole)
            self.run(self.client.text_document_did_change, changed)
        else:
            item = types.TextDocumentItem(self.document.uri, "det", 1, text)
            self.run(self.client.text_document_did_open, types.DidOpenTextDocumentParams(item))
        self.definition()  # its answer comes after the diagnostics
        return self.diagnostics[self.document.uri]

    def _ask(self, name, params, **fields):
        request = getattr(self.client, f"text_document_{name}_async")
        return self.run(request, params(text_document=self.document, **fields))

    def complete(self):
        items = self._ask("completion", types.CompletionParams, position=self.cursor)
        return [item.label for item in items]

    def hover(self):
        found = self._ask("hover", types.HoverParams, position=self.cursor)
        return found and found.contents.value

    def definition(self):
        return self._ask("definition", types.DefinitionParams, position=self.cursor)

    def fixes(self):
        here, context = types.Range(self.cursor, self.cursor), types.CodeActionContext([])
        actions = self._ask("code_action", types.CodeActionParams, range=here, context=context)
        return [edit for action in actions for edit in action.edit.changes[self.document.uri]]

    def format(self):
        options = types.FormattingOptions(2, True)
        return self._ask("formatting", types.DocumentFormattingParams, options=options)

    def colours(self):
        return self._ask("semantic_tokens_full", types.SemanticTokensParams).data


@contextmanager
def started():
    loop = asyncio.new_event_loop()
    editor = Editor(loop)
    client = editor.client
    editor.run(client.start_io, sys.executable, "-c", _COMMAND, "lsp")
    hello = types.InitializeParams(types.ClientCapabilities())
    editor.capabilities = editor.run(client.initialize_async, hello).capabilities
    try:
        yield editor
    finally:
        editor.run(client.shutdown_async, None)
        editor.run(client.exit, None)
        editor.run(client.stop)
        loop.close()
