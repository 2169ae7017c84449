"""New snapshots from old ones: with unsaved text, with some hunks, or moved onto today's files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from shepherd_ls.runtime.layers.draft import merge
from shepherd_ls.runtime.layers.ignore import in_history, is_git
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE, Entry, Snapshot, Tree, parents
from shepherd_ls.runtime.layers.source_times import after_rebase
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.apply import plan as plans
from shepherd_ls.runtime.review.apply.messages import listed
from shepherd_ls.runtime.review.follow_up_report import report
from shepherd_ls.runtime.review.hunks.content import Buffers, Content, FileEdit
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.hunks.text import bare, from_buffer
from shepherd_ls.runtime.review.merge.decisions import Decisions
from shepherd_ls.runtime.review.merge.files import FrozenFiles, Obstacle
from shepherd_ls.runtime.review.merge.moves import Moves
from shepherd_ls.runtime.review.merge.stack import stack
from shepherd_ls.runtime.review.merge.status import ReviewStatus
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.wording import count


class Rebased(NamedTuple):
    snapshot: Snapshot
    report: str
    """For the agent: what the user made of its work, and what they did themselves."""
    discarded: list[str]
    """`id:fingerprint` of each hunk that stays discarded if the agent makes it again."""


def with_buffers(layer_store: LayerStore, snapshot: Snapshot, buffers: Buffers | None) -> Snapshot:
    """The snapshot as the user sees it in their editor."""
    files = FrozenFiles(layer_store, snapshot)
    writes: dict[str, Content | None] = {}
    for path, text in (buffers or {}).items():
        located, found = snapshot.locate(path), files.read(path)
        if not located or isinstance(found, Obstacle) or (found and found.link):
            continue
        tree, inner = located
        if not inner or tree.git or any(map(is_git, inner.split("/"))):
            continue
        data = from_buffer(found.data if found else None, text)
        if found:
            if data != found.data:
                writes[path] = replace(found, data=data)
            continue
        # An ignored file that was not frozen, such as `.env`, is kept from the jail on purpose.
        scope = Scope(layer_store, snapshot, tree)
        if bare(data) and not (scope.is_cache(inner) or scope.is_ignored(inner)):
            writes[path] = Content(data)
    return stack(layer_store, snapshot, writes)


def partial(
    proposal: Proposal, hunks: Collection[str], onto: Snapshot | None, *, is_today: bool = True
) -> Snapshot:
    """Only these hunks, on the run's base or merged onto other files.

    What the user has accepted is expected there only if those are their files of today.
    """
    layer_store, (_, changeset, decisions) = proposal.layer_store, proposal.head()
    chosen = {plans.find_hunk(changeset, hunk) for hunk in hunks}
    ground = changeset.base
    for tree in onto.trees if onto else ():
        ground = ground.with_tree(tree)
    status = _status(
        layer_store, changeset, decisions if onto and is_today else Decisions(()), ground
    )
    wanted = {
        hunk.id
        for change in changeset.files
        for hunk in change.hunks
        if hunk.id in chosen and status.state(change, hunk) != "accepted"
    }
    edits = plans.apply(status, wanted, None, consented=chosen).edits
    return _carry(layer_store, changeset, ground, edits)


def follow_up(proposal: Proposal, today: Snapshot, prompt: str) -> Rebased:
    """Where a resumed run goes on: today's files, with its pending hunks that still merge.

    The run gets a warning about those that do not.
    """
    layer_store, (_, changeset, decisions) = proposal.layer_store, proposal.head()
    status = _status(layer_store, changeset, decisions, today)
    hunks = [(change, hunk) for change in changeset.files for hunk in change.hunks]
    states = {hunk.id: status.state(change, hunk) for change, hunk in hunks}
    plan = plans.apply(status, {key for key in states if states[key] == "pending"}, "clean")
    for key in plan.skipped:
        states[key] = "conflict"
    unwanted = {
        mark: key
        for mark, key in decisions.unwanted.items()
        if not _asks_for(prompt, key, mark.partition(":")[2])
    }
    unwanted |= {hunk.fingerprint: hunk.id for _, hunk in hunks if states[hunk.id] == "discarded"}
    for change, hunk in hunks:
        wanted = states[hunk.id] != "discarded" or hunk.id in decisions.comments
        if wanted or _asks_for(prompt, hunk.id, change.path, change.source):
            unwanted.pop(hunk.fingerprint, None)
    rebased = Rebased(
        _carry(layer_store, changeset, today, plan.edits),
        report(layer_store, status, states, today),
        sorted(f"{key}:{mark}" for mark, key in unwanted.items()),
    )
    if dropped := [change.path for change, hunk in hunks if states[hunk.id] == "conflict"]:
        _warn_of_dropped(proposal.log, dropped)
    return rebased


def _warn_of_dropped(log: Log, paths: Sequence[str]) -> None:
    """`paths` has the file of each hunk."""
    before = log.record().head
    with log.editing() as details:
        details.warnings.append(
            f"The follow-up dropped {count(len(paths), 'hunk')} in conflict with your files, in "
            f"{listed(sorted(set(paths)))}, and told the agent. "
            f"`shepherd-ls fork {log.id} {before}` gives the proposal as it was."
        )


def _asks_for(prompt: str, hunk: str, *paths: str) -> bool:
    names = "|".join(re.escape(posixpath.basename(path)) for path in paths)
    return hunk[:6] in prompt or bool(re.search(rf"(?<![\w.-])({names})(?![\w-]|\.\w)", prompt))


def _status(
    layer_store: LayerStore, changeset: Changeset, decisions: Decisions, ground: Snapshot
) -> ReviewStatus:
    files = FrozenFiles(layer_store, ground)
    moved = Moves(layer_store, lambda: ground).finder(changeset, files)
    return ReviewStatus(changeset, decisions, files, moved)


def _carry(
    layer_store: LayerStore, changeset: Changeset, ground: Snapshot, edits: Collection[FileEdit]
) -> Snapshot:
    """`ground` with the edits, and with all that the run made but does not propose."""
    areas, bare_ground = {tree.area for tree in ground.trees}, ground
    for tree in changeset.snapshot.trees:
        if tree.area == PRIVATE:
            ground = ground.with_tree(tree)
        elif tree.area in areas and not tree.git:
            below = ground.tree(tree.area)
            layer = _left_out(layer_store, changeset.base, tree, below)
            ground = ground.with_tree(below.plus(layer))
    writes: dict[str, Content | None] = {edit.removes: None for edit in edits if edit.removes}
    writes |= {edit.path: edit.after for edit in edits if edit.after}
    files, made = FrozenFiles(layer_store, ground), FrozenFiles(layer_store, changeset.snapshot)
    filled = {folder for path in writes if writes[path] for folder in parents(path)}
    for folder in plans.emptied(edits):
        found = files.read(folder) if folder not in filled and not made.read(folder) else None
        if isinstance(found, Obstacle) and found.files and found.files <= writes.keys():
            writes.setdefault(folder, None)
    view = stack(layer_store, ground, writes)
    return after_rebase(layer_store, view, changeset.base, changeset.snapshot, bare_ground)


def _left_out(layer_store: LayerStore, origin: Snapshot, tree: Tree, below: Tree) -> str | None:
    """One layer of the run's writes to ignored paths, less those that the user has made too."""
    base, scope = origin.tree(tree.area), Scope(layer_store, origin, tree)
    blocked: dict[str, bool] = {}

    def is_blocked(folders: Iterable[str]) -> bool:
        for folder in folders:
            if folder not in blocked:
                found = layer_store.entry(below, folder)
                blocked[folder] = bool(found and not found.is_folder)
            if blocked[folder]:
                return True
        return False

    def keep(entry: Entry) -> bool:
        path = entry.path
        if scope.is_cache(path) or in_history(path):
            return False
        if scope.is_foreign(path):
            return not is_blocked((*parents(path), path))
        old = layer_store.entry(base, path)
        if entry.is_folder or (old.is_folder if old else entry.kind == "deleted"):
            return False
        unfit = entry.kind == "special" or entry.size > LARGE
        if not (unfit or scope.is_ignored(path)) or is_blocked(parents(path)):
            return False
        now = layer_store.entry(below, path)
        return now == old or bool(now and old and layer_store.same_content(now, old))

    own = [layer for layer in tree.layers if layer not in base.layers]
    return merge(layer_store, own, keep, below)
