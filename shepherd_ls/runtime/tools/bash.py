"""The `bash` tool, and telling the agent what the jail did to a command."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.jail.shell import quote
from shepherd_ls.runtime.store import digest
from shepherd_ls.runtime.tools.refusals import with_refusals
from shepherd_ls.runtime.tools.tool import Mistake, Result, Tool

TIMED_OUT = 124
KILLED = 137


def report(outcome: Outcome, timeout: float | None) -> Result:
    text = readable(outcome.output)
    if outcome.timed_out:
        notice = f"[Timed out and killed after {timeout:g} s.]"
        return Result(f"{text}\n{notice}".lstrip("\n"), TIMED_OUT)
    return Result(text, outcome.exit_code)


def _bash(
    jail: Jail, watch: Watch, command: str, timeout: float | None = None, background: bool = False
) -> Result:
    if "\0" in command:
        raise Mistake("A command cannot hold a NUL character.")
    if background:
        log = f'"$TMPDIR/background-{digest(command.encode())[:6]}.log"'
        command = f'eval {quote(command)} >{log} 2>&1 & echo "Started as process $!. Log:" {log}'
    if timeout and timeout > 0:
        watch = replace(watch, timeout=timeout)
    result = report(jail.shell(command, watch), watch.timeout)
    return with_refusals(jail, result, command, jail.folder)


BASH = Tool(
    "bash",
    "Run a command in bash. The working folder, variables and functions carry over between "
    "calls; the first call starts in the project's root. There is no terminal and no input. Long "
    "output is cut in the middle, so filter it or send it to a file. Processes started with `&` or "
    "`background` keep running between calls; end them by process id.",
    {
        "command": ("string", "The command."),
        "timeout": ("number", "Seconds until it is killed. Raise it for a slow build or suite."),
        "background": ("boolean", "Return at once, with its process id and a log file."),
    },
    ("command",),
    _bash,
)
