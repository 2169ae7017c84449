"""Handing a run to a background owner, so that it outlives the terminal or editor that began it.

The owner is a process in a session of its own, whose program is `runtime.owner`. It inherits the
starter's environment, so the API key reaches it without being written anywhere. It gets an order
over a private socket, and answers with the run's id or with the refusal. From then on the two share
only the store. An owner drives one run at a time, which makes it safe to kill. A starter that lives
on, as an editor does, gives it the next order too, which spares a second of loading.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Literal

from shepherd_ls.runtime import errors
from shepherd_ls.runtime.driver import stored_spec
from shepherd_ls.runtime.driver.spec import RunSpec
from shepherd_ls.runtime.trace.details import Json

# The second fork takes it out of the starter's family, all of which an editor may kill.
_BOOT = (
    "import os, sys; os.fork() and os._exit(0); sys.path.append(sys.argv[1]); "
    "from shepherd_ls.runtime.owner import main; main(sys.argv[2])"
)
Verb = Literal["start", "fork", "resume", "replay"]
TAKEN, IDLE = b"taken", b"idle"


@dataclass(frozen=True)
class Order:
    do: Verb
    spec: Json
    run: str = ""
    step: int = 0
    refresh: bool = False
    rewords: bool = False
    buffers: Mapping[str, str] | None = None
    context: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Receipt:
    run: str = ""
    error: str = ""
    """The name of a class in `errors`, if the order was refused."""
    message: str = ""


def _portable(spec: RunSpec, listener: object) -> Json:
    """The spec as an owner can take it."""
    if listener:
        raise errors.UsageError("A detached run takes no listener. Follow it with `run.attach()`.")
    if objects := stored_spec.unstorable(spec):
        raise errors.UsageError(
            f"A detached run cannot take {', '.join(objects)} from this program. Name tasks and "
            "effects that are in `.shepherd`, use built-in supervisors, or leave out `detach`."
        )
    if isinstance(spec.args, Mapping) and spec.args:
        from shepherd_ls.runtime.tasks.shape import to_json

        spec = replace(spec, args={name: to_json(value) for name, value in spec.args.items()})
    return stored_spec.to_json(spec)


class _Line:
    """The way to one owner. The user never sees that process, so if suspended it is continued."""

    def __init__(self, root: Path) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            first = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, Path(__file__).parents[3], root],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        first.wait()
        self._group = first.pid

    def hand_over(self, message: bytes) -> _Line:
        self._wake()
        self.connection.send_bytes(message)
        while self.receive() != TAKEN:
            pass
        return self

    def receive(self) -> bytes:
        while not self.connection.poll(0.5):
            self._wake()
        return self.connection.recv_bytes()

    def close(self) -> None:
        self.connection.close()

    def _wake(self) -> None:
        with suppress(OSError):
            os.killpg(self._group, signal.SIGCONT)


class Owners:
    """The background owners that this process began in one workspace."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lines: list[_Line] = []
        self._environment: dict[str, str] = {}
        self._mutex = threading.Lock()

    def send(self, do: Verb, spec: RunSpec | None, listener: object, **more: Any) -> str:
        """`more` is the rest of an `Order`. Gives the id of the run, once it is under way."""
        order = Order(do, _portable(spec or RunSpec(), listener), **more)
        message = json.dumps(vars(order), default=dict).encode()
        try:
            line = self._taker(message)
            receipt = Receipt(**json.loads(line.receive()))
        except (EOFError, OSError) as error:
            raise errors.ShepherdError(
                "The run's background process ended before it answered. "
                "Run it in a terminal, without --detach, to see why."
            ) from error
        with self._mutex:
            self._lines.append(line)
        if receipt.error:
            raise getattr(errors, receipt.error, errors.ShepherdError)(receipt.message)
        return receipt.run

    def close(self) -> None:
        """Each owner finishes its run, and then leaves."""
        with self._mutex:
            while self._lines:
                self._lines.pop().close()

    def _taker(self, message: bytes) -> _Line:
        while line := self._idle():
            with suppress(EOFError, OSError):  # It may have left just now.
                return line.hand_over(message)
            line.close()
        return _Line(self._root).hand_over(message)

    def _idle(self) -> _Line | None:
        if self._environment != dict(os.environ):
            self.close()
            self._environment = dict(os.environ)
        with self._mutex:
            for line in self._lines:
                if line.connection.poll():  # It has said that it is idle, or it is gone.
                    self._lines.remove(line)
                    return line
        return None
