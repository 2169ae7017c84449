"""Cancellable progress for a run that this editor started."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.protocol.wording import one_line
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import ACTIVE
from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.store import new_id

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

_INTERVAL = 0.2


async def report(editor: Editor, run: Run, title: str) -> None:
    progress, token = editor.server.work_done_progress, f"shepherd/{run.id}/{new_id(4)}"
    try:
        await progress.create_async(token)
    except JsonRpcException:
        return
    progress.begin(token, types.WorkDoneProgressBegin(title=one_line(title), cancellable=True))
    cancelled, stopped, said = progress.tokens[token], False, ""
    status: str = "stopped"
    with suppress(ShepherdError):  # Its folder was closed, or the run deleted.
        while (status := await off_loop(lambda: run.status)) in ACTIVE:
            if cancelled.cancelled() and not stopped:
                stopped = True
                await off_loop(run.stop)
                continue
            if (activity := one_line(await off_loop(lambda: run.activity), 100)) != said:
                said = activity
                progress.report(token, types.WorkDoneProgressReport(cancellable=True, message=said))
            await asyncio.sleep(_INTERVAL)
    await editor.catch_up()
    progress.end(token, types.WorkDoneProgressEnd(message=status))
