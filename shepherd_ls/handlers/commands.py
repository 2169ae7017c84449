"""`workspace/executeCommand`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from shepherd_ls.handlers.apply import decisions
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.features import progress
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.parse import parse
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.documents import path_of, real
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.driver.options import argv_of, provider_of
from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Handler = Callable[[Editor, Any], Awaitable[Any]]

_SEVERITIES = {1: "error", 2: "warning", 3: "information", 4: "hint"}


async def execute(editor: Editor, name: str, given: tuple[object, ...]) -> Any:
    kind, handler = COMMANDS[name]
    if kind is arguments.Start and given and all(isinstance(each, str) for each in given):
        given = ({"prompt": " ".join(map(str, given))},)
    if len(given) > 1:
        raise UsageError(f"{name} takes one object, not {len(given)} arguments.")
    return await handler(editor, parse(kind, given[0] if given else None, name))


async def start(editor: Editor, given: arguments.Start) -> Json:
    context = given.context or arguments.Context()
    folder = await editor.folders.containing(given.folder or context.uri)
    buffers, seen_by_agent = editor.buffers(folder), _context(folder, context)

    def begin() -> Run:
        return folder.workspace.launch(
            given.spec(folder.root, attended=True),
            buffers=buffers,
            context=seen_by_agent or None,
            detach=editor.client.options.detach,
        )

    return await _started(editor, folder, await off_loop(begin))


@decisions.in_turn
async def redo(turn: Turn, given: arguments.Redo) -> Json:
    folder, run = await turn.editor.folders.find(given.run)
    provider = await off_loop(provider_of, given.script, given.provider)
    buffers = turn.editor.buffers(folder)
    await off_loop(
        run.redo,
        given.hunk,
        given.text,
        provider=provider,
        model=given.model,
        buffers=buffers,
        attended=True,
        **_unwaited(turn.editor),
    )
    return await _started(turn.editor, folder, run)


async def try_(editor: Editor, given: arguments.Try) -> Json:
    folder, run = await editor.folders.find(given.run)
    outcome = await off_loop(
        run.try_,
        argv_of(given.command),
        step=given.step,
        hunks=given.hunks,
        merged=given.merged,
        buffers=editor.buffers(folder),
    )
    return {"output": outcome.output.decode(errors="replace"), "exit_code": outcome.exit_code}


async def export_commits(editor: Editor, given: arguments.ExportCommits) -> Json:
    _, run = await editor.folders.find(given.run)
    name = await off_loop(run.export_commits, given.branch, step=given.step, source=given.source)
    return {"branch": name}


async def fork(editor: Editor, given: arguments.Fork) -> Json:
    folder, run = await editor.folders.find(given.run)
    forked = await off_loop(
        lambda: run.fork(
            given.step,
            given.prompt,
            provider=provider_of(given.script, given.provider),
            model=given.model,
            attended=True,
            **_unwaited(editor),
        )
    )
    return await _started(editor, folder, forked)


async def revert(editor: Editor, given: arguments.Revert) -> Json:
    folder, run = await editor.folders.find(given.run)
    provider = await off_loop(provider_of, given.script, None)
    await off_loop(run.revert, given.step, given.prompt or "")
    if provider is None:
        return await _changed(editor, folder, run)
    await off_loop(run.resume, provider=provider, attended=True, **_unwaited(editor))
    return await _started(editor, folder, run)


async def replay(editor: Editor, given: arguments.Replay) -> Json:
    folder, run = await editor.folders.find(given.run)
    again = await off_loop(
        run.replay, refresh=given.refresh, buffers=editor.buffers(folder), **_unwaited(editor)
    )
    return await _started(editor, folder, again)


async def resume(editor: Editor, given: arguments.Resume) -> Json:
    folder, run = await editor.folders.find(given.run)
    provider = await off_loop(provider_of, given.script, given.provider)
    buffers = editor.buffers(folder)
    resumed = await off_loop(
        run.resume,
        given.prompt,
        images=given.images or (),
        provider=provider,
        model=given.model,
        buffers=buffers,
        attended=True,
        **_unwaited(editor),
    )
    return await _started(editor, folder, resumed)


async def note(editor: Editor, given: arguments.Note) -> Json:
    return await _tell(editor, given, lambda run: run.note(given.text))


async def allow(editor: Editor, given: arguments.Allow) -> Json:
    return await _tell(editor, given, lambda run: run.allow(given.host, always=given.always))


async def stop(editor: Editor, given: arguments.OnRun) -> Json:
    return await _tell(editor, given, lambda run: run.stop())


async def approve(editor: Editor, given: arguments.OnRun) -> Json:
    return await _tell(editor, given, lambda run: run.approve())


async def deny(editor: Editor, given: arguments.Prompted) -> Json:
    return await _tell(editor, given, lambda run: run.deny(given.prompt or ""))


COMMANDS: dict[str, tuple[type[Any], Handler]] = {
    "shepherd.run": (arguments.Start, start),
    "shepherd.accept": (arguments.Accept, decisions.accept),
    "shepherd.discard": (arguments.Choice, decisions.discard),
    "shepherd.undo": (arguments.Undo, decisions.undo),
    "shepherd.amend": (arguments.Amend, decisions.amend),
    "shepherd.comment": (arguments.Comment, decisions.comment),
    "shepherd.redo": (arguments.Redo, redo),
    "shepherd.try": (arguments.Try, try_),
    "shepherd.exportCommits": (arguments.ExportCommits, export_commits),
    "shepherd.fork": (arguments.Fork, fork),
    "shepherd.revert": (arguments.Revert, revert),
    "shepherd.replay": (arguments.Replay, replay),
    "shepherd.resume": (arguments.Resume, resume),
    "shepherd.note": (arguments.Note, note),
    "shepherd.allow": (arguments.Allow, allow),
    "shepherd.stop": (arguments.OnRun, stop),
    "shepherd.approve": (arguments.OnRun, approve),
    "shepherd.deny": (arguments.Prompted, deny),
}


async def _tell(editor: Editor, given: arguments.OnRun, act: Callable[[Run], object]) -> Json:
    folder, run = await editor.folders.find(given.run)
    await off_loop(act, run)
    return await _changed(editor, folder, run)


async def _changed(editor: Editor, folder: Folder, run: Run) -> Json:
    editor.stale.set()
    return await editor.describe(folder, run)


async def _started(editor: Editor, folder: Folder, run: Run) -> Json:
    described = await _changed(editor, folder, run)
    if editor.client.progress:
        editor.spawn(progress.report(editor, run, described["title"]))
    return described


def _unwaited(editor: Editor) -> Json:
    """How an editor's command sets a run going."""
    return {"detach": editor.client.options.detach, "wait": False}


def _context(folder: Folder, given: arguments.Context) -> Json:
    """The client's context, with paths in place of URIs."""

    def name(uri: str | None) -> str | None:
        path = path_of(uri) if uri else None
        return folder.relative(real(path)) if path else None

    context: Json = {}
    if path := given.path or name(given.uri):
        context["path"] = path
    if given.selection:
        context["selection"] = asdict(given.selection)
    for raw in given.diagnostics or ():
        problem = parse(arguments.Problem, raw, "A diagnostic")
        level = problem.severity
        fields = {
            "path": problem.path or name(problem.uri) or path or "",
            "line": problem.line,
            "message": problem.message,
            "severity": _SEVERITIES.get(level) if isinstance(level, int) else level,
            "source": problem.source,
        }
        known = {key: value for key, value in fields.items() if value is not None}
        context.setdefault("diagnostics", []).append(known)
    return context
