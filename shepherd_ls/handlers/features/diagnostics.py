"""Hunks and waiting runs as diagnostics, which every editor can show and list."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from lsprotocol.types import DiagnosticSeverity as Severity

from shepherd_ls.handlers.features import refusals
from shepherd_ls.handlers.protocol import wording
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.documents import Document
from shepherd_ls.handlers.state.editor import Editor, Shown
from shepherd_ls.handlers.state.folder import OPEN, Seen

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.hunks.view import FileReview, HunkReview

SOURCE = "shepherd"

_CLOSED_FILES = 500
"""The most closed files of one run that get diagnostics: each costs a message."""


def in_document(shown: list[Shown], lines: Lines) -> list[Json]:
    found = []
    for each in shown:
        file = each.file
        describe = _Describer(each.seen, file)
        found += [
            describe(hunk, lines.span(hunk.start, hunk.end))
            for hunk in file.hunks
            if hunk.state in OPEN
        ]
    return found


def in_closed_files(editor: Editor) -> dict[str, list[Json]]:
    """These fill the editor's list of problems, where new files can be found too."""
    found: dict[str, list[Json]] = {}
    for folder in editor.folders:
        path_of = cache(folder.path)  # Many runs may change one file.
        for seen in folder.followed:
            for file in [] if seen.summary.attempt_of else seen.open_files[:_CLOSED_FILES]:
                if editor.documents.opened(path_of(file.location)):
                    continue
                describe = _Describer(seen, file)
                found.setdefault(editor.file_uri(folder, file.location), []).extend(
                    describe(hunk, _rows(hunk.start, hunk.end))
                    for hunk in file.hunks
                    if hunk.state in OPEN
                )
    return found


def notices(editor: Editor, document: Document, lines: Lines, drawn: set[str]) -> list[Json]:
    """On the first line: runs that wait or were refused, and proposals that nothing shows."""
    found = []
    for _, seen in editor.around(document):
        title = wording.title(seen.summary)
        if seen.summary.waiting:
            message = f"{wording.wait(seen.summary)} {wording.request(seen.summary.waiting)}"
            found.append(_diagnostic(lines.span(0, 0), Severity.Warning, message, seen.run.id))
        elif seen.open_files and not seen.active and seen.run.id not in drawn:
            message = f"{title} has changes to review: {wording.changes(seen.open_files)}"
            found.append(_diagnostic(lines.span(0, 0), Severity.Information, message, seen.run.id))
    for run in refusals.current(editor, document):
        for each in run.refused:
            message = f"{wording.title(run)} was refused: {each['reason']}"
            found.append(_diagnostic(lines.span(0, 0), Severity.Warning, message, run.id))
    return found


class _Describer:
    def __init__(self, seen: Seen, file: FileReview) -> None:
        self._run, self._title = seen.run.id, wording.title(seen.summary)
        self._flag = " in a file that runs by itself" if file.flagged else ""

    def __call__(self, hunk: HunkReview, span: Json) -> Json:
        what = wording.summary(hunk.summary) + self._flag
        if hunk.state == "conflict":
            reason = wording.one_line(hunk.reason or "the file has changed", 120)
            message = f"Conflict: {self._title} proposes {what}, but {reason}"
            return _diagnostic(span, Severity.Warning, message, self._run, hunk.id)
        message = f"{self._title} proposes {what}"
        return _diagnostic(span, Severity.Hint, message, self._run, hunk.id)


def _rows(start: int, end: int) -> Json:
    """Lines that surely exist. Neovim fails to load a file with a diagnostic past its end."""
    first, last = (
        {"line": max(0, each), "character": 0} for each in (min(start, end - 1), end - 1)
    )
    return {"start": first, "end": last}


def _diagnostic(span: Json, severity: int, message: str, run: str, hunk: str | None = None) -> Json:
    data = {"run": run, "hunk": hunk} if hunk else {"run": run}
    return {"range": span, "severity": severity, "source": SOURCE, "message": message, "data": data}
