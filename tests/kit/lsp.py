"""A simulated editor that drives a real server process.

Each `Behaviour` is how one real editor was seen to treat a workspace edit.
"""

import asyncio
import codecs
import os
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest_lsp
from lsprotocol import converters, types
from pygls.protocol import JsonRPCNotification, JsonRPCResponseMessage, default_converter
from pytest_lsp.client import register_lsp_features

from tests.kit.scripts import bash

SERVER = [sys.executable, "-m", "shepherd_ls", "serve"]
OPERATIONS = ["create", "rename", "delete"]
_plain = converters.get_converter()


@dataclass(frozen=True)
class Behaviour:
    name: str
    encoding: str
    workspace_edit: dict | None
    stale: str = "refuse all"  # or "skip", or "abort"
    onto_existing: str = "refuse"  # or "skip", or "overwrite"
    makes_folders_on_rename: bool = True
    keeps_deleted_buffers: bool = False
    normalises_on_load: bool = False
    normalises_edits: bool = True
    adds_final_newline: bool = False
    opens_what_it_edits: bool = True
    change_delay: float = 0
    cr_ends_lines: bool = False


VSCODE = Behaviour(
    "Visual Studio Code",
    "utf-16",
    {
        "documentChanges": True,
        "resourceOperations": OPERATIONS,
        "failureHandling": "textOnlyTransactional",
    },
    normalises_on_load=True,
    cr_ends_lines=True,
)
NEOVIM = Behaviour(
    "Neovim",
    "utf-8",
    {"resourceOperations": OPERATIONS},
    stale="skip",
    onto_existing="skip",
    adds_final_newline=True,
    opens_what_it_edits=False,
    change_delay=0.03,
)
HELIX = Behaviour(
    "helix",
    "utf-8",
    {"documentChanges": True, "resourceOperations": OPERATIONS, "failureHandling": "abort"},
    stale="abort",
    onto_existing="overwrite",
    makes_folders_on_rename=False,
    keeps_deleted_buffers=True,
    normalises_edits=False,
    adds_final_newline=True,
)
TEXT_ONLY = Behaviour("text only", "utf-32", {}, cr_ends_lines=True)
NO_EDITS = replace(TEXT_ONLY, name="no edits", workspace_edit=None)


@dataclass
class Buffer:
    text: str
    codec: str
    saved: str
    attached: bool
    version: int = 1
    history: list = field(default_factory=list)


class Failed(Exception):
    pass


def path_of(uri):
    return Path(unquote(urlsplit(uri).path))


def offset(text, position, behaviour):
    ending = r"\r\n|\n|\r" if behaviour.cr_ends_lines else r"\n"
    starts = [0, *(match.end() for match in re.finditer(ending, text))]
    if position.line >= len(starts):
        return len(text)
    codec = {"utf-8": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}[behaviour.encoding]
    size = position.character * len("a".encode(codec))
    start = starts[position.line]
    return start + len(text[start:].encode(codec)[:size].decode(codec))


def _converter():
    converter = default_converter()
    for kind in (JsonRPCNotification, JsonRPCResponseMessage):
        converter.register_structure_hook(kind, lambda raw, kind: kind(**raw))
    # lsprotocol takes any code action that has a command for a bare command.
    converter.register_structure_hook(types.CodeActionResponse, lambda raw, kind: kind(**raw))
    return converter


async def until(probe, timeout=30):
    """Wait for a probe, plain or async, to give something true, and return that."""
    async with asyncio.timeout(timeout):
        while True:
            found = probe()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(0.02)


class Editor:
    """Files are named relative to `root`, or by an absolute path."""

    def __init__(self, behaviour, root):
        self.behaviour = behaviour
        self.root = root
        self.buffers = {}
        self.added = set()
        self.edits = []
        self.notifications = []
        self.before_edit = None
        """Called once when an edit arrives, to stage a race. It may raise `Failed`."""
        self.gate = None
        """An event for which the next edit waits, as a busy editor's would."""
        self.client = pytest_lsp.LanguageClient(converter_factory=_converter)
        register_lsp_features(self.client)
        self.client.feature(types.WORKSPACE_APPLY_EDIT)(self._answerer())
        self._record(types.WORKSPACE_CODE_LENS_REFRESH)
        for name in ("didChangeRun", "didChangeHunks", "didEdit", "didStream", "didRemoveRuns"):
            self._record(f"shepherd/{name}")

    async def start(self, folders, options, env, server):
        await self.client.start_io(*server, env=env or dict(os.environ))
        edit = self.behaviour.workspace_edit
        literals = {"codeActionKind": {"valueSet": ["quickfix", "refactor", "source"]}}
        params = {
            "clientInfo": {"name": self.behaviour.name},
            "initializationOptions": options,
            "workspaceFolders": [{"uri": each.as_uri(), "name": each.name} for each in folders],
            "capabilities": {
                "general": {"positionEncodings": [self.behaviour.encoding]},
                "window": {"workDoneProgress": True},
                "workspace": {
                    "applyEdit": edit is not None,
                    "workspaceEdit": edit or {},
                    "codeLens": {"refreshSupport": True},
                },
                "textDocument": {
                    "hover": {"contentFormat": ["markdown"]},
                    "codeAction": {"codeActionLiteralSupport": literals} if edit else {},
                },
            },
        }
        self.initialized = await self.client.initialize_session(
            _plain.structure(params, types.InitializeParams)
        )

    async def crash(self):
        self.client._server.kill()
        await self.client._server.wait()

    def add_folder(self, folder):
        self.added.add(folder)
        self._folders(added=[types.WorkspaceFolder(folder.as_uri(), folder.name)], removed=[])

    def remove_folder(self, folder):
        self.added.remove(folder)
        self._folders(added=[], removed=[types.WorkspaceFolder(folder.as_uri(), folder.name)])

    def enter(self, folder):
        """With `leave`, a fresh start that costs no process."""
        self.root, self.edits, self.notifications, self.before_edit = folder, [], [], None
        self.client.messages.clear()
        self.add_folder(folder)

    async def leave(self):
        for path in list(self.buffers):
            self.close(path)
        for folder in list(self.added):
            self.remove_folder(folder)
        await self.request("runs")

    # What a user does.

    def uri(self, name):
        return self._path(name).as_uri()

    def text(self, name):
        return self.buffers[self._path(name)].text

    def open(self, name, codec=None):
        path = self._path(name)
        buffer = self._load(path, codec)
        buffer.attached = True
        item = types.TextDocumentItem(path.as_uri(), "plaintext", buffer.version, buffer.text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def close(self, name):
        if self.buffers.pop(self._path(name)).attached:
            self.client.text_document_did_close(types.DidCloseTextDocumentParams(self._id(name)))

    def type(self, name, text, delay=0):
        path = self._path(name)
        buffer = self.buffers[path]
        buffer.history.append(buffer.text)
        buffer.text = text
        buffer.version += 1
        if delay:
            asyncio.get_running_loop().call_later(delay, self._sync, path)
        else:
            self._sync(path)

    def press_undo(self, name):
        self.type(name, self.buffers[self._path(name)].history.pop())

    def save_all(self):
        for path, buffer in self.buffers.items():
            if buffer.text == buffer.saved:
                continue
            if self.behaviour.adds_final_newline and buffer.text[-1:] not in ("", "\n"):
                self.type(path, buffer.text + "\n")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(buffer.text.encode(buffer.codec))
            buffer.saved = buffer.text
            if buffer.attached:
                self.client.text_document_did_save(types.DidSaveTextDocumentParams(self._id(path)))

    # Talking to the server.

    async def request(self, method, **params):
        return await self.client.protocol.send_request_async(f"shepherd/{method}", params)

    async def command(self, name, **argument):
        return await self.execute({"command": f"shepherd.{name}", "arguments": [argument]})

    async def execute(self, command):
        """Run a command, or that of a code action or lens."""
        if isinstance(command["command"], dict):
            command = command["command"]
        params = types.ExecuteCommandParams(command["command"], command["arguments"])
        return await self.client.workspace_execute_command_async(params)

    async def finished(self, run):
        async def ended():
            now = await self.request("run", run=run["id"])
            return now["status"] not in ("running", "waiting") and now

        return await until(ended)

    async def propose(self, *commands, **more):
        """The finished run of a scripted agent that runs these shell commands."""
        script = [bash(each) for each in commands]
        run = await self.finished(await self.command("run", prompt="Go", script=script, **more))
        assert run["status"] == "done", run["error"]
        return run

    async def states(self, run):
        now = await self.request("run", run=run["id"])
        return [hunk["state"] for file in now["files"] for hunk in file["hunks"]]

    async def actions(self, name, line=0, selection=None, diagnostics=(), only=None):
        start, end = selection or ((line, 0), (line, 0))
        params = types.CodeActionParams(
            text_document=self._id(name),
            range=types.Range(types.Position(*start), types.Position(*end)),
            context=types.CodeActionContext(list(diagnostics), only),
        )
        return await self.client.text_document_code_action_async(params)

    async def pick(self, name, line, title, **more):
        """Run the first code action whose title begins so."""
        offered = await self.actions(name, line, **more)
        matching = [each for each in offered if each["title"].startswith(title)]
        assert matching, [each["title"] for each in offered]
        return await self.execute(matching[0])

    async def lenses(self, name):
        params = types.CodeLensParams(self._id(name))
        return _plain.unstructure(await self.client.text_document_code_lens_async(params))

    async def hover(self, name, line):
        params = types.HoverParams(self._id(name), types.Position(line, 0))
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    def diagnostics(self, name):
        return list(self.client.diagnostics.get(self.uri(name), ()))

    def heard(self, name):
        return [params for method, params in self.notifications if method.endswith(name)]

    # How the editor applies a workspace edit.

    def _answerer(self):
        async def answer(params):
            if gate := self.gate:
                self.gate = None
                await gate.wait()
            return self._apply(params.edit)

        return answer

    def _apply(self, edit):
        self.edits.append(_plain.unstructure(edit))
        changes = edit.document_changes or [
            types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri), edits)
            for uri, edits in (edit.changes or {}).items()
        ]
        index = None
        try:
            race, self.before_edit = self.before_edit, None
            if race:
                race()
            if self.behaviour.stale == "refuse all" and any(map(self._is_stale, changes)):
                raise Failed("has changed in the meantime")
            for index, change in enumerate(changes):
                if not isinstance(change, types.TextDocumentEdit):
                    getattr(self, f"_{change.kind}")(change)
                elif self._is_stale(change) and self.behaviour.stale == "abort":
                    raise Failed("document has changed")
                elif not (self._is_stale(change) and index == 0):
                    self._edit(path_of(change.text_document.uri), change.edits)
        except Failed as failure:
            return types.ApplyWorkspaceEditResult(False, str(failure), index)
        return types.ApplyWorkspaceEditResult(True)

    def _is_stale(self, change):
        if not isinstance(change, types.TextDocumentEdit):
            return False
        buffer = self.buffers.get(path_of(change.text_document.uri))
        return buffer and change.text_document.version not in (None, buffer.version)

    def _edit(self, path, edits):
        if path not in self.buffers and self.behaviour.opens_what_it_edits:
            self.open(path)
        text = before = self._load(path).text
        crlf = before.count("\r\n") * 2 > before.count("\n")
        for edit in reversed(edits):
            new = edit.new_text
            if self.behaviour.normalises_edits:
                new = re.sub(r"\r\n?|\n", "\r\n" if crlf else "\n", new)
            start, end = (
                offset(before, each, self.behaviour) for each in (edit.range.start, edit.range.end)
            )
            text = text[:start] + new + text[end:]
        self.type(path, text, self.behaviour.change_delay)

    def _create(self, change):
        path = path_of(change.uri)
        if path.exists() and self.behaviour.onto_existing == "refuse":
            raise Failed("already exists")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def _rename(self, change):
        old, new = path_of(change.old_uri), path_of(change.new_uri)
        if new.exists() and self.behaviour.onto_existing == "refuse":
            raise Failed("already exists")
        if new.exists() and self.behaviour.onto_existing == "skip":
            return
        if not new.parent.exists() and not self.behaviour.makes_folders_on_rename:
            raise Failed("No such file or directory")
        new.parent.mkdir(parents=True, exist_ok=True)
        old.rename(new)
        if buffer := self.buffers.get(old):
            self.close(old)
            self.buffers[new] = buffer
            if buffer.attached:
                self.open(new)

    def _delete(self, change):
        path = path_of(change.uri)
        path.unlink()
        if path in self.buffers and not self.behaviour.keeps_deleted_buffers:
            self.close(path)

    def _load(self, path, codec=None):
        if path not in self.buffers:
            data = path.read_bytes() if path.exists() else b""
            codec = codec or ("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")
            text = data.decode(codec)
            if self.behaviour.normalises_on_load:
                crlf = text.count("\r\n") * 2 > text.count("\n")
                text = re.sub(r"\r\n?|\n", "\r\n" if crlf else "\n", text)
            self.buffers[path] = Buffer(text, codec, text, attached=False)
        return self.buffers[path]

    def _sync(self, path):
        if (buffer := self.buffers.get(path)) and buffer.attached:
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(
                    types.VersionedTextDocumentIdentifier(buffer.version, path.as_uri()),
                    [types.TextDocumentContentChangeWholeDocument(buffer.text)],
                )
            )

    def _path(self, name):
        return Path(os.path.normpath(self.root / name))

    def _id(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def _folders(self, **event):
        self.client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(types.WorkspaceFoldersChangeEvent(**event))
        )

    def _record(self, method):
        self.client.feature(method)(lambda params: self.notifications.append((method, params)))


@asynccontextmanager
async def editing(root, behaviour=VSCODE, *, folders=None, options=None, env=None, server=SERVER):
    """An editor on `root` with a server of its own."""
    editor = Editor(behaviour, root)
    await editor.start([root] if folders is None else folders, options, env, server)
    try:
        yield editor
    finally:
        if editor.client._server.returncode is None:
            await editor.client.shutdown_session()
        await editor.client.stop()
