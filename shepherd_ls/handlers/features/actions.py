"""`textDocument/codeAction`. With these alone, a user can settle any proposal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lsprotocol import types

from shepherd_ls.handlers.features import refusals, tasks
from shepherd_ls.handlers.protocol import wording
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.offers import action, asking, command
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.documents import Document
from shepherd_ls.handlers.state.editor import Editor, Shown
from shepherd_ls.handlers.state.folder import Seen
from shepherd_ls.runtime.trace.details import ASK_USER, Waiting

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import FileReview, HunkReview
    from shepherd_ls.runtime.summary import Summary

_REDO = "Some of your changes conflict with my later edits. Make them again on today's code."
_OTHER_FILES = 20


async def code_actions(editor: Editor, params: types.CodeActionParams) -> list[Json]:
    await editor.catch_up_briefly()
    if (document := editor.documents.find(params.text_document.uri)) is None:
        return []
    lines, shown = Lines(document.text, editor.client), await editor.shown(document)
    touched = [(each, each.at(lines, *lines.touched(params.range))) for each in shown]
    touched = [(each, hunks) for each, hunks in touched if hunks]

    offers = []
    for each, hunks in touched:
        of = f" of {wording.title(each.seen.summary)}" if len(touched) > 1 else ""
        offers += [offer for hunk in hunks for offer in _for_hunk(each, hunk, of)]
    offers += [offer for each, _ in touched for offer in _for_file(each, len(touched) > 1)]
    offers += [offer for each, _ in touched for offer in _for_proposal(each.seen, each.file)]
    if editor.client.options.prompts:
        offers += [comment(each, hunks[0], "Comment on hunk…") for each, hunks in touched]
    offers += await _for_guesses(editor, document)
    found = [action(each) for each in offers]
    found += await tasks.actions(editor, document, lines, params)
    # An editor lights no bulb for a source action, and these are offered on every line.
    elsewhere = _for_runs(editor, document, shown, {each.seen.run.id for each, _ in touched})
    found += [action(each, "source.shepherd") for each in elsewhere]
    if only := params.context.only:
        wanted = tuple(f"{getattr(kind, 'value', kind)}." for kind in only)
        found = [each for each in found if "." in wanted or f"{each['kind']}.".startswith(wanted)]
    return found if editor.client.action_literals else [each["command"] for each in found]


def comment(shown: Shown, hunk: HunkReview, title: str) -> Json:
    offer = command(title, "comment", run=shown.seen.run.id, hunk=hunk.id)
    return asking(offer, "text", "Comment for the agent's next follow-up")


def _for_hunk(shown: Shown, hunk: HunkReview, of: str) -> list[Json]:
    on: Json = {"run": shown.seen.run.id, "hunk": hunk.id}
    what = f"hunk ({wording.one_line(hunk.summary)}){of}"
    if shown.file.change in ("added", "deleted") or hunk.kind == "file":
        what = wording.change(shown.file) + of
    elif shown.file.flagged:
        what += " in a file that runs by itself"
    if hunk.state != "conflict":
        return [
            command(f"Accept {what}", "accept", **on),
            command(f"Discard {what}", "discard", **on),
        ]
    marked = command(f"Accept {what} with conflict markers", "accept", **on, resolve="markers")
    return [
        *([] if shown.is_whole(hunk) else [marked]),
        command(f"Discard {what}, keeping mine", "discard", **on),
        command(f"Accept {what}, replacing mine", "accept", **on, resolve="theirs"),
    ]


def _for_file(shown: Shown, among_others: bool) -> list[Json]:
    on: Json = {"run": shown.seen.run.id, "path": shown.file.path}
    what = f"file {wording.one_line(shown.file.path)}"
    if among_others:
        what += f" of {wording.title(shown.seen.summary)}"
    return _settle(what, [each.state for each in shown.hunks], on)


def _for_proposal(seen: Seen, typed_in: FileReview | None = None) -> list[Json]:
    """`typed_in` is newer than what the run's summary says of that file."""
    count = len(seen.open_files)
    what = f"proposal {wording.title(seen.summary)} ({count} file{'s' * (count != 1)})"
    fresh = {hunk.id: hunk.state for hunk in typed_in.hunks} if typed_in else {}
    states = [fresh.get(hunk, state) for hunk, state in seen.states]
    offers = _settle(what, states, {"run": seen.run.id})
    if "conflict" in states and not seen.active:
        title = f"Redo {wording.title(seen.summary)} on today's code"
        offers.append(command(title, "resume", run=seen.run.id, prompt=_REDO))
    return offers


def _settle(what: str, states: list[str], on: Json) -> list[Json]:
    discard = command(f"Discard {what}", "discard", **on)
    if "conflict" not in states:
        return [command(f"Accept {what}", "accept", **on), discard]
    if "pending" not in states:
        return [discard]
    return [command(f"Accept the clean hunks of {what}", "accept", **on, resolve="clean"), discard]


async def _for_guesses(editor: Editor, document: Document) -> list[Json]:
    """In a document that may be a proposal's file under a new name, the way to say that it is."""
    offers = []
    for folder, seen in editor.around(document):
        name = folder.relative(document.path)
        has_conflict = any(state == "conflict" for _, state in seen.states)
        if has_conflict or (name not in seen.paths and folder.has_lost_a_file(seen)):
            for path in await off_loop(seen.run.proposal.guessed_at, name):
                title = f"Accept the changes to {wording.one_line(path)} here: I moved that file"
                offers.append(command(title, "accept", run=seen.run.id, path=path, moved=True))
    return offers


def _replies(editor: Editor, run: Summary, waiting: Waiting) -> list[Json]:
    """Each names its step, since the run may wait for something else by the time it is picked."""
    on: Json = {"run": run.id, "at": run.head}
    title = wording.title(run)
    if waiting["effect"] != ASK_USER:
        what = f"{wording.one_line(wording.request(waiting), 100)} for {title}"
        return [command(f"Approve {what}", "approve", **on), command(f"Deny {what}", "deny", **on)]
    offers = [
        command(f"Answer {title}: {wording.one_line(each)}", "answer", **on, text=each)
        for each in waiting["input"].get("options", ())
    ]
    if editor.client.options.prompts:
        offer = command(f"Answer {title}…", "answer", **on)
        offers.append(asking(offer, "text", wording.request(waiting)))
    return [*offers, command(f"Let {title} decide by itself", "deny", **on)]


def _for_runs(
    editor: Editor, document: Document, shown: list[Shown], offered: set[str]
) -> list[Json]:
    """What has no line of its own: approvals, hosts, undo, and files that cannot be opened."""
    offers, paths_here = [], {each.seen.run.id: each.file.path for each in shown}
    for _, seen in editor.around(document):
        run = seen.run.id
        if waiting := seen.summary.waiting:
            offers += _replies(editor, seen.summary, waiting)
        if seen.summary.attempt_of or not editor.client.options.hints:
            continue
        here = paths_here.get(run)
        unplaced = [
            file
            for file in seen.open_files
            if file.path != here and (file.change != "modified" or file.binary)
        ]
        for file in unplaced[:_OTHER_FILES]:
            on: Json = {"run": run, "path": file.path}
            what = wording.change(file)
            if file.state == "conflict":
                offers += [command(f"Discard {what}, keeping mine", "discard", **on)]
                offers += [
                    command(f"Accept {what}, replacing mine", "accept", **on, resolve="theirs")
                ]
            else:
                offers += _settle(what, [], on)
        if run not in offered and seen.open_files and (unplaced or not here):
            offers += _for_proposal(seen)
        if seen.active:
            offers.append(command(f"Stop {wording.title(seen.summary)}", "stop", run=run))
    return offers + refusals.offers(editor, document) + _undo(editor, document, shown)


def _undo(editor: Editor, document: Document, shown: list[Shown]) -> list[Json]:
    runs = [each.seen for each in shown if len(each.hunks) < len(each.file.hunks)]
    if editor.client.options.hints:  # A deleted or binary file has no document to offer it in.
        recent = [
            seen
            for _, seen in editor.around(document)
            if seen.can_undo and seen.summary.updated >= editor.since
        ]
        runs += sorted(recent, key=lambda seen: seen.summary.updated)[-1:]
    return [
        command(
            f"Undo the last accept or discard in {wording.title(seen.summary)}", "undo", run=run
        )
        for run, seen in {seen.run.id: seen for seen in runs if seen.can_undo}.items()
    ]
