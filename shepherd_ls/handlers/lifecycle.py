"""Start, end, and what the editor says of its folders and documents."""

from __future__ import annotations

from lsprotocol import types

from shepherd_ls.handlers.features.publish import Publisher
from shepherd_ls.handlers.protocol.client import Client
from shepherd_ls.handlers.protocol.wire import Refusal, off_loop
from shepherd_ls.handlers.state.documents import path_of
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.errors import UsageError


class Lifecycle:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._shut_down = False
        self.left_rudely = False
        """Whether the client said `exit` without `shutdown`."""
        self._publisher = Publisher(editor)

    def initialize(self, params: types.InitializeParams) -> None:
        workspace = self._editor.server.workspace
        try:
            self._editor.client = Client.of(params, workspace.position_encoding or "utf-16")
        except UsageError as error:
            raise Refusal(str(error)) from None
        for uri in [each.uri for each in params.workspace_folders or ()] or [workspace.root_uri]:
            if uri:
                self._editor.folders.add(uri)

    def initialized(self, _: types.InitializedParams) -> None:
        self._publisher.start()

    def folders_changed(self, params: types.DidChangeWorkspaceFoldersParams) -> None:
        editor = self._editor
        for removed in params.event.removed:
            for folder in editor.folders.remove(removed.uri):
                editor.spawn(_close(folder))
        for added in params.event.added:
            editor.folders.add(added.uri)
        editor.epoch += 1
        editor.stale.set()

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        if spelled := path_of(item.uri):
            self._editor.folders.learn_spelling(spelled.parent)
            self._editor.documents.open(item.uri, item.text, item.version)
            self._editor.stale.set()

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        if params.content_changes:
            item = params.text_document
            self._editor.documents.change(item.uri, params.content_changes[-1].text, item.version)
            self._publisher.typed()

    def saved(self, _: types.DidSaveTextDocumentParams) -> None:
        self._editor.stale.set()

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        self._editor.documents.close(params.text_document.uri)
        self._editor.forget(params.text_document.uri)
        self._editor.stale.set()

    def exit(self, _: None) -> None:
        self.left_rudely = not self._shut_down

    async def shutdown(self) -> None:
        self._shut_down = True
        async with self._editor.settling:
            self._editor.cancel_tasks()
            await off_loop(self.close)

    def close(self) -> None:
        """Stop the runs that this server itself drives. Their work so far stays as proposals."""
        self._publisher.stop()
        for folder in self._editor.folders:
            folder.close()


async def _close(folder: Folder) -> None:
    await off_loop(folder.close)
