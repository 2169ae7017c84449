"""Decisions are carried out one at a time, in the order in which they arrived.

Each runs in a task of its own, so that it is finished and recorded even if its request is
cancelled or has had to be answered early.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lsprotocol import types

from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.runtime.errors import ConflictError

T = TypeVar("T")

ANSWER_SECONDS: float = 60


class Turn:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self._answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    async def take(self, decide: Callable[[], Awaitable[Json]]) -> Json:
        """Call this before any other `await`: tasks and the lock both keep their order."""
        self.editor.spawn(self._run(decide))
        return await asyncio.shield(self._answer)

    async def wait_for_editor(self, reply: Awaitable[T], verb: str) -> T:
        """An editor that is slow to answer may still make the edit. The decision then steps
        aside for later ones, and is finished when the answer comes."""
        pending = asyncio.ensure_future(reply)
        await asyncio.wait([pending], timeout=ANSWER_SECONDS)
        if pending.done():
            return pending.result()
        if not self._answer.done():
            message = (
                f"The editor has not answered for {ANSWER_SECONDS:g} s. If it still makes the "
                f"edit, the {verb} is finished and recorded then."
            )
            self._answer.set_exception(ConflictError(message))
        self.editor.settling.release()
        try:
            return await pending
        finally:
            await self.editor.settling.acquire()

    async def _run(self, decide: Callable[[], Awaitable[Json]]) -> None:
        try:
            async with self.editor.settling:
                result = await decide()
        except Exception as error:
            if self._answer.done():
                self.editor.say(str(error), types.MessageType.Error)
            else:
                self._answer.set_exception(error)
        else:
            if self._answer.done():
                self.editor.say(result["message"])
            else:
                self._answer.set_result(result)
        finally:
            self._answer.cancel()  # If the server shuts down first.
