"""The table of commands, the options that they share, and how failures become exit statuses."""

from __future__ import annotations

import importlib
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shepherd_ls import __version__
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.runtime.errors import Cancelled, ConflictError, ShepherdError

PANELS = {
    "Start work": {
        "run": "starting:run",
        "exec": "starting:exec_",
        "import": "exchange:import_",
        "tasks": "project:tasks",
    },
    "Look at it": {
        "list": "looking:list_",
        "show": "looking:show",
        "diff": "looking:diff",
        "trace": "looking:trace",
        "cat": "looking:cat",
        "try": "starting:try_",
        "export": "exchange:export",
    },
    "Decide": {
        "accept": "reviewing:accept",
        "discard": "reviewing:discard",
        "comment": "reviewing:comment",
        "undo": "reviewing:undo",
    },
    "Steer a run": {
        "resume": "steering:resume",
        "fork": "steering:fork",
        "revert": "steering:revert",
        "replay": "steering:replay",
        "note": "steering:note",
        "approve": "steering:approve",
        "deny": "steering:deny",
        "stop": "steering:stop",
    },
    "Set up": {
        "demo": "demo:demo",
        "trust": "project:trust",
        "serve": "app:serve",
    },
}
"""Each command as `module:function` in this package. Only the one that is called is imported."""

PASS_THROUGH = ("exec", "try")
"""These exit as their command did, so a failure of ours needs a status of its own."""
OUR_FAILURE = 125
INTERRUPTED = 130

PARSING: dict[str, dict[str, Any]] = {
    "exec": {"allow_interspersed_args": False},
    "serve": {"ignore_unknown_options": True, "allow_extra_args": True},
}


def dispatch(arguments: Sequence[str], server: Callable[[], None]) -> int:
    """Run one command line and give its exit status."""
    name = _command_in(arguments)
    cli = Invocation(server)
    if name != "serve":
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(number, signal.default_int_handler)
    try:
        with closing(cli):
            status = command_tree(name).main(
                list(arguments) or ["--help"], "shepherd-ls", standalone_mode=False, obj=cli
            )
        return status if isinstance(status, int) else 0
    except (KeyboardInterrupt, typer.Abort, Cancelled):
        return INTERRUPTED
    except typer.TyperException as error:
        before = arguments[: arguments.index("--")] if "--" in arguments else arguments
        cli.json |= "--json" in before  # Parsing may have stopped short of it.
        cli.fail(_usage(error, name))
        status = 2
    except ShepherdError as error:
        cli.fail(str(error))
        status = 3 if isinstance(error, ConflictError) else 2
    except OSError as error:
        cli.fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        status = 2
    return OUR_FAILURE if name in PASS_THROUGH else status


def command_tree(only: str | None = None) -> TyperGroup:
    """The parser for one command; or, for help and completion, for all."""
    app = typer.Typer(
        add_completion=only is None,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_shared)
    for panel, commands in PANELS.items():
        for name, target in commands.items():
            if only in (None, name):
                module, _, function = target.partition(":")
                app.command(name, rich_help_panel=panel, context_settings=PARSING.get(name))(
                    getattr(importlib.import_module(f"{__package__}.{module}"), function)
                )
    tree = typer.main.get_command(app)
    assert isinstance(tree, TyperGroup)
    for command in tree.commands.values():
        command.params += [each for each in tree.params if each.name in ("folder", "json")]
    return tree


def _command_in(arguments: Sequence[str]) -> str | None:
    words = iter(arguments)
    for word in words:
        if word == "-C":
            next(words, None)
        elif word != "--json" and not word.startswith("-C"):
            return word if any(word in commands for commands in PANELS.values()) else None
    return None


def _usage(error: typer.TyperException, name: str | None) -> str:
    message = " ".join(error.format_message().split())
    if not message.endswith((".", "?")):
        message += "."
    if name in PASS_THROUGH and message.startswith("No such option"):
        message += " Put `--` before the command."
    return f"{message} See `shepherd-ls {f'{name} ' if name else ''}--help`."


def _set_folder(ctx: typer.Context, value: str | None) -> None:
    if value is not None and ctx.obj:
        Invocation.of(ctx).folder = value


def _set_json(ctx: typer.Context, value: bool) -> None:
    if value and ctx.obj:
        Invocation.of(ctx).json = True


def _print_version(value: bool) -> None:
    if value:
        print(f"shepherd-ls {__version__}")
        raise typer.Exit


def _shared(
    folder: Annotated[
        str | None,
        typer.Option(
            "-C",
            metavar="DIR",
            help="The workspace. By default, the project around the current folder.",
            callback=_set_folder,
            expose_value=False,
            is_eager=True,
        ),
    ] = None,
    json: Annotated[
        bool,
        typer.Option(
            "--json",
            help="Print one JSON value and nothing else on stdout.",
            callback=_set_json,
            expose_value=False,
            is_eager=True,
        ),
    ] = False,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Run coding agents in a jail, and review their work before it reaches your files.

    Start with `shepherd-ls demo`, which needs no key. Then, in your own project:
    `shepherd-ls run --prompt "fix the failing test"`, `shepherd-ls diff`,
    `shepherd-ls accept latest`.
    """


def serve(
    ctx: typer.Context,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="The default, and only, transport.")
    ] = True,
) -> None:
    """Be a language server on stdin and stdout. Editors start this."""
    Invocation.of(ctx).server()
