"""Whether accept and undo leave every line where its author put it, in repetitive code.

    python -m bench.placement [--cases 100000]

Each seed is a story about one file: the user edits it, runs start on it, and their hunks are
accepted and undone in between. Each accept or undo is a case, judged by the lines' identities.

A text does not show who wrote a line. If a line of a function is deleted and an equal one is
written there, or a function is deleted and another is written with the very same body, then a
shorter story gives the same text and no merge can tell the two apart. Such cases are counted by
themselves, as `retyped`.
"""

from __future__ import annotations

import argparse
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Literal, NamedTuple

from bench.figures import heading, row
from bench.repetitive import LANGUAGES, Change, File, Line, Version
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.hunks.placement import Side
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files

_BATCH = 1000


class Case(NamedTuple):
    language: str
    action: Literal["accept", "undo"]
    verdict: Literal["right", "conflict", "wrong"]
    retyped: bool
    seed: int


@dataclass
class _Run:
    base: Version
    changes: list[Change]
    proposal: FileChange
    accepts: list[tuple[list[Change], set[str]]] = field(default_factory=list)

    def accepted(self) -> tuple[list[Change], set[str]]:
        changes = [change for each, _ in self.accepts for change in each]
        return changes, {hunk for _, hunks in self.accepts for hunk in hunks}


class _Story:
    def __init__(self, seed: int) -> None:
        self._seed, self._rng = seed, Random(seed)
        self._language = self._rng.choice(list(LANGUAGES))
        self._file = File(self._rng, LANGUAGES[self._language])
        self._today: Version = frozenset(self._file.lines)
        self._goes_on = True

    def cases(self) -> Iterator[Case]:
        rng, runs = self._rng, [self._start([])]
        while self._goes_on and runs and rng.random() < 0.92:
            run = rng.choice(runs)
            if len(runs) < 3 and rng.random() < 0.3:
                # Two runs often make the same change.
                shared = run.changes[:1] if run.base == self._today and rng.random() < 0.7 else []
                runs.append(self._start(shared))
                continue
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                self._today = self._file.change(self._today).on(self._today)
            done, hunks = run.accepted()
            is_whole = len(hunks) == len(run.proposal.hunks) or len(done) == len(run.changes)
            if run.accepts and (is_whole or rng.random() < 0.3):
                case = self._switch(run, *run.accepts[-1], "old")
            else:
                case = self._switch(run, *self._choose(run), "new")
            if case.verdict == "conflict":
                runs.remove(run)
            yield case

    def _start(self, changes: list[Change]) -> _Run:
        base, changes = self._today, list(changes)
        for _ in range(self._rng.randint(1, 3)):
            change = self._file.change(base)
            if all(_are_apart(change, other) for other in changes):
                changes.append(change)
        sides = (Content(self._file.text(each)) for each in (base, _joined(changes).on(base)))
        return _Run(base, changes, FileChange("f", None, *sides))

    def _choose(self, run: _Run) -> tuple[list[Change], set[str]]:
        """One change, if it is a hunk of its own; or else all that is left."""
        done, accepted = run.accepted()
        left = [change for change in run.changes if change not in done]
        hunks = {hunk.id for hunk in run.proposal.hunks} - accepted
        if len(hunks) > 1 and len(left) > 1 and self._rng.random() < 0.5:
            change = self._rng.choice(left)
            pristine = FileStatus(run.proposal, Files({"f": run.proposal.old}))
            for hunk in sorted(hunks):
                edit = pristine.switch([hunk], "new")
                if edit and edit.after == Content(self._file.text(change.on(run.base))):
                    return [change], {hunk}
        return left, hunks

    def _switch(self, run: _Run, changes: list[Change], hunks: set[str], side: Side) -> Case:
        done, accepted = run.accepted()
        today, anchor, change = self._today, _joined(done).on(run.base), _joined(changes)
        if side == "old":
            change = Change(change.added, change.removed)
        proposed = _joined(run.changes).on(run.base)
        retyped = _retypes(self._file, anchor, today) or _retypes(self._file, run.base, proposed)
        text = self._file.text(today)
        status = FileStatus(run.proposal, Files({"f": Content(text)}), accepted)
        verdict: Literal["right", "conflict", "wrong"] = "conflict"
        if all(status.spots[hunk].side for hunk in hunks):
            edit = status.switch(hunks, side)
            result = edit.after.data if edit and edit.after else text
            self._today = change.on(today)
            is_right = _is_right(self._file, anchor, today, change, result)
            verdict = "right" if is_right else "wrong"
            # The story ends where the text is right but the identities are no longer known.
            self._goes_on = is_right and result == self._file.text(self._today)
            if side == "old":
                run.accepts.pop()
            elif edit and set(edit.hunks) == hunks:
                run.accepts.append((changes, hunks))
            else:
                self._goes_on = False
        action: Literal["accept", "undo"] = "accept" if side == "new" else "undo"
        return Case(self._language, action, verdict, retyped, self._seed)


def _joined(changes: list[Change]) -> Change:
    removed, added = (frozenset(x for each in changes for x in each[side]) for side in (0, 1))
    return Change(removed, added)


def _are_apart(one: Change, other: Change) -> bool:
    """Whether each makes sense without the other."""
    return not any(
        line in b.removed
        or line.block in b.removed
        or any(
            x.role == "heading" and x.function == line.function for x in b.removed if not b.added
        )
        for a, b in ((one, other), (other, one))
        for line in a.removed | a.added
    )


def _retypes(file: File, before: Version, after: Version) -> bool:
    removed = {(line.function, line.text) for line in before - after}
    if any((line.function, line.text) in removed for line in after - before):
        return True
    bodies: list[dict[str, list[str]]] = [{}, {}]
    for found, version in zip(bodies, (before, after), strict=True):
        for line in file.listed(version):
            if line.role != "heading":
                found.setdefault(line.function, []).append(line.text)
    old, new = bodies
    return any(old[a] == new[b] for a in old.keys() - new for b in new.keys() - old)


def _is_right(file: File, anchor: Version, today: Version, change: Change, result: bytes) -> bool:
    """Whether each function holds the user's lines and the change's, in order, and no others.

    Lines that both wrote at one place may come in either order, and what both did may count once.
    """
    expected = change.on(today)
    got, name = [], ""
    for text in result.decode().splitlines():
        name = found[0] if (found := re.search(r"fn\d+", text)) else name
        got.append((name, text))

    def named(lines: Iterable[Line]) -> list[tuple[str, str]]:
        return [(line.function, line.text) for line in lines]

    def holds(version: Version) -> bool:
        rest = iter(got)
        return all(line in rest for line in named(file.listed(version)))

    blocks = {line.function for line in expected if line.role == "block"}
    twice = Counter(named(change.removed & today)) & Counter(named(anchor - today))
    return (
        holds(today - change.removed)
        and holds(change.on(anchor & today))
        and Counter(got) <= Counter(named(expected)) + twice
        and all(line.function in blocks for line in expected if line.block)
    )


def cases(batch: int, size: int = _BATCH) -> list[Case]:
    """The cases of whole stories, until `size` of them are not retyped."""
    found: list[Case] = []
    for seed in count(batch * 1_000_000):
        story = list(_Story(seed).cases())
        found += story
        if (size := size - sum(not case.retyped for case in story)) <= 0:
            break
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100_000)
    batches = range(-(-parser.parse_args().cases // _BATCH))
    with ProcessPoolExecutor() as pool:
        every = [case for batch in pool.map(cases, batches) for case in batch]
    judged = [case for case in every if not case.retyped]
    groups = {name: [case for case in judged if case.language == name] for name in LANGUAGES}
    groups |= {
        name: [case for case in judged if case.action == name] for name in ("accept", "undo")
    }
    groups |= {"all": judged, "retyped": [case for case in every if case.retyped]}
    heading("Placement in repetitive code", "Cases", "Count", "Right", "Conflict", "Wrong")
    for name, group in groups.items():
        verdicts = Counter(case.verdict for case in group)
        row(name, len(group), verdicts["right"], verdicts["conflict"], verdicts["wrong"])
    if wrong := [case.seed for case in judged if case.verdict == "wrong"]:
        raise SystemExit(f"These seeds gave a wrong text: {wrong[:20]}")


if __name__ == "__main__":
    main()
