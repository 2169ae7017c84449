"""Commands about a workspace as a whole: consent to its files, and clearing its runs."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from shepherd_ls.handlers.apply import decisions
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.wire import Curable, Json, off_loop
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import OPEN, Folder
from shepherd_ls.runtime.errors import ConsentNeeded, ShepherdError

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

_REASONS = {
    "running": "still at work",
    "pending": "with changes to review",
    "effects": "owing the undo of an effect",
}
_NEEDED = "needed by another run"


async def trust(editor: Editor, given: arguments.Trust) -> Json:
    from shepherd_ls.handlers.conversation import consent

    folder = await editor.folders.containing(given.folder)
    files = await off_loop(consent.grant, folder.root, given.digest)
    editor.stale.set()
    names = ", ".join(each["path"] for each in files)
    message = f"Trusted {names}, until they change." if files else "Nothing asks for consent here."
    return {"files": files, "message": message}


async def with_trust_request(editor: Editor, given: object, error: ConsentNeeded) -> ShepherdError:
    """The refusal of a command, with the item by which the user can consent in place."""
    from shepherd_ls.handlers.conversation import consent

    if isinstance(given, arguments.Start):
        folder = await editor.folders.containing(given.uri)
    elif isinstance(given, arguments.OnRun):
        folder, _ = await editor.folders.find(given.run)
    else:
        return error
    item = await off_loop(consent.request, folder.root, editor.folders.uri(folder.root))
    return Curable(str(error), {"item": asdict(item)}) if item else error


async def clear(editor: Editor, given: arguments.Clear) -> Json:
    from shepherd_ls.runtime.trace.wording import count

    chosen: dict[Folder, list[Run] | None] = {}
    if given.runs is None:
        await editor.refresh()
        named = [await editor.folders.containing(given.folder)] if given.folder else editor.folders
        chosen = dict.fromkeys(named)
    for name in given.runs or ():
        folder, run = await editor.folders.find(name)
        chosen[folder] = [*(chosen.get(folder) or ()), run]
        if given.discard and await off_loop(_has_open_hunks, run):
            await decisions.discard(editor, arguments.Choice(run.id))
    cleared: list[str] = []
    kept: list[Json] = []
    for folder, runs in chosen.items():
        done = await off_loop(folder.workspace.clear, runs)
        cleared += done.dropped
        kept += ({"run": k, "reason": _REASONS.get(why, _NEEDED)} for k, why in done.kept.items())
    await editor.refresh()
    reasons = [each["reason"] for each in kept]
    stay = ", ".join(f"{reasons.count(each)} {each}" for each in dict.fromkeys(reasons))
    message = f"Cleared {count(len(cleared), 'run')}." + (f" Kept {stay}." if kept else "")
    return {"cleared": cleared, "kept": kept, "message": message}


def _has_open_hunks(run: Run) -> bool:
    summary = run.summary()
    return not summary.active and any(h.state in OPEN for f in summary.files for h in f.hunks)
