"""What a run did to Git's history: the commits that it made, and where it left `HEAD`.

No proposal carries a `.git` folder, so this work would vanish unmentioned. It is found by comparing
the references in a step's snapshot with those in its base. A new commit is a loose object in one of
the run's own layers, so following parents for as long as that holds lists them. Git is not run,
and all that is read here is the agent's word: it is good for telling, and `export.py` checks it.
"""

from __future__ import annotations

import os
import posixpath
import re
import shlex
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from shepherd_ls.runtime.jail.toolchains.git import git_folders
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import LARGE, WORKSPACE, Entry, Snapshot, child
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import count

_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_BRANCHES = "refs/heads/"
_COMMIT_BYTES = 1 << 16
_MOST_NOTICES = 5


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str
    body: str


@dataclass(frozen=True)
class GitWork:
    """`HEAD`, or another branch, that is not where the user had it."""

    step: int
    """The last step that has it. A resume with a prompt starts again from the user's history."""
    repository: str
    """The Git folder, relative to the workspace."""
    is_head: bool
    branch: str | None
    """None for a detached `HEAD`."""
    before: str | None
    after: str | None
    commits: list[Commit]
    """Newest first."""
    packed: bool = False
    """There may be commits that are not listed: the run made a pack; or, if `after` is None, the
    references lie in a reftable, which is not read."""

    @property
    def may_have_commits(self) -> bool:
        return bool(self.commits or self.packed)

    @property
    def is_main(self) -> bool:
        """Whether it is the repository of the workspace itself."""
        return re.fullmatch(r"(\.\./)*\.git", self.repository) is not None


class GitFolder:
    """One Git folder as a snapshot has it."""

    def __init__(self, layer_store: LayerStore, snapshot: Snapshot, path: str) -> None:
        self._layer_store, self._snapshot, self._path = layer_store, snapshot, path

    def file(self, name: str) -> Entry | None:
        """None also for the user's objects, which show through and lie in no layer."""
        located = self._snapshot.locate(posixpath.join(self._path, name))
        entry = located and self._layer_store.entry(*located)
        return entry if entry and entry.kind == "file" else None

    def below(self, name: str) -> dict[str, Entry]:
        if not (located := self._snapshot.locate(posixpath.join(self._path, name))):
            return {}
        entries = self._layer_store.walk(*located)
        return {name + e.path[len(located[1]) :]: e for e in entries if e.kind == "file"}

    @cached_property
    def references(self) -> dict[str, str]:
        packed = re.findall(rf"^({_ID}) (\S+)$", self._text(self.file("packed-refs")), re.MULTILINE)
        found = {name: target for target, name in packed}
        found |= {name: self._text(entry) for name, entry in self.below("refs").items()}
        return {name: target for name, target in found.items() if re.fullmatch(_ID, target)}

    def head(self, name: str) -> tuple[str | None, str | None]:
        """Its branch and its commit."""
        text = self._text(self.file(name))
        if re.fullmatch(_ID, text):
            return None, text
        reference = text.removeprefix("ref: ")
        return reference.removeprefix(_BRANCHES) or None, self.references.get(reference)

    @property
    def reftables(self) -> str:
        """Their names, which change with any reference. Empty if references are plain files."""
        return self._text(self.file("reftable/tables.list"))

    def new_commits(self, tip: str, known: set[str]) -> list[Commit]:
        found: dict[str, Commit] = {}
        pending = [tip]
        while pending:
            if (name := pending.pop()) in known or name in found:
                continue
            header, _, message = self._loose(name).partition("\n\n")
            if header.startswith("commit "):
                subject, _, body = message.strip().partition("\n")
                found[name] = Commit(name, subject, body.strip())
                pending += reversed(re.findall(rf"^parent ({_ID})$", header, re.MULTILINE))
        return list(found.values())

    def _loose(self, name: str) -> str:
        if not (entry := self.file(f"objects/{name[:2]}/{name[2:]}")):
            return ""
        with self._layer_store.open(entry) as file:
            try:
                start = zlib.decompressobj().decompress(file.read(_COMMIT_BYTES), _COMMIT_BYTES)
            except zlib.error:
                return ""
        return start.decode(errors="replace")

    def _text(self, entry: Entry | None) -> str:
        data = self._layer_store.read(entry) if entry and entry.size <= LARGE else b""
        return data.decode(errors="replace").strip()


def git_work(layer_store: LayerStore, log: Log, step: int | None = None) -> list[GitWork]:
    """At one step; or at the head and before each follow-up that leads to it, latest first."""
    chain = log.chain(step)
    ends = chain[-1:]
    if step is None:
        pairs = reversed(list(pairwise(chain)))
        ends += (last for last, then in pairs if isinstance(then.payload, payloads.FollowUp))
    return [work for end in ends for work in _work_at(layer_store, log, end)]


def notices(run: str, works: Sequence[GitWork]) -> list[str]:
    """A sentence for each piece of work, with the command that brings it out."""
    latest = next((work.step for work in works if work.may_have_commits), None)
    firsts: dict[tuple[int, str], GitWork] = {}
    sentences = []
    for work in works[:_MOST_NOTICES]:
        where = "" if work.is_main else f" in {work.repository}"
        place = f"{work.branch or 'a detached HEAD'}{where}"
        moved = f"The run moved HEAD to {f'{work.after:.7} on ' if work.after else ''}{place}."
        if not work.may_have_commits:
            sentences.append(f"{moved} Accepting changes your files, not your HEAD.")
            continue
        command = f"shepherd-ls export {run} --format commits"
        if work.step != latest:
            command += f" --step {work.step}"
        if firsts.setdefault((work.step, work.repository), work) is not work:
            command += f" --from {shlex.quote(work.branch or '')}"
        if not work.after:
            made = f"The run may have made commits{where}, which accepting does not take"
        elif work.packed:
            made = f"The run moved {place} to {work.after:.7}, and accepting takes no commits"
        else:
            commits = count(len(work.commits), "commit")
            made = f"The run made {commits} on {place}, which accepting does not take"
        sentences.append(f"{made}. To export to a new branch: {command}")
    return sentences


def _work_at(layer_store: LayerStore, log: Log, step: Step) -> Iterator[GitWork]:
    if step.state.base == step.state.snapshot:
        return
    base, snapshot = log.snapshots(step)
    for path in _written_folders(layer_store, base, snapshot):
        old, new = (GitFolder(layer_store, each, path) for each in (base, snapshot))
        if new.reftables:
            if new.reftables != old.reftables and new.below("objects"):
                yield GitWork(step.n, path, True, None, None, None, [], packed=True)
            continue
        head = _head_file(layer_store, path)
        was, now = old.head(head), new.head(head)
        known = {*old.references.values(), was[1] or ""}
        packs = any(name.endswith(".idx") for name in new.below("objects/pack"))
        moves = [(True, now[0], was[1], now[1])] if now != was and any(now) else []
        moves += (
            (False, name.removeprefix(_BRANCHES), old.references.get(name), after)
            for name, after in sorted(new.references.items())
            if name.startswith(_BRANCHES) and after not in known
        )
        told: set[str | None] = set()
        for is_head, branch, before, after in moves:
            commits = new.new_commits(after, known) if after else []
            packed = packs and after is not None and after not in known
            if is_head or (after not in told and (commits or packed)):
                yield GitWork(step.n, path, is_head, branch, before, after, commits, packed)
                told.update((after, *(each.id for each in commits)))


def _written_folders(layer_store: LayerStore, base: Snapshot, snapshot: Snapshot) -> Iterator[str]:
    """The user's Git folders, submodules' too, in which the run wrote; and one that it made."""
    for tree in snapshot.trees:
        below = base.tree(tree.area)
        if not (own := [layer for layer in tree.layers if layer not in below.layers]):
            continue
        for folder in sorted({*git_folders(below), *[".git"] * (tree.area == WORKSPACE)}):
            is_git = layer_store.entry(tree, child(folder, "HEAD")) is not None
            if is_git and (
                not folder or any(e.path == folder for e in layer_store.history(own, folder))
            ):
                yield tree.outer(folder or ".")


def _head_file(layer_store: LayerStore, path: str) -> str:
    """A linked worktree shares a Git folder, and has a `HEAD` of its own inside it."""
    root = layer_store.store.root
    found = Repository.around(root)
    if found and os.path.relpath(found.common, root) == path:
        return os.path.relpath(found.git / "HEAD", found.common)
    return "HEAD"
