"""The table of commands, and the options that they share."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shepherd_ls import __version__
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.runtime.errors import UsageError

PANELS = {
    "Start work": {
        "run": "commands.run:run",
        "exec": "commands.run:exec_",
        "shell": "commands.shell:shell",
        "import": "commands.transfer:import_",
        "tasks": "commands.project:tasks",
    },
    "Look at it": {
        "list": "commands.inspect:list_",
        "attach": "commands.attach:attach",
        "show": "commands.inspect:show",
        "diff": "commands.inspect:diff",
        "trace": "commands.inspect:trace",
        "cat": "commands.inspect:cat",
        "try": "commands.run:try_",
        "export": "commands.transfer:export",
    },
    "Decide": {
        "accept": "commands.review:accept",
        "discard": "commands.review:discard",
        "amend": "commands.review:amend",
        "comment": "commands.review:comment",
        "undo": "commands.review:undo",
    },
    "Steer a run": {
        "resume": "commands.steer:resume",
        "redo": "commands.steer:redo",
        "fork": "commands.steer:fork",
        "revert": "commands.steer:revert",
        "replay": "commands.steer:replay",
        "note": "commands.steer:note",
        "answer": "commands.steer:answer",
        "allow": "commands.allow:allow",
        "approve": "commands.steer:approve",
        "deny": "commands.steer:deny",
        "stop": "commands.steer:stop",
        "rename": "commands.steer:rename",
        "undo-effects": "commands.steer:undo_effects",
    },
    "Set up": {
        "demo": "commands.demo:demo",
        "agents": "commands.agents:agents",
        "doctor": "commands.doctor:doctor",
        "trust": "commands.project:trust",
        "gc": "commands.gc:gc",
        "serve": "app:serve",
    },
}
"""Each command as `module:function` in this package. Only the one that is called is imported."""

HELP = ["--help", "-h"]
PARSING: dict[str, dict[str, Any]] = {
    "exec": {"allow_interspersed_args": False},
    **{name: {"allow_extra_args": True} for name in ("run", "resume", "fork")},
    "serve": {"ignore_unknown_options": True, "allow_extra_args": True},
}


def parse_and_run(cli: Invocation, arguments: Sequence[str], name: str | None) -> int:
    known = name if any(name in commands for commands in PANELS.values()) else None
    try:
        status = command_tree(known).main(
            list(arguments) or ["--help"], "shepherd-ls", standalone_mode=False, obj=cli
        )
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        before = arguments[: arguments.index("--")] if "--" in arguments else arguments
        cli.json |= "--json" in before  # Parsing may have stopped short of it.
        raise UsageError(_usage(error, known)) from error
    return status if isinstance(status, int) else 0


def command_tree(only: str | None = None) -> TyperGroup:
    """The parser for one command; or, for help and completion, for all."""
    app = typer.Typer(
        add_completion=only is None,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": HELP},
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
    for command in (tree, *tree.commands.values()):
        for each in command.get_params(typer.Context(command, help_option_names=HELP)):
            if getattr(each, "is_flag", False):
                each.metavar = ""  # Else the help says `<bool>`, as if it took a value.
    return tree


def _usage(error: typer.TyperException, name: str | None) -> str:
    message = " ".join(error.format_message().split())
    if not message.endswith((".", "?")):
        message += "."
    if name in ("exec", "try") and hasattr(error, "option_name"):  # An option that is not ours.
        message += " Put `--` before the command."
    elif isinstance(error, typer.BadParameter) and error.param and error.param.metavar == "RUN":
        message += " Give a run's id, or `latest`."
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
