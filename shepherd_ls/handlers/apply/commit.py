"""`shepherd.accept` with `commit`: check, accept through the editor as usual, then commit."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

from shepherd_ls.handlers.apply.textedits import as_loaded
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.documents import Document
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.runtime.errors import CommitError, UsageError

Accept = Callable[[Editor, arguments.Accept], Awaitable[Json]]

_SAVE_SECONDS = 3.0


def may_commit(accept: Accept) -> Accept:
    """The user's hooks can take minutes, so the commit does not hold up later decisions."""

    async def handler(editor: Editor, given: arguments.Accept) -> Json:
        if given.commit:
            try:
                return await _accept_and_commit(accept, editor, given)
            except CommitError as error:
                said = f" Git said: {error.output}" if error.output else ""
                raise CommitError(f"{error}{said}") from error
        if given.message is not None or not given.verify:
            raise UsageError("`message` and `verify` are for a commit. Set `commit` too.")
        return await accept(editor, given)

    return handler


async def _accept_and_commit(accept: Accept, editor: Editor, given: arguments.Accept) -> Json:
    folder, run = await editor.folders.find(given.run)
    committer = await off_loop(
        run.committer, *given.chosen(), message=given.message, verify=given.verify
    )
    await off_loop(committer.check, given.resolve, editor.buffers(folder), moved=given.moved)
    before = editor.documents.held()
    result = await accept(editor, given)
    # A hook reads the work tree, and may set its unstaged changes aside while the editor saves.
    deadline = time.monotonic() + _SAVE_SECONDS
    while time.monotonic() < deadline and any(
        now is not before.get(path) and _awaits_saving(now)
        for path, now in editor.documents.held().items()
    ):
        await asyncio.sleep(0.02)
    made = await off_loop(committer.commit, editor.buffers(folder))
    message = made.summary if made else committer.NOTHING
    if result["held"]:
        message += f" Left out, as they run by themselves: {', '.join(result['held'])}."
    return result | {"committed": made and made.to_json(), "message": message}


def _awaits_saving(document: Document) -> bool:
    try:
        return document.ours == document.text != as_loaded(document.path.read_bytes())
    except OSError:
        return False
