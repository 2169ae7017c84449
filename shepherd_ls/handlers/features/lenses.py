"""`textDocument/codeLens`."""

from __future__ import annotations

from lsprotocol import types

from shepherd_ls.handlers.features import actions, tasks
from shepherd_ls.handlers.protocol import wording
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.offers import command
from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.editor import Editor, Shown


async def code_lenses(editor: Editor, params: types.CodeLensParams) -> list[Json]:
    await editor.catch_up_briefly()
    if (document := editor.documents.find(params.text_document.uri)) is None:
        return []
    offers = await tasks.runs(editor, document)
    if editor.client.options.lenses:
        shown = [each for each in await editor.shown(document) if each.hunks]
        for each in shown:
            offers += _for_hunks(each, len(shown) > 1, editor.client.options.prompts)
    lines = Lines(document.text, editor.client)
    starts = {line: lines.start(min(line, lines.last)) for line in {line for line, _ in offers}}
    return [
        {"range": {"start": starts[line], "end": starts[line]}, "command": offer}
        for line, offer in offers
    ]


def _for_hunks(shown: Shown, among_others: bool, prompts: bool) -> list[tuple[int, Json]]:
    run = shown.seen.run.id
    of = f" of {wording.title(shown.seen.summary)}" if among_others else ""
    if shown.file.flagged:
        of += " (this file runs by itself)"
    found = []
    for hunk in shown.hunks:
        if hunk.state == "conflict":
            title = f"Accept over my conflicting change{of}"
            accept = command(title, "accept", run=run, hunk=hunk.id, resolve="theirs")
        else:
            accept = command(
                f"Accept {wording.one_line(hunk.summary)}{of}", "accept", run=run, hunk=hunk.id
            )
        found += [
            (hunk.start, accept),
            (hunk.start, command("Discard", "discard", run=run, hunk=hunk.id)),
        ]
        if prompts:
            found.append((hunk.start, actions.comment(shown, hunk, "Comment")))
    return found
