"""The language server: pygls wiring only. docs/protocol.md describes what it speaks."""

from __future__ import annotations

import asyncio
import ctypes
import gc
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from shepherd_ls import __version__
from shepherd_ls.handlers import commands, requests
from shepherd_ls.handlers.features import actions, hover, lenses
from shepherd_ls.handlers.lifecycle import Lifecycle
from shepherd_ls.handlers.protocol import wire
from shepherd_ls.handlers.protocol.inbox import Inbox
from shepherd_ls.handlers.state.editor import Editor

if TYPE_CHECKING:
    from pygls.io_ import Writer

_ACTION_KINDS = ["quickfix", "refactor.rewrite", "source.shepherd"]


def serve() -> None:
    """Speak LSP on stdio until the client says exit or goes away."""
    # A stray print, or a child that inherits the streams, would corrupt the protocol.
    stdin, stdout = os.fdopen(os.dup(0), "rb"), wire.Outbox(os.fdopen(os.dup(1), "wb"))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    logging.basicConfig(stream=sys.stderr, format="%(name)s: %(message)s")
    logging.getLogger("pygls.protocol.json_rpc").addFilter(wire.is_worth_logging)

    server = LanguageServer(
        "shepherd-ls",
        __version__,
        # pygls applies incremental changes by lines that also end at a form feed.
        text_document_sync_kind=types.TextDocumentSyncKind.Full,
        converter_factory=wire.converter,
    )
    editor = Editor(server)
    lifecycle = Lifecycle(editor)
    _follow(server, lifecycle)
    _answer(server, editor)
    # Else a keystroke's answer now and then waits for a sweep of every module's objects.
    gc.freeze()
    # An answer passes between threads several times, and each time waits out a busy run's turn.
    sys.setswitchinterval(0.001)
    _give_large_buffers_back()
    server.protocol.set_writer(cast("Writer", stdout), include_headers=False)
    try:
        with suppress(KeyboardInterrupt, SystemExit):  # The latter is how pygls obeys `exit`.
            asyncio.run(Inbox(server).listen(stdin))
    finally:
        server.shutdown()  # type: ignore[no-untyped-call]
        lifecycle.close()
        stdout.close()
    if lifecycle.left_rudely:  # pygls swallows the status that LSP asks for.
        sys.exit(1)


def _give_large_buffers_back() -> None:
    """Once it has freed a large file's bytes, glibc would keep such room in every thread's heap."""
    mmap_threshold = -3
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(mmap_threshold, 1 << 20)


def _follow(server: LanguageServer, lifecycle: Lifecycle) -> None:
    def on(method: str, handler: Callable[[Any], None]) -> None:
        server.feature(method)(lambda params: handler(params))  # noqa: PLW0108 - pygls tags it.

    on(types.INITIALIZE, lifecycle.initialize)
    on(types.EXIT, lifecycle.exit)
    on(types.INITIALIZED, lifecycle.initialized)
    on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, lifecycle.folders_changed)
    on(types.TEXT_DOCUMENT_DID_OPEN, lifecycle.opened)
    on(types.TEXT_DOCUMENT_DID_CHANGE, lifecycle.changed)
    on(types.TEXT_DOCUMENT_DID_SAVE, lifecycle.saved)
    on(types.TEXT_DOCUMENT_DID_CLOSE, lifecycle.closed)

    @server.feature(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await lifecycle.shutdown()


def _answer(server: LanguageServer, editor: Editor) -> None:
    def on(method: str, handler: Callable[..., Awaitable[Any]], options: object = None) -> None:
        @server.feature(method, options)
        async def request(params: Any) -> Any:
            return await wire.answer(handler(editor, params))

    def on_command(name: str) -> None:
        @server.command(name)
        async def command(*arguments: Any) -> Any:
            try:
                return await wire.answer(commands.execute(editor, name, arguments))
            except wire.Refusal as refusal:
                if editor.client.hides_refusals:
                    editor.say(refusal.message, types.MessageType.Error)
                raise

    on(
        types.TEXT_DOCUMENT_CODE_ACTION,
        actions.code_actions,
        types.CodeActionOptions(_ACTION_KINDS),
    )
    on(types.TEXT_DOCUMENT_CODE_LENS, lenses.code_lenses)
    on(types.TEXT_DOCUMENT_HOVER, hover.hover)
    for method in requests.REQUESTS:
        on(method, requests.handler(method))
    for name in commands.COMMANDS:
        on_command(name)
