"""The `shepherd/...` requests, which only read."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.parse import parse
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.editor import Editor, review
from shepherd_ls.handlers.state.folder import Folder, Seen, Today
from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Handler = Callable[[Editor, Any], Awaitable[Any]]


def handler(method: str) -> Handler:
    kind, answer = REQUESTS[method]

    async def checked(editor: Editor, params: object) -> Any:
        return await answer(editor, parse(kind, params, method))

    return checked


async def runs(editor: Editor, given: arguments.InFolder) -> list[Json]:
    chosen = [await editor.folders.containing(given.folder)] if given.folder else None
    await editor.refresh()
    found = [
        editor.located(folder, seen.summary)
        for folder in chosen or editor.folders
        for seen in folder.seen.values()
    ]
    return sorted(found, key=lambda each: each["created"], reverse=True)


async def run(editor: Editor, given: arguments.OnRun) -> Json:
    return await editor.describe(*await editor.folders.find(given.run))


async def tasks(editor: Editor, given: arguments.InFolder) -> list[Json]:
    folder = await editor.folders.containing(given.folder)
    return [each.to_json() for each in await off_loop(folder.tasks)]


async def check_options(editor: Editor, given: arguments.Start) -> Json:
    from shepherd_ls.handlers.conversation.checks import first_problem

    folder = await editor.folders.containing(given.uri)
    return await off_loop(first_problem, folder.root, given)


async def choices(editor: Editor, given: arguments.InFolder) -> Json:
    from shepherd_ls.handlers.conversation.choices import choices

    folder = await editor.folders.containing(given.folder)
    uri = editor.folders.uri(folder.root)
    return asdict(await off_loop(lambda: choices(folder.workspace, uri)))


async def agents(editor: Editor, given: arguments.InFolder) -> Json:
    from shepherd_ls.runtime.agents.listing import list_agents, offered

    folder = await editor.folders.containing(given.folder)

    def find() -> Json:
        settings = folder.workspace.settings
        return {"agents": list(map(asdict, list_agents(settings))), "default": offered(settings)}

    return await off_loop(find)


async def conversation(editor: Editor, given: arguments.Trace) -> Json:
    from shepherd_ls.handlers.conversation.view import conversation

    folder, found = await editor.folders.find(given.run)
    await editor.catch_up()
    summary, uri = (await _seen(editor, folder, found)).summary, editor.folders.uri(folder.root)
    return await off_loop(lambda: conversation(found, summary, max(given.since, 0), uri).plain())


async def images(editor: Editor, given: arguments.AtStep) -> list[str]:
    from shepherd_ls.runtime.trace.images import data_url

    _, found = await editor.folders.find(given.run)
    step = await off_loop(found.step, given.step)
    return [data_url(block) for block in getattr(step.payload, "images", ())]


async def check_revert(editor: Editor, given: arguments.AtStep) -> Json:
    from shepherd_ls.runtime.effects.undo_log import left_in_force
    from shepherd_ls.runtime.trace.reverts import Move

    _, found = await editor.folders.find(given.run)

    def words() -> str:
        move = Move.of(found.log, given.step, found.head or 0)
        return " ".join([move.words(done=False), *left_in_force(found.log, given.step)])

    return {"message": await off_loop(words)}


async def trace(editor: Editor, given: arguments.Trace) -> list[Json]:
    _, found = await editor.folders.find(given.run)
    return await off_loop(lambda: [each.to_json() for each in found.trace[max(given.since, 0) :]])


async def diff(editor: Editor, given: arguments.Diff) -> Json:
    folder, found = await editor.folders.find(given.run)
    other = None
    if given.against is not None:
        other = await off_loop(folder.workspace.get, given.against)
    patch = await off_loop(found.diff, given.step, against=other)
    return {"text": patch.decode(errors="replace")}


async def content(editor: Editor, given: arguments.Content) -> Json:
    _, found = await editor.folders.find(given.run)
    data = await off_loop(found.read, given.path, given.step, base=given.base)
    text = _text(data)
    if text is not None and text.encode() == data:
        return {"text": text}
    return {"text": text or "", "base64": base64.b64encode(data).decode()}


async def hunks(editor: Editor, given: arguments.Hunks) -> Json:
    await editor.catch_up()
    document = editor.documents.find(given.uri)
    if document is None:
        return {"uri": given.uri, "version": None, "runs": []}
    if given.run is None:
        shown = await editor.shown(document)
    else:
        folder, found = await editor.folders.find(given.run)
        name, seen = folder.relative(document.path), await _seen(editor, folder, found)
        today = Today(editor.documents.held())
        today = today if document.version is None else today.including(document)
        shown = await off_loop(review, [(folder, seen, name)], today)
    entries = [each.to_json() for each in shown if each.hunks]
    return {"uri": given.uri, "version": document.version, "runs": entries}


async def preview(editor: Editor, given: arguments.Preview) -> Json:
    folder, found = await editor.folders.find(given.run)
    held = editor.documents.held()
    file = await off_loop(_preview, folder, found, given, folder.buffers(held))
    document = held.get(folder.path(file["location"]))
    version = document.version if document else None
    return {
        "run": found.id,
        "uri": editor.file_uri(folder, file["location"]),
        "version": version,
        **file,
    }


REQUESTS: dict[str, tuple[type[Any], Handler]] = {
    "shepherd/runs": (arguments.InFolder, runs),
    "shepherd/run": (arguments.OnRun, run),
    "shepherd/tasks": (arguments.InFolder, tasks),
    "shepherd/checkOptions": (arguments.Start, check_options),
    "shepherd/choices": (arguments.InFolder, choices),
    "shepherd/agents": (arguments.InFolder, agents),
    "shepherd/conversation": (arguments.Trace, conversation),
    "shepherd/images": (arguments.AtStep, images),
    "shepherd/checkRevert": (arguments.AtStep, check_revert),
    "shepherd/trace": (arguments.Trace, trace),
    "shepherd/diff": (arguments.Diff, diff),
    "shepherd/content": (arguments.Content, content),
    "shepherd/hunks": (arguments.Hunks, hunks),
    "shepherd/preview": (arguments.Preview, preview),
}


async def _seen(editor: Editor, folder: Folder, found: Run) -> Seen:
    if found.id not in folder.seen:
        await editor.refresh()
    if found.id not in folder.seen:
        raise UsageError(f"Run {found.id} cannot be read. See `shepherd-ls show {found.id}`.")
    return folder.seen[found.id]


def _preview(folder: Folder, found: Run, given: arguments.Preview, buffers: dict[str, str]) -> Json:
    preview = found.proposal.preview(given.path, buffers, conflicts=given.resolve == "theirs")
    file, before, after = preview.file, preview.current, preview.proposed
    placed = [
        {**hunk.to_json(lines=True), "preview_start": span.start, "preview_end": span.stop}
        for hunk in file.hunks
        if (span := preview.spans.get(hunk.id)) is not None
    ]
    current, text = (_text(e.data) if e and not file.binary else None for e in (before, after))
    return {**file.to_json(), "current": current, "text": text, "hunks": placed}


def _text(data: bytes) -> str | None:
    from shepherd_ls.runtime.review.hunks.text import Codec, is_binary

    return None if is_binary(data) else Codec.detect(data).decode(data)
