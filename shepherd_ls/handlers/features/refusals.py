"""Hosts that the jail refused a run: where that is shown, and the offers to allow them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shepherd_ls.handlers.protocol import wording
from shepherd_ls.handlers.protocol.offers import command
from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.documents import Document
from shepherd_ls.handlers.state.editor import Editor

if TYPE_CHECKING:
    from shepherd_ls.runtime.summary import Summary


def current(editor: Editor, document: Document) -> list[Summary]:
    """The live runs, and the last to have ended in this editor's time. Older ones would nag."""
    runs = [seen.summary for _, seen in editor.around(document)]
    ended = [run for run in runs if not run.active and run.updated >= editor.since]
    last = sorted(ended, key=lambda run: run.updated)[-1:]
    return [*(run for run in runs if run.active), *last]


def offers(editor: Editor, document: Document) -> list[Json]:
    found = []
    for run in current(editor, document):
        for host in (each["host"] for each in run.refused):
            on: Json = {"run": run.id, "host": host}
            found += [
                command(f"Allow {host} for {wording.title(run)}", "allow", **on),
                command(f"Always allow {host} in this project", "allow", **on, always=True),
            ]
    return found
