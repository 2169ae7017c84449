"""Bringing the commits that a run made out of the jail, onto a new branch.

The agent's `.git` may hold any configuration, hook or pack, so only a jailed Git reads it. That one
prints the new objects, `objects.py` checks them, and libgit2 stores them as they are, which keeps
each commit's id, message and author. `HEAD`, the index and the user's files are not touched.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.git import objects
from shepherd_ls.runtime.git.work import GitFolder, GitWork, git_work
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.layers.snapshot import Entry
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.patch.branch import new_branch
from shepherd_ls.runtime.trace.log import Log

if TYPE_CHECKING:
    from io import BufferedReader

    import pygit2

InJail = Callable[[Sequence[str], int, bytes], Outcome]
"""Runs a command at a step of the run, with some input."""

_MOST_BYTES = 60 << 20
_SHA1_DIGITS = 40
_SEND = f"""
export GIT_DIR="$1" GIT_NO_REPLACE_OBJECTS=1
ids=$(git rev-list --objects --no-object-names --ignore-missing --missing=allow-promisor --stdin) &&
    if [ -n "$ids" ]; then echo "$ids" | git cat-file --batch | head -c {_MOST_BYTES} >&3; fi
"""
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n"
)


class _Shipment(NamedTuple):
    """What goes into one repository."""

    git: pygit2.Repository
    reference: str
    tip: str
    objects: list[objects.Object]
    large_files: dict[str, Entry]
    """What Git LFS stored in the jail for these commits, by path in the Git folder."""


def export_commits(
    layer_store: LayerStore,
    log: Log,
    in_jail: InJail,
    name: str,
    step: int | None = None,
    source: str | None = None,
) -> None:
    """A submodule in which the run made commits gets a branch of the same name."""
    from shepherd_ls.runtime.libgit2 import pygit2

    works = [
        work
        for work in git_work(layer_store, log, step)
        if work.may_have_commits and (source in (None, work.branch) or not work.after)
    ]
    chosen: dict[str, GitWork] = {}
    for work in works:
        if work.step == works[0].step:
            chosen.setdefault(work.repository, work)
    for work in chosen.values():
        if not work.after or len(work.after) > _SHA1_DIGITS:
            raise _out_of_reach(log.id, work, source or work.branch or "HEAD", name)
    try:
        packed = (_pack(layer_store, log, in_jail, work, name) for work in chosen.values())
        if not (shipments := [each for each in packed if each.objects]):
            on = "" if source is None else f" on {source}"
            raise UsageError(
                f"Run {log.id} made no commits{on}. `--format git` makes one for each step."
            )
        for shipment in shipments:
            _store(layer_store, shipment)
        for shipment in shipments:
            shipment.git.references.create(shipment.reference, shipment.tip)
    except objects.Unsound as flaw:
        raise UsageError(
            f"The run's commits are refused: {flaw}. No branch was made. Export a patch instead."
        ) from flaw
    except (pygit2.GitError, OSError, ValueError) as error:
        raise UsageError(f"Git cannot take the branch: {error}. Export a patch instead.") from error


def _out_of_reach(run: str, work: GitWork, source: str, name: str) -> UsageError:
    """libgit2 opens neither kind of repository. The user's own Git can check a bundle into it."""
    kind = "names its objects by SHA-256" if work.after else "keeps its references in a reftable"
    git = "git" if work.is_main else shlex.join(["git", "--git-dir", work.repository])
    known = work.before or f"$({git} rev-parse -q --verify HEAD)"
    bundle = f"{run}.bundle"
    commands = (
        f"shepherd-ls try {run} --step {work.step} -- "
        f"{git} bundle create -q - {shlex.quote(source)} --not {known} >{bundle}",
        f"{git} -c fetch.fsckObjects fetch -q {bundle} {shlex.quote(f'{source}:{name}')}",
        f"rm {bundle}",
    )
    return UsageError(
        f"The repository {kind}, so only your own Git can take the commits. "
        f"Run this in the workspace: {' && '.join(commands)}"
    )


def _pack(
    layer_store: LayerStore, log: Log, in_jail: InJail, work: GitWork, name: str
) -> _Shipment:
    from shepherd_ls.runtime.libgit2 import pygit2

    assert work.after, "work that can be exported has a tip"
    path = os.path.normpath(layer_store.store.root / work.repository)
    if not os.path.isdir(path):
        raise UsageError(f"There is no repository at {path}. Run `git init`, then export again.")
    git = pygit2.Repository(path, pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    reference = new_branch(git, name)
    snapshots = log.snapshots(log.step(work.step))
    old, new = (GitFolder(layer_store, each, work.repository) for each in snapshots)
    known = filter(None, {*old.references.values(), work.before})
    revisions = "".join([f"{work.after}\n", *(f"^{each}\n" for each in known)])
    outcome = in_jail(["sh", "-c", _SEND, "sh", work.repository], work.step, revisions.encode())
    if len(outcome.channel) >= _MOST_BYTES:
        raise objects.Unsound(f"they hold more than {_MOST_BYTES >> 20} MiB")
    if outcome.exit_code:
        said = outcome.output.decode(errors="replace").strip().partition("\n")[0]
        raise objects.Unsound(f"Git in the jail cannot read them ({said:.200})")
    is_partial = any(entry.name.endswith(".promisor") for entry in git.config)

    def has(oid: str, kind: str) -> bool:
        found = git.get(oid)
        return found.type_str == kind if found is not None else is_partial and kind == "blob"

    needed = objects.needed(work.after, objects.read_batch(outcome.channel), has)
    pointers = (_LFS_POINTER.match(each.data) for each in needed if each.kind == "blob")
    hashes = (pointer[1].decode() for pointer in pointers if pointer)
    paths = (f"lfs/objects/{each[:2]}/{each[2:4]}/{each}" for each in hashes)
    large_files = {path: entry for path in paths if (entry := new.file(path))}
    for path, entry in large_files.items():
        with layer_store.open(entry) as file:
            digest = hashlib.file_digest(cast("BufferedReader", file), "sha256").hexdigest()
        if not path.endswith(digest):
            raise objects.Unsound(f"the Git LFS object {path[-64:]:.7} is damaged")
    return _Shipment(git, reference, work.after, needed, large_files)


def _store(layer_store: LayerStore, shipment: _Shipment) -> None:
    from shepherd_ls.runtime.libgit2 import pygit2

    for path, entry in shipment.large_files.items():
        if not (target := Path(shipment.git.path, path)).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                with layer_store.open(entry) as source, open(f"{scratch}/new", "wb") as copy:
                    shutil.copyfileobj(source, copy)
                os.rename(copy.name, target)
    for each in reversed(shipment.objects):
        shipment.git.odb.write(pygit2.enums.ObjectType[each.kind.upper()], each.data)
