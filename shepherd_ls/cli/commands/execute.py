"""Running the user's own command in the jail, with its output and its status passed on."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import replace

from shepherd_ls.cli.attachment import Attachment
from shepherd_ls.cli.invocation import OUR_FAILURE, Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.live import follow
from shepherd_ls.runtime.errors import Cancelled, UsageError
from shepherd_ls.runtime.plainfile import decode
from shepherd_ls.runtime.trace.events import Activity, Event, Output

BROKEN_PIPE = 141
_PROMPTING = ("sh", "bash", "zsh", "fish", "python", "python3", "node")


def execute(
    cli: Invocation,
    command: Sequence[str] | None,
    streams: Attachment,
    *,
    agent: str | None = None,
    model: str | None = None,
) -> int:
    """With no command, it is the agent's terminal interface."""

    def listener(event: Event) -> None:
        if isinstance(event, Activity) and event.phase == "snapshot":
            cli.stderr.status(event.text)
        elif isinstance(event, Output):
            streams.write(event.data)

    _hint_at_terminal(cli, command or (), streams)
    run = cli.workspace.start(
        command=command, stdin=streams.stdio, listener=listener, agent=agent, model=model
    )
    interrupted = follow(cli, run, piped=cli.stdout)
    streams.close()
    shown = run.summary()
    status: int | None = None if shown.status == "stopped" else shown.exit_code
    if cli.json:
        cli.emit(shown.to_json())
    else:
        unsaid = [each for each in shown.warnings if each not in streams.just_said]
        report.print_ending(cli.stderr, replace(shown, warnings=unsaid))
    if interrupted:
        raise KeyboardInterrupt
    if status is not None:
        return status
    if shown.error:
        cli.fail(shown.error)
    return BROKEN_PIPE if cli.stdout.closed else OUR_FAILURE


def try_in(
    cli: Invocation,
    name: str,
    command: Sequence[str],
    streams: Attachment,
    *,
    step: int | None,
    merged: bool,
    hunks: Sequence[str] | None = None,
    buffers: str | None = None,
) -> int:
    def listener(event: Event) -> None:
        if isinstance(event, Output):
            streams.write(event.data)
            if cli.stdout.closed:
                raise Cancelled

    if buffers is not None and not merged:
        raise UsageError("Unsaved text is part of today's files. Give --merged with --buffers.")
    unsaved = None if buffers is None else _read_buffers(cli, buffers)
    run = cli.workspace.get(name)
    _hint_at_terminal(cli, command, streams)
    try:
        outcome = run.try_(
            command,
            step=step,
            hunks=hunks or None,
            merged=merged,
            buffers=unsaved,
            stdin=streams.stdio,
            listener=listener,
        )
    except Cancelled:
        return BROKEN_PIPE
    finally:
        streams.close()
    if cli.json:
        output = outcome.output.decode(errors="replace")
        cli.emit({"output": output, "exit_code": outcome.exit_code})
    if outcome.timed_out:
        cli.fail("The command ran past `max_seconds` and was ended. Raise that setting.")
    return outcome.exit_code


def _hint_at_terminal(cli: Invocation, command: Sequence[str], streams: Attachment) -> None:
    """With no terminal these show no prompt, which looks like a hang."""
    prompts = len(command) == 1 and os.path.basename(command[0]) in _PROMPTING
    if prompts and os.isatty(0) and not streams.stdio.terminal:
        words = f"{command[0]} reads what you type until Ctrl-D. For a prompt, add --tty."
        cli.stderr.line((words, "dim"))


def _read_buffers(cli: Invocation, file: str) -> dict[str, str]:
    from pydantic import TypeAdapter

    try:
        value = json.loads(decode(cli.read(file, "buffers"), file))
        buffers = TypeAdapter(dict[str, str]).validate_python(value, strict=True)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'{file} does not hold buffers. Write JSON such as {{"src/a.py": "its text"}}.'
        ) from error
    if bad := [path for path in buffers if not path or os.path.isabs(path) or "\0" in path]:
        raise UsageError(f"{file} names {bad[0]!r}. Use paths relative to the workspace.")
    return {os.path.normpath(path): text for path, text in buffers.items()}
