"""The tree of a run's steps, with its forks and what its reverts left behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shepherd_ls.cli.output import wording
from shepherd_ls.cli.terminal import Cell, Part, Screen
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import duration, headline

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

TEXT, ASIDE = 90, 40
Key = tuple[str, int]
"""The run that made a step, and its number. Forks share the steps that they inherit."""


def print_graph(screen: Screen, run: Run, *, everything: bool = False) -> None:
    if not run.trace:
        screen.line(f"Run {run.id} has no steps yet.")
        return
    rows = list(_Tree(run).rows(everything))
    screen.table(None, rows, right=[1, 4], shrink=[3])


def _family(run: Run) -> list[Run]:
    """The runs that share a first ancestor with this one, oldest first."""
    family = run.log.family()
    return [each for each in reversed(run.workspace.runs()) if each.log.family() == family]


def _files(paths: list[str]) -> str:
    """No wider than a model step's tokens, which share the column."""
    if len(joined := ", ".join(paths)) <= ASIDE:
        return joined
    more = f" +{len(paths) - 1}" * (len(paths) > 1)
    room = ASIDE - len(more)
    return (paths[0] if len(paths[0]) <= room else "…" + paths[0][1 - room :]) + more


class _Tree:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.steps: dict[Key, Step] = {}
        self.children: dict[Key, list[Key]] = defaultdict(list)
        self.heads: dict[Key, list[Run]] = defaultdict(list)
        self.active: set[Key] = set()
        for member in _family(run):
            trace = member.trace
            keys = [(step.run, step.n) for step in trace]
            for key, step in zip(keys, trace, strict=True):
                if key not in self.steps and step.parent is not None:
                    self.children[keys[step.parent]].append(key)
                self.steps[key] = step
                if step.active:
                    self.active.add(key)
            if keys:
                self.heads[keys[-1]].append(member)
        self.trunk = [(step.run, step.n) for step in run.log.chain()]

    def rows(self, everything: bool) -> Iterator[list[Cell]]:
        """Oldest first. The run that was asked for is the trunk, and the rest branch off it."""
        trunk = set(self.trunk)
        pending = [(self.trunk[0], 0, False)]
        while pending:
            key, depth, opens = pending.pop()
            step, children = self.steps[key], self.children[key]
            if opens:
                yield [("│ " * (depth - 1) + "├─╮", "dim"), "", "", "", "", ""]
            if everything or len(children) != 1 or not self._is_noise(key):
                yield self._row(key, depth)
            for member in self.heads[key]:
                yield self._head(member, depth, goes_on=bool(children))
            if children:
                main = max(children, key=lambda it: (it in trunk, it[0] == step.run, it[1]))
                pending.append((main, depth, False))
                pending += [(it, depth + 1, True) for it in reversed(children) if it != main]

    def _is_noise(self, key: Key) -> bool:
        """A request that the next step repeats, or a scripted turn with no words."""
        it, after = self.steps[key].payload, self.steps[self.children[key][0]]
        if isinstance(it, payloads.Model):
            return not it.text and not it.usage
        return isinstance(it, payloads.ToolRequest) and after.kind == "tool"

    def _row(self, key: Key, depth: int) -> list[Cell]:
        step, active = self.steps[key], key in self.active
        it = headline(step.payload)
        label, style = it.label, wording.TONES[it.tone]
        seconds = getattr(step.payload, "seconds", 0)
        words: list[Part] = [(f"{it.outcome}  ", style)] if it.outcome else []
        text = " ".join(it.text.split())
        words.append(
            (text if len(text) <= TEXT else text[: TEXT - 1] + "…", "" if active else "dim")
        )
        return [
            [("│ " * depth, "dim"), ("●", style) if active else ("○", "dim")],
            (str(step.n), "" if active else "dim"),
            (label, style if active else "dim"),
            words,
            (duration(seconds), "dim") if seconds >= 0.001 else "",
            (_files(step.files), "green" if active else "dim")
            if step.files and step.kind not in ("accept", "discard")  # Their words name them.
            else (it.tokens, "dim"),
        ]

    def _head(self, member: Run, depth: int, *, goes_on: bool) -> list[Cell]:
        status = member.status
        name: list[Part] = [
            (member.id, "bold" if member is self.run else ""),
            (f" {status}", wording.STYLES[status]),
        ]
        if member.parent:
            name.append((f", from {member.parent}", "dim"))
        return [("│ " * depth + ("├" if goes_on else "╰"), "dim"), "", ("run", "dim"), name, "", ""]
