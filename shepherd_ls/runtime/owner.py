"""The program of a background owner. `lifecycle.detach` starts it, and says how the two talk."""

from __future__ import annotations

import gc
import json
import os
import signal
from contextlib import suppress
from multiprocessing.connection import Connection

from shepherd_ls.runtime.driver import stored_spec
from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.lifecycle.detach import IDLE, TAKEN, Order, Receipt
from shepherd_ls.runtime.lifecycle.fork import fork
from shepherd_ls.runtime.lifecycle.owner_lock import killable
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.lifecycle.replay import replay
from shepherd_ls.runtime.lifecycle.resume import resume
from shepherd_ls.runtime.workspace import Workspace

IDLE_SECONDS = 300
"""How long it waits for another order from a starter that is still there."""


def main(root: str) -> None:
    gc.set_threshold(50_000)  # A model's SDK is thousands of classes, and none is garbage.
    line = Connection(os.dup(0))
    with open(os.devnull) as nothing:  # An effect that reads its input must not get an order.
        os.dup2(nothing.fileno(), 0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Closing the workspace stops the run in good order, also at a logout or a shutdown.
    with suppress(KeyboardInterrupt, EOFError, OSError), Workspace(root) as workspace:
        while line.poll(IDLE_SECONDS):
            order = Order(**json.loads(line.recv_bytes()))
            line.send_bytes(TAKEN)
            _serve(workspace, order, line)
            line.send_bytes(IDLE)
    gc.freeze()  # Spares the exit a sweep of every module.


def _serve(workspace: Workspace, order: Order, line: Connection) -> None:
    def answer(receipt: Receipt) -> None:
        with suppress(OSError):  # The run goes on even if its starter has gone.
            line.send_bytes(json.dumps(vars(receipt)).encode())

    try:
        local = _begin(workspace, order)
    except (ShepherdError, OSError) as error:
        answer(Receipt(error=type(error).__name__, message=str(error)))
        return
    with killable(workspace.store, local.log.id):
        answer(Receipt(local.log.id))
        if driver := local.driver:
            driver.ended.wait()


def _begin(workspace: Workspace, order: Order) -> LocalRun:
    spec = stored_spec.from_json(order.spec, workspace.root)
    if order.do == "start":
        return workspace.launch(spec, buffers=order.buffers, context=order.context).local
    local = workspace.get(order.run).local
    with local.log.held():
        match order.do:
            case "fork":
                return fork(local, order.step, spec, None, None, rewords=order.rewords)
            case "replay":
                return replay(local, order.buffers, None, refresh=order.refresh)
            case "resume":
                resume(local, spec, order.buffers, None)
                return local
