"""What a list of hunks shows beside their states: where each came from, and earlier rounds."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.review.heads import Head, Heads
from shepherd_ls.runtime.review.hunks import labels
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.hunks.view import FileReview, HunkReview, HunkState
from shepherd_ls.runtime.review.merge.decisions import made_on
from shepherd_ls.runtime.review.origins import Origins
from shepherd_ls.runtime.trace import payloads


class Listing:
    def __init__(self, heads: Heads) -> None:
        self._heads = heads
        self._steps: dict[str, int] = {}
        self._words: dict[str, tuple[str, str]] = {}
        self._origins: Origins | None = None
        self._earlier: tuple[object, list[tuple[str, FileReview]]] = (None, [])

    def explained(self, head: Head, change: FileChange, file: FileReview) -> FileReview:
        origins = self._origins_at(head)
        steps, cut = origins.steps(change), {hunk.id: hunk for hunk in change.hunks}

        def explain(hunk: HunkReview) -> HunkReview:
            if hunk.id not in self._words:  # Each keystroke in the file comes through here.
                self._words[hunk.id] = labels.label(cut[hunk.id]), labels.excerpt(cut[hunk.id])
            (label, excerpt), step = self._words[hunk.id], steps.get(hunk.id)
            return hunk._replace(
                summary=f"{hunk.summary} ({label})" if label else hunk.summary,
                step=step,
                why=origins.why(step),
                excerpt=excerpt,
                label=label,
            )

        return replace(file, hunks=tuple(map(explain, file.hunks)))

    def earlier(self) -> list[FileReview]:
        """The hunks that were accepted or discarded before a follow-up, by file."""
        head = self._heads.latest()
        if not (start := head.decisions.round):
            return []
        decided = [
            step
            for step in self._heads.log.steps()
            if made_on(step) < start and head.decisions.in_force(step)
        ]
        key = start, [(step.n, len(head.decisions.in_force(step))) for step in decided]
        if (known := self._earlier)[0] != key:
            known = self._earlier = key, self._decided_before(start) if decided else []
        # One that the editor took back, or that the agent made again, is listed where it is now.
        current = {hunk.fingerprint for file in head.changeset.files for hunk in file.hunks}
        files: dict[str, FileReview] = {}
        for fingerprint, file in known[1]:
            if fingerprint not in current:
                before = files[file.path].hunks if file.path in files else ()
                files[file.path] = replace(file, hunks=before + file.hunks)
        return [files[path] for path in sorted(files)]

    def _origins_at(self, head: Head) -> Origins:
        assert head.step
        if (origins := self._origins) is None or origins.n != head.step.n:
            log, layer_store = self._heads.log, self._heads.layer_store
            origins = self._origins = Origins(log, layer_store, head.step.n, self._steps)
        return origins

    def _decided_before(self, start: int) -> list[tuple[str, FileReview]]:
        """Each hunk's fingerprint, and its file with that hunk alone."""
        found: dict[str, tuple[str, FileReview]] = {}
        for step in self._heads.log.chain(start):
            if isinstance(step.payload, payloads.FollowUp) and step.parent is not None:
                then = self._heads.at(step.parent)
                for change in then.changeset.files:
                    marks = {hunk.id: hunk.fingerprint for hunk in change.hunks}
                    if (file := _decided(then, change)).hunks:
                        for hunk in self.explained(then, change, file).hunks:
                            found[hunk.id] = marks[hunk.id], replace(file, hunks=(hunk,))
        return list(found.values())


def _decided(head: Head, change: FileChange) -> FileReview:
    """By the record alone, and placed in the text that the run saw."""
    hunks = []
    for hunk in change.hunks:
        accepted = hunk.id in head.decisions.accepted
        if accepted or head.decisions.is_discarded(hunk):
            state: HunkState = "accepted" if accepted else "discarded"
            start, end, new_start, _ = hunk.edit
            hunks.append(
                HunkReview(
                    hunk.id, hunk.kind, state, start, end, *hunk.shown, new_start, hunk.summary
                )
            )
    location = change.path if change.hunks[0].id in head.decisions.accepted else change.source
    return FileReview(
        change.path,
        change.old_path,
        location,
        change.kind,
        change.flagged,
        change.binary,
        (*hunks,),
    )
