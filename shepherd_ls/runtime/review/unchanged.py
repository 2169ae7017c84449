"""Reviewing again only the files of a proposal for which something has changed.

An editor lists the whole proposal after each decision, and one decision is about one file. So a
file's review is kept with all that it was made from: what `stat` said, the editor's text, and the
decisions on its hunks. Only lists use this. An accept always reads the files.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import parents
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.hunks.view import FileReview
from shepherd_ls.runtime.review.merge.status import ReviewStatus


class Reviews:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[FileChange, tuple[object, FileReview]] = {}

    def of(
        self, status: ReviewStatus, version: int, review: Callable[[FileChange], FileReview]
    ) -> list[FileReview]:
        """`version` must change with each step that is not a decision."""
        now, final, decisions = time.time_ns(), status.decisions.final(), status.decisions

        @cache
        def is_folder(path: str) -> bool:
            found = _lstat(f"{self._root}/{path}")
            return bool(found and stat.S_ISDIR(found.st_mode))

        def inputs(change: FileChange) -> object:
            """None if the review may rest on more than its own path, or the stamp is too new."""
            path = change.path
            if change.old_path or status.is_settled(change):
                return None
            found = _lstat(f"{self._root}/{path}")
            stamp = found and disk.stamp(found)
            if found and stamp:
                if not stat.S_ISREG(found.st_mode) or disk.trusted(stamp, now) != stamp:
                    return None
            elif change.new and (change.old or change.hunks[0].id in decisions.accepted):
                return None  # It may have been moved.
            said = [
                (decisions.accepted.get(h.id), decisions.is_discarded(h), h.id in final)
                for h in change.hunks
            ]
            comments = [decisions.comments.get(hunk.id) for hunk in change.hunks]
            editors = status.files.text(path), status.files.is_hidden(path)
            return version, stamp, [*map(is_folder, parents(path))], editors, said, comments

        known, reviews = {}, []
        for change in status.changeset.files:
            key, before = inputs(change), self._known.get(change)
            file = before[1] if before and before[0] == key else review(change)
            if key and file.state != "conflict":
                known[change] = key, file
            reviews.append(file)
        self._known = known
        return reviews


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
