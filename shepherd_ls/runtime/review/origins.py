"""Which step made each hunk, and what the agent said of it.

This is `git blame` over a run's steps. A hunk's lines are followed back through the versions of
its file, and belong to the newest step whose own diff touches them. A file that only one step
changed needs no reading. What changed between two such steps, as when a follow-up moved the run
onto the user's edits, only shifts the lines.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange, Hunk
from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff
from shepherd_ls.runtime.review.hunks.lines import lines_of
from shepherd_ls.runtime.review.merge.files import FrozenFiles
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step

_WORDS = 300


class Origins:
    """As of step `n`. `known` is shared between heads: a hunk keeps its step while it lasts."""

    def __init__(self, log: Log, layer_store: LayerStore, n: int, known: dict[str, int]) -> None:
        self.n = n
        self._log, self._layer_store, self._known = log, layer_store, known
        chain = log.chain(n)
        self._why = _reasons(chain)
        self._found: dict[FileChange, dict[str, int]] = {}
        self._touching: dict[str, list[Step]] = {}
        for step in chain:
            for path in step.files if step.n in self._why else ():
                self._touching.setdefault(path, []).append(step)

    def steps(self, change: FileChange) -> dict[str, int]:
        """The step of each hunk for which one is found."""
        if change in self._found:
            return self._found[change]
        found = {h.id: n for h in change.hunks if (n := self._known.get(h.id, -1)) in self._why}
        if unknown := [hunk for hunk in change.hunks if hunk.id not in found]:
            found |= self._blame(change, unknown)
            self._known.update(found)
        self._found[change] = found
        return found

    def why(self, step: int | None) -> str:
        return "" if step is None else self._why[step]

    def _blame(self, change: FileChange, hunks: list[Hunk]) -> dict[str, int]:
        paths = {change.path, change.source}
        steps = {step.n: step for path in paths for step in self._touching.get(path, ())}
        if len(steps) < 2:
            return {hunk.id: n for hunk in hunks for n in steps}
        found: dict[str, int] = {}
        spans = {hunk.id: range(hunk.edit.new_start, hunk.edit.new_end) for hunk in hunks}
        lines: Lines = change.new_lines
        for n in sorted(steps, reverse=True):
            if not (hunks := [hunk for hunk in hunks if hunk.id not in found]):
                break
            parent = self._log.step(steps[n].parent or 0)
            (old_path, old), (path, new) = (self._version(change, s) for s in (parent, steps[n]))
            before, after = _lines(change, old), _lines(change, new)
            since, own = _Edits(diff(after, lines)), _Edits(diff(before, after))
            made = {
                "file": True,
                "rename": old_path != path,
                "mode": bool(old and new and old.executable != new.executable),
            }
            for hunk in hunks:
                span = since.earlier(spans[hunk.id])
                near = own.near(span, len(hunk.old))
                if made.get(hunk.kind) or (hunk.kind == "text" and _made(hunk, span, near, before)):
                    found[hunk.id] = n
                spans[hunk.id] = own.earlier(span)
            lines = before
        return found

    def _version(self, change: FileChange, step: Step) -> tuple[str, Content | None]:
        files = FrozenFiles(self._layer_store, self._log.snapshots(step)[1])
        for path in dict.fromkeys((change.path, change.source)):
            if isinstance(found := files.read(path), Content):
                return path, found
        return change.source, None


def _lines(change: FileChange, content: Content | None) -> Lines:
    if change.texts and content and content.is_text:
        return lines_of(change.codec(content.data).unwrap(content.data))
    return []


def _made(hunk: Hunk, span: range, edits: Sequence[Edit], before: Lines) -> bool:
    for start, end, new_start, new_end in edits:
        if new_start < new_end and span:
            if new_start < span.stop and span.start < new_end:
                return True
            continue
        # A diff may place a deletion anywhere along repeated lines.
        slack = end - start if sorted(before[start:end]) == sorted(hunk.old) else 0
        if new_start - slack <= span.stop and span.start <= new_end + slack:
            return True
    return False


class _Edits:
    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits
        self._starts, self._ends = [e.new_start for e in edits], [e.new_end for e in edits]
        self._shifts = [0, *accumulate((b - a) - (d - c) for a, b, c, d in edits)]

    def earlier(self, span: range) -> range:
        """Where these lines were before the edits."""
        start, stop = (
            n + self._shifts[bisect_right(self._ends, n)] for n in (span.start, span.stop)
        )
        return range(start, stop)

    def near(self, span: range, slack: int) -> Sequence[Edit]:
        """Those within so many lines of these."""
        first = bisect_left(self._ends, span.start - slack)
        return self._edits[first : bisect_right(self._starts, span.stop + slack)]


def _reasons(chain: Sequence[Step]) -> dict[int, str]:
    """For each step that changed the proposal: what the agent said as it made that call. For a
    silent turn, its nearest words, marked as such; with none, what ran."""
    reasons: dict[int, str] = {}
    said, words, unexplained = "", "", list[int]()
    for step in chain:
        match step.payload:
            case payloads.Model(text=text) if text.strip():
                said = words = _brief(text)
                reasons |= dict.fromkeys(unexplained, _brief(f"Said later: {said}"))
                unexplained = []
            case payloads.Model():
                words = said and _brief(f"Said earlier: {said}")
            case payloads.FollowUp():
                said, words, unexplained = "", "", []
            case payloads.Tool(call=call, tool=tool, input=given):
                reasons[step.n] = words or payloads.ToolRequest(call, tool, given).summary
                unexplained += [] if words else [step.n]
            case payloads.Note(text=text, files=[_, *_]):
                reasons[step.n] = _brief(text)
            case payloads.Amend(undoes=None):
                reasons[step.n] = "You amended this."
            case payloads.Amend(undoes=int(undone)):
                reasons.pop(undone, None)
    return reasons


def _brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _WORDS else line[: _WORDS - 1] + "…"
