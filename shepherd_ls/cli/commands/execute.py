"""Running the user's own command in the jail, with its output and its status passed on."""

from __future__ import annotations

from collections.abc import Sequence

from shepherd_ls.cli.invocation import OUR_FAILURE, Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.live import follow
from shepherd_ls.cli.output.raw import Relay
from shepherd_ls.runtime.errors import Cancelled
from shepherd_ls.runtime.trace.events import Activity, Event, Output

BROKEN_PIPE = 141


def execute(cli: Invocation, command: Sequence[str]) -> int:
    relay = Relay(cli.stdout)

    def listener(event: Event) -> None:
        if isinstance(event, Activity) and event.text.startswith("Taking a snapshot"):
            cli.stderr.status(event.text)
        elif isinstance(event, Output) and not cli.json:
            cli.stderr.clear_status()
            relay.write(event.data)

    run = cli.workspace.start(command=command, listener=listener)
    interrupted = follow(cli, run, piped=cli.stdout)
    relay.close()
    shown = run.to_json()
    status: int | None = None if shown["status"] == "stopped" else shown["exit_code"]
    if cli.json:
        cli.emit(shown)
    else:
        report.print_ending(cli.stderr, shown)
    if interrupted:
        raise KeyboardInterrupt
    if status is not None:
        return status
    if shown["error"]:
        cli.fail(shown["error"])
    return BROKEN_PIPE if cli.stdout.closed else OUR_FAILURE


def try_in(
    cli: Invocation,
    name: str,
    command: Sequence[str],
    step: int | None,
    hunks: Sequence[str] | None,
    *,
    merged: bool,
) -> int:
    relay = Relay(cli.stdout)

    def listener(event: Event) -> None:
        if isinstance(event, Output) and not cli.json:
            relay.write(event.data)
            if cli.stdout.closed:
                raise Cancelled

    run = cli.workspace.get(name)
    try:
        outcome = run.try_(command, step=step, hunks=hunks, merged=merged, listener=listener)
    except Cancelled:
        return BROKEN_PIPE
    finally:
        relay.close()
    if cli.json:
        output = outcome.output.decode(errors="replace")
        cli.emit({"output": output, "exit_code": outcome.exit_code})
    if outcome.timed_out:
        cli.fail("The command ran past `max_seconds` and was ended. Raise that setting.")
    return outcome.exit_code
