"""Joining a jailed command to this process's own standard input, output and error."""

from __future__ import annotations

import os
from collections.abc import Mapping

from shepherd_ls.cli.console import Console
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output.raw import Relay
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.stdio.request import Stdio


class Attachment:
    def __init__(
        self,
        cli: Invocation,
        *,
        tty: bool = False,
        here: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._cli = cli
        self._output, self._errors = Relay(cli.stdout), Relay(cli.stderr)
        self._console = Console(cli.screen, cli.stderr) if tty else None
        # Where both go to one place, one pipe keeps them in the order in which they were written.
        self._shares_output = os.path.sameopenfile(1, 2)
        apart = not (tty or cli.json or self._shares_output)
        self.stdio = Stdio(
            input=0,
            on_error=self._errors.write if apart else None,
            terminal=self._console,
            folder=_current_folder(cli) if here else ".",
            env=env or {},
            on_refusal=self._warn,
        )
        self.just_said: set[str] = set()
        """The warnings that came with the command's output."""

    def write(self, data: bytes) -> None:
        """Show a piece of the command's output. With `--json` it is in the value instead."""
        self._cli.stderr.clear_status()
        if self._console:
            self._console.write(data)
        elif not self._cli.json:
            self._output.write(data)

    def close(self) -> None:
        if not self._console:
            self._output.close()
            self._errors.close()

    def _warn(self, words: str) -> None:
        self.just_said.add(words)
        if self._console:
            self._console.say(words)
        else:
            if self._shares_output:
                self._cli.stdout.end_line()
            self._cli.stderr.line(("warning: ", "yellow"), words)


def _current_folder(cli: Invocation) -> str:
    if not cli.current_folder.is_relative_to(cli.root):
        raise UsageError(
            f"The current folder is outside the workspace {cli.root}. "
            "Change into it, or leave out --here."
        )
    return os.path.relpath(cli.current_folder, cli.root)
