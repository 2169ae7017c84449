"""Watching a run from a terminal: its steps as they happen, its questions, and Ctrl-C."""

from __future__ import annotations

import json
import re
from contextlib import nullcontext
from typing import TYPE_CHECKING

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import wording
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.network.access import Refusal
from shepherd_ls.runtime.lifecycle.owner_lock import killable
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.details import ASK_USER
from shepherd_ls.runtime.trace.events import Event, Text, Thinking
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import duration, headline, some

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.trace.details import Waiting

GUTTER = " " * 5
TAIL = 6
"""How many of a command's last lines are shown. `show --step` has the rest."""
QUIET = {"view", "search", "replace", "create", "move"}
"""Tools whose output says nothing new to the user, unless they fail."""
QUIET |= {"read", "grep", "glob", "edit", "write", "apply_patch"}  # Those of external agents.


class Prose:
    """Text that arrives in pieces. On a terminal, its lines break between words."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._held = ""
        self._column = 0
        screen.gap()

    def write(self, text: str, *, last: bool = False) -> None:
        if not self.screen.is_terminal:
            self.screen.stream(text)
            return
        width, out = self.screen.width, ""
        pieces, self._held = re.findall(r"\n|[^\S\n]*\S+|[^\S\n]+", self._held + text), ""
        if not last and pieces and pieces[-1] != "\n" and len(pieces[-1]) < width:
            self._held = pieces.pop()  # The word may go on in the next piece.
        for piece in pieces:
            breaks = piece != "\n" and self._column and self._column + len(piece) >= width
            word = "\n" + piece.lstrip() if breaks else piece
            self._column = len(word) - 1 if word[0] == "\n" else self._column + len(word)
            out += word
        self.screen.stream(out)

    def close(self) -> None:
        self.write("", last=True)
        self.screen.gap()


class Narrator:
    """A listener that tells a run's steps as they happen."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._prose: Prose | None = None
        self._streamed = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Text):
            self._prose = self._prose or Prose(self.screen)
            self._prose.write(event.text)
            self._streamed = True
        elif isinstance(event, Thinking):
            return
        elif not (isinstance(event, Step) and event.kind == "start"):  # Text may precede it.
            if self._prose:
                self._prose.close()
                self._prose = None
            if isinstance(event, Step):
                self.step(event)

    def step(self, step: Step, *, printed: bool = False) -> None:
        """With `printed`, a call's output has already gone by."""
        it, screen = step.payload, self.screen
        if isinstance(it, payloads.Model):
            if it.text and not self._streamed:
                prose = Prose(screen)
                prose.write(it.text)
                prose.close()
            self._streamed = False
        elif isinstance(it, payloads.Tool):
            self._headline(step)
            self._tool(it, step.run, printed=printed)
        elif not isinstance(it, payloads.ToolRequest | payloads.Answer):
            self._headline(step)
            for warning in getattr(it, "warnings", ()):
                screen.line(GUTTER, (warning, "yellow"))

    def _headline(self, step: Step) -> None:
        words = headline(step.payload)
        label, text, style = words.label, words.text, wording.TONES[words.tone]
        notes = [words.outcome] if words.outcome else []
        if isinstance(step.payload, payloads.Tool) and step.payload.seconds >= 1:
            notes.append(duration(step.payload.seconds))
        aside = f"  {', '.join(notes)}" if notes else ""
        text = self.screen.fit(text, len(GUTTER + label + aside) + 1)
        self.screen.line((f"{step.n:>4} ", "dim"), (label, style), " ", text, (aside, "dim"))

    def _tool(self, tool: payloads.Tool, run: str, *, printed: bool) -> None:
        screen = self.screen
        if (tool.exit_code or tool.tool.lower() not in QUIET) and not printed:
            # A carriage return starts its line again, as in a progress bar.
            lines = [
                it.rstrip().rpartition("\r")[2].expandtabs(8) for it in tool.output.split("\n")
            ]
            cures = {f"[{each['cure']}]" for each in tool.network if not each["allowed"]}
            lines = [line for line in lines if line and line not in cures]  # Those follow below.
            if len(lines) > TAIL + 1:
                lines = [f"… {len(lines) - TAIL:,} lines above", *lines[-TAIL:]]
            for line in lines:
                screen.line((f"{GUTTER}│ {screen.cut(line, len(GUTTER) + 2)}", "dim"))
        if hosts := wording.hosts(tool, allowed=False):
            screen.line(GUTTER, ("refused ", "yellow"), some(hosts))
            refusals = (Refusal.of(each) for each in tool.network if not each["allowed"])
            for command in list(dict.fromkeys(each.command(run) for each in refusals))[:3]:
                screen.line(GUTTER, (f"allow it with `{command}`", "dim"))
        elif tool.refused:
            screen.line(GUTTER, ("the jail refused something here", "yellow"))
        if tool.files:
            screen.line(GUTTER, ("changed ", "green"), some(tool.files, 5))


def follow(cli: Invocation, run: Run, *, piped: Screen | None = None) -> bool:
    """Wait for the run to end, and say whether Ctrl-C ended it. Its work is kept either way.

    With `piped`, that screen carries the run's own output, and the run ends when its reader does.
    """
    with killable(run.log.store, run.id) if run.local.live_driver else nullcontext():
        return _attend(cli, run, piped)


def _attend(cli: Invocation, run: Run, piped: Screen | None) -> bool:
    asked = None
    try:
        while not _ends_soon(run):
            if piped and piped.closed:
                run.stop()
            elif run.status == "waiting" and asked != run.head:
                asked = run.head
                ask_approval(cli, run)
            elif not piped:
                cli.screen.status(activity(run))
    except KeyboardInterrupt:
        cli.stderr.line()
        cli.stderr.line(("Stopping. The work so far is kept.", "yellow"))
        run.stop()
        return True
    finally:
        cli.screen.clear_status()
    return False


def activity(run: Run) -> str:
    """What the run is doing; if it leads several attempts, what each of them is."""
    attempts = enumerate(run.attempts, 1)
    return " · ".join(f"#{n} {it.activity[:30] or it.status}" for n, it in attempts) or run.activity


def _ends_soon(run: Run) -> bool:
    try:
        run.wait(0.1)
    except TimeoutError:
        return False
    return True


def how_to_reply(run: str, waiting: Waiting) -> str:
    if waiting["effect"] == ASK_USER:
        return f"Reply with `shepherd-ls answer {run} TEXT`, or `deny` to let the agent decide."
    return f"Answer with `shepherd-ls approve {run}` or `shepherd-ls deny {run}`."


def print_request(screen: Screen, waiting: Waiting) -> None:
    if waiting["effect"] == ASK_USER:
        screen.line(("The agent asks:", "bold yellow"))
        screen.lines(waiting["input"]["question"], "  ")
        for number, option in enumerate(waiting["input"].get("options", ()), 1):
            screen.line((f"  {number}. ", "cyan"), option)
        return
    screen.line((f"{waiting['effect']} cannot be undone, and waits for approval:", "bold yellow"))
    for name, value in waiting["input"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        first, _, rest = text.partition("\n")
        screen.line(("  " + name + ": ", "dim"), first)
        if rest:
            screen.lines(rest, ("    │ ", "dim"))


def ask_approval(cli: Invocation, run: Run) -> None:
    head, waiting = run.head, run.summary().waiting
    if not waiting:
        return

    def still_open() -> bool:
        return run.status == "waiting" and run.head == head

    print_request(cli.screen, waiting)
    if not cli.interactive:
        cli.screen.line(how_to_reply(run.id, waiting))
        return
    import termios

    termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    is_question = waiting["effect"] == ASK_USER
    words = "Answer [Enter lets it decide]:" if is_question else "Approve? [y/N, or say why not]"
    answer = cli.screen.ask(words, still_open) or ""
    try:
        if still_open() and is_question and answer:
            options = enumerate(waiting["input"].get("options", ()), 1)
            run.answer(next((it for number, it in options if str(number) == answer), answer))
        elif still_open() and answer.lower() in ("y", "yes"):
            run.approve()
        elif still_open():
            run.deny("" if answer.lower() in ("n", "no") else answer)
    except UsageError as error:  # Someone else answered first.
        cli.screen.line((str(error), "dim"))
