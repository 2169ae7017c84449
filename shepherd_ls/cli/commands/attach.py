"""The `attach` command: watching a run that another process owns."""

from __future__ import annotations

import codecs
import time
from contextlib import closing

import typer

from shepherd_ls.cli.commands.agent_options import exit_status
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output.live import GUTTER, Narrator, activity, ask_approval
from shepherd_ls.cli.parameters import RunName
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.events import Event, Output
from shepherd_ls.runtime.trace.follow import INTERVAL, Follower
from shepherd_ls.runtime.trace.step import Step

_LONGEST_LINE = 4000


def attach(ctx: typer.Context, name: RunName = "latest") -> int:
    """Follow a run from its start, live. Ctrl-C leaves, and the run goes on."""
    cli = Invocation.of(ctx)
    run, viewer, asked = cli.workspace.get(name), _Viewer(cli.screen), None
    try:
        with closing(Follower(run.log)) as follower, run.log.wait_for_owner() as wait:
            while not cli.screen.closed:
                for event in follower.poll():
                    viewer.show(event)
                if follower.ended:
                    break
                if run.status == "waiting" and asked != run.head:
                    asked = run.head
                    ask_approval(cli, run)
                cli.screen.status(activity(run))
                wait.notice()
                time.sleep(INTERVAL)
    except KeyboardInterrupt:
        cli.screen.clear_status()
        cli.stderr.line()
        cli.stderr.line((f"Left run {run.id}. `shepherd-ls stop {run.id}` would end it.", "dim"))
        raise
    cli.screen.clear_status()
    return exit_status(cli, run)


class _Viewer:
    """A narrator that also prints a command's lines as they come."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._narrator = Narrator(screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._request: payloads.ToolRequest | None = None
        self._rest: str | None = None
        """The line that is not complete yet; None until the call has printed something."""

    def show(self, event: Event) -> None:
        if isinstance(event, Output):
            self._print(self._decoder.decode(event.data))
        elif isinstance(event, Step) and event.kind == "tool" and self._rest is not None:
            self._print("\n" if self._rest else "")
            self._rest = None
            self._narrator.step(event, printed=True)
        else:
            if isinstance(event, Step) and isinstance(event.payload, payloads.ToolRequest):
                self._request = event.payload
            self._narrator(event)

    def _print(self, text: str) -> None:
        if self._rest is None and self._request:
            self._screen.line(GUTTER, (self._request.summary, "dim"))
        *lines, rest = ((self._rest or "") + text).split("\n")
        self._rest = rest[-_LONGEST_LINE:]
        for line in lines:
            # A carriage return starts its line again, as in a progress bar.
            self._screen.line((f"{GUTTER}│ ", "dim"), line.rstrip().rpartition("\r")[2])
