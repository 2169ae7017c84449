"""`workspace/executeCommand`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from shepherd_ls.handlers import housekeeping
from shepherd_ls.handlers.apply import decisions
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.conversation.context import quoted, with_paths
from shepherd_ls.handlers.features import progress
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.parse import parse
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.driver.options import argv_of, provider_of
from shepherd_ls.runtime.errors import ConsentNeeded, UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Handler = Callable[[Editor, Any], Awaitable[Any]]


async def execute(editor: Editor, name: str, given: tuple[object, ...]) -> Any:
    kind, handler = COMMANDS[name]
    if kind is arguments.Start and given and all(isinstance(each, str) for each in given):
        given = ({"prompt": " ".join(map(str, given))},)
    if len(given) > 1:
        raise UsageError(f"{name} takes one object, not {len(given)} arguments.")
    argument = parse(kind, given[0] if given else None, name)
    try:
        return await handler(editor, argument)
    except ConsentNeeded as error:
        raise await housekeeping.with_trust_request(editor, argument, error) from None


async def start(editor: Editor, given: arguments.Start) -> Json:
    context = given.context or arguments.Context()
    folder = await editor.folders.containing(given.uri)
    buffers, seen_by_agent = editor.buffers(folder), with_paths(folder, context)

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
        agent=given.agent,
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
            replace=given.replace,
            images=given.images or (),
            provider=provider_of(given.script, given.provider),
            model=given.model,
            agent=given.agent,
            attended=True,
            **_unwaited(editor),
        )
    )
    return await _started(editor, folder, forked)


async def revert(editor: Editor, given: arguments.Revert) -> Json:
    from shepherd_ls.runtime.trace.reverts import last_move

    folder, run = await editor.folders.find(given.run)
    provider = await off_loop(provider_of, given.script, None)
    await off_loop(run.revert, given.step, given.prompt or "")
    move = await off_loop(last_move, run.log, given.step)
    told = {"message": move.words(done=True), "back": move.back}
    if provider is None:
        return await _changed(editor, folder, run) | told
    await off_loop(run.resume, provider=provider, attended=True, **_unwaited(editor))
    return await _started(editor, folder, run) | told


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
        task=given.task,
        args=given.args,
        images=given.images or (),
        provider=provider,
        model=given.model,
        agent=given.agent,
        buffers=buffers,
        attended=True,
        **_unwaited(editor),
    )
    return await _started(editor, folder, resumed)


async def say(editor: Editor, given: arguments.Say) -> Json:
    """An answer, a note or a follow-up: whichever fits the run by the time that it arrives."""
    from shepherd_ls.handlers.conversation.view import mode_of

    folder, run = await editor.folders.find(given.run)
    text = given.text + quoted(with_paths(folder, given.context or arguments.Context()))
    images = given.images or []
    if not (given.text.strip() or images or given.task):
        raise UsageError("The message is empty. Say what the agent should do.")

    def tell_live_run() -> bool:
        while (mode := mode_of(run.log.record())) != "follow_up":
            if given.task or given.model or given.provider or given.agent:
                raise UsageError("A run at work keeps its task and model. Stop it to change them.")
            try:
                if mode == "answer" and not images:
                    run.answer(text)
                else:
                    run.note(text if text.strip() else "Look at this.", images=images)
                    if mode == "answer":
                        run.answer("See my next message.")
                return True
            except UsageError:
                if mode_of(run.log.record()) == mode:
                    raise
        return False

    if await off_loop(tell_live_run):
        return await _changed(editor, folder, run)
    more = {
        name: getattr(given, name)
        for name in ("script", "provider", "model", "agent", "task", "args")
    }
    return await resume(
        editor, arguments.Resume(run.id, text.strip() and text, images=images, **more)
    )


async def answer(editor: Editor, given: arguments.Answer) -> Json:
    return await _tell(editor, given, lambda run: _still_at(run, given.at).answer(given.text))


async def retry(editor: Editor, given: arguments.OnRun) -> Json:
    return await _tell(editor, given, lambda run: run.retry())


async def rename(editor: Editor, given: arguments.Rename) -> Json:
    return await _tell(editor, given, lambda run: run.rename(given.title))


async def note(editor: Editor, given: arguments.Note) -> Json:
    return await _tell(editor, given, lambda run: run.note(given.text))


async def allow(editor: Editor, given: arguments.Allow) -> Json:
    return await _tell(editor, given, lambda run: run.allow(given.host, always=given.always))


async def stop(editor: Editor, given: arguments.OnRun) -> Json:
    return await _tell(editor, given, lambda run: run.stop())


async def approve(editor: Editor, given: arguments.Reply) -> Json:
    return await _tell(editor, given, lambda run: _still_at(run, given.at).approve())


async def deny(editor: Editor, given: arguments.Deny) -> Json:
    return await _tell(editor, given, lambda run: _still_at(run, given.at).deny(given.prompt or ""))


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
    "shepherd.say": (arguments.Say, say),
    "shepherd.answer": (arguments.Answer, answer),
    "shepherd.retry": (arguments.OnRun, retry),
    "shepherd.rename": (arguments.Rename, rename),
    "shepherd.clear": (arguments.Clear, housekeeping.clear),
    "shepherd.trust": (arguments.Trust, housekeeping.trust),
    "shepherd.allow": (arguments.Allow, allow),
    "shepherd.stop": (arguments.OnRun, stop),
    "shepherd.approve": (arguments.Reply, approve),
    "shepherd.deny": (arguments.Deny, deny),
}


async def _tell(editor: Editor, given: arguments.OnRun, act: Callable[[Run], object]) -> Json:
    folder, run = await editor.folders.find(given.run)
    await off_loop(act, run)
    return await _changed(editor, folder, run)


def _still_at(run: Run, step: int | None) -> Run:
    """A button that is pressed twice must not approve the next request unseen."""
    if step is not None and any(s.kind == "tool_request" for s in run.trace[step + 1 :]):
        raise UsageError("The run has gone on from that request. See what it waits for now.")
    return run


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
