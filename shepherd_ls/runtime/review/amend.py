"""The user's own changes to a proposal.

An amendment is a step like the agent's: one more layer on the run's snapshot, from which the
hunks are cut anew. So it can be tried, forked and reverted. Undoing one is another amendment.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from shepherd_ls.runtime.errors import ConflictError, UsageError
from shepherd_ls.runtime.layers.draft import squash
from shepherd_ls.runtime.layers.snapshot import LARGE
from shepherd_ls.runtime.review.apply.plan import Plan
from shepherd_ls.runtime.review.apply.three_way import merged
from shepherd_ls.runtime.review.follow_up_report import amendment
from shepherd_ls.runtime.review.heads import Heads
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import Changeset, FileChange, Hunk
from shepherd_ls.runtime.review.hunks.lines import joined
from shepherd_ls.runtime.review.hunks.text import from_buffer
from shepherd_ls.runtime.review.merge.files import FrozenFiles
from shepherd_ls.runtime.review.merge.stack import stack
from shepherd_ls.runtime.review.merge.status import ReviewStatus
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step


@contextmanager
def owning(log: Log) -> Iterator[None]:
    """A live agent's next step would build on its own snapshot, and drop the amendment."""
    if not (lock := log.take_over()):
        raise UsageError(
            f"Run {log.id} is still running, so its proposal cannot be changed by hand. "
            "Wait for it or stop it first."
        )
    with lock, log.store.busy():
        yield


def amend(
    heads: Heads, status: ReviewStatus, change: FileChange, text: str | bytes, was: str | None
) -> Plan:
    if any(side and side.link for side in (change.old, change.new)):
        raise UsageError(f"{change.path} is a link, which has no text to amend.")
    content = _as_proposed(change, text)
    if len(content.data) > LARGE:
        raise UsageError(f"The text for {change.path} is over {LARGE >> 20} MiB. Give less.")
    if was is not None:
        changed = merged(change.path, _as_proposed(change, was), content, change.new)
        if changed is None:
            raise ConflictError(
                f"Your edit of {change.path} touches lines that the proposal does not have: "
                "your own, or those of a discarded hunk. Edit those in the file itself."
            )
        content = changed
    if content == change.new:
        return Plan(kind="amend")
    after = _with_file(heads, change.path, content)
    for hunk in change.hunks:
        state = status.state(change, hunk)
        # Such a hunk would come back under a new id, as a conflict or as pending.
        if hunk.id not in after.by_hunk and (state == "accepted" or (state == "discarded" and was)):
            raise ConflictError(
                f"Your edit of {change.path} touches the {state} hunk at line "
                f"{hunk.edit.new_start + 1}. Undo that decision first, or edit the file itself."
            )
    text = amendment(change.path, change.new, content, undone=False)
    return _record(heads, change.path, after, text, None)


def undo(heads: Heads, step: Step) -> Plan:
    """Take back an amendment, and keep what the agent has done to the file since."""
    assert isinstance(step.payload, payloads.Amend) and step.parent is not None
    log, path = heads.log, step.payload.path
    before, after, now = (
        found if isinstance(found, Content) else None
        for each in (log.step(step.parent), step, log.chain()[-1])
        for found in [FrozenFiles(heads.layer_store, log.snapshots(each)[1]).read(path)]
    )
    if now != after and not (before := before and after and merged(path, after, before, now)):
        raise ConflictError(
            f"Cannot undo the amendment of {path}: the agent has changed those lines since. "
            "Amend the file again, or revert the run."
        )
    text = amendment(path, now, before, undone=True)
    return _record(heads, path, _with_file(heads, path, before), text, step.n)


def with_lines(change: FileChange, hunk: Hunk, lines: bytes) -> bytes:
    """The proposed file with other lines in place of one hunk's."""
    assert change.new
    _, _, start, end = hunk.edit
    before, after = change.new_lines[:start], change.new_lines[end:]
    if after and lines and not lines.endswith(b"\n"):
        lines += b"\r\n" if after[0].endswith(b"\r\n") else b"\n"
    return change.codec(change.new.data).wrap(joined(before, [lines], after))


def _as_proposed(change: FileChange, text: str | bytes) -> Content:
    """An editor's text keeps the file's encoding and line endings. Bytes are taken as they are."""
    like = change.new or change.old
    assert like
    return replace(like, data=from_buffer(like.data, text) if isinstance(text, str) else text)


def _with_file(heads: Heads, path: str, content: Content | None) -> Changeset:
    layer_store, before = heads.layer_store, heads.latest().changeset
    located = before.snapshot.locate(path)
    assert located
    snapshot, area = stack(layer_store, before.snapshot, {path: content}), located[0].area
    floor = len(before.base.tree(area).layers)
    shallow = squash(layer_store, snapshot.tree(area), floor)
    return heads.cut(before.base, snapshot.with_tree(shallow))


def _record(heads: Heads, path: str, after: Changeset, text: str, undoes: int | None) -> Plan:
    log, (head, before, _) = heads.log, heads.latest()
    assert head
    gone, made = _only_in(before, after), _only_in(after, before)
    heirs = {
        old_id: new_id
        for old_id, one in gone.items()
        for new_id, other in made.items()
        if one.edit.start <= other.edit.end and other.edit.start <= one.edit.end
    }
    payload = payloads.Amend(path, [path], list(made), text, heirs, undoes)
    step = log.append(payload, head.state._replace(snapshot=after.snapshot.save(log.store)))
    paths = {hunk: after.by_hunk[hunk].path for hunk in made}
    return Plan(
        hunks=tuple(made), undoes=undoes, paths=paths, kind="amend", step=step.n, amended=path
    )


def _only_in(one: Changeset, other: Changeset) -> dict[str, Hunk]:
    return {h.id: h for file in one.files for h in file.hunks if h.id not in other.by_hunk}
