"""From a command line to an exit status."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import closing

from shepherd_ls.cli.invocation import OUR_FAILURE, Invocation
from shepherd_ls.runtime.errors import Cancelled, ConflictError, ShepherdError

INTERRUPTED = 130


def dispatch(arguments: Sequence[str], server: Callable[[], None]) -> int:
    # Were a standard descriptor closed, a file of the store would take its number and our output.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    cli = Invocation(server)
    words = _without_shared_options(cli, arguments)
    name = words[0] if words else None
    if name != "serve":
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(number, signal.default_int_handler)
    try:
        with closing(cli):
            return _run(cli, arguments, words)
    except (KeyboardInterrupt, Cancelled):
        return INTERRUPTED
    except ShepherdError as error:
        cli.fail(str(error))
        status = 3 if isinstance(error, ConflictError) else 2
    except OSError as error:
        cli.fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        status = 2
    return OUR_FAILURE if name in ("exec", "try", "shell") else status


def _run(cli: Invocation, arguments: Sequence[str], words: list[str]) -> int:
    """Scripts call two plain forms in loops, and loading the parser would double their cost."""
    match words:
        case ["exec", "--", *command] if command:
            from shepherd_ls.cli.attachment import Attachment
            from shepherd_ls.cli.commands.execute import execute

            return execute(cli, command, Attachment(cli))
        case ["accept", name, *paths] if not any(word.startswith("-") for word in words):
            from shepherd_ls.cli.commands.accept import accept_into_files

            accept_into_files(cli, name, paths)
            return 0
    from shepherd_ls.cli.app import parse_and_run

    cli.folder, cli.json = None, False  # Only the parser knows which words are an option's value.
    return parse_and_run(cli, arguments, words[0] if words else None)


def _without_shared_options(cli: Invocation, arguments: Sequence[str]) -> list[str]:
    words, rest = [], list(arguments)
    while rest and rest[0] != "--":
        word = rest.pop(0)
        if word == "--json":
            cli.json = True
        elif word == "-C" and rest:
            cli.folder = rest.pop(0)
        elif word.startswith("-C") and word != "-C":
            cli.folder = word[2:]
        else:
            words.append(word)
    return words + rest
