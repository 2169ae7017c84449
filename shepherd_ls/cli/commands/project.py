"""Commands about what a project declares: its tasks, and what needs the user's consent."""

from __future__ import annotations

from typing import Annotated

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime import trust as consent
from shepherd_ls.runtime.consent import FileConsent, described
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.tasks.binding import reach
from shepherd_ls.runtime.tasks.discovery import TaskInfo, find_tasks


def tasks(ctx: typer.Context) -> None:
    """List the tasks and all that each may do, running none."""
    cli = Invocation.of(ctx)
    found = find_tasks(cli.root)
    if cli.json:
        cli.emit([info.to_json() for info in found])
        return
    for info in found:
        _print_task(cli, info)


def _print_task(cli: Invocation, info: TaskInfo) -> None:
    screen, place = cli.stdout, "built in"
    if info.origin != "builtin" and info.path:
        path = info.path.relative_to(cli.root) if info.origin == "project" else info.path
        place = f"{path}:{info.line + 1}"
    screen.gap()
    body = ", runs its own code" * info.has_body
    screen.line((info.name, "bold red" if info.problems else "bold"), (f"  {place}{body}", "dim"))
    if info.doc:
        screen.line("  ", " ".join(info.doc.partition("\n\n")[0].split()))
    width = max((len(each.name) for each in info.parameters), default=0)
    for each in info.parameters:
        name = (f"  {each.name:<{width}}  ", "cyan")
        if each.grant:
            folder = info.default_folder(each.name)
            words = each.grant.in_words()
            screen.line(name, "the workspace" if folder == "." else folder, f": {words}")
        else:
            default = repr(each.default) if each.plain else each.default
            screen.line(name, each.type, ("" if each.required else f" = {default}", "dim"))
    if info.returns not in ("str", "None", "Any"):
        screen.line(("  returns ", "dim"), info.returns)
    wide = reach(cli.root, info) if info.origin == "project" else []
    if wide and not consent.is_trusted(cli.root, info.path or "", info.data):
        screen.line((f"  Needs `shepherd-ls trust` to reach {', '.join(wide)}.", "yellow"))
    for line, _, message in info.problems:
        screen.line((f"  line {line + 1}: ", "red"), message)


def trust(
    ctx: typer.Context,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw all consent.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Only show what is asked for.")] = False,
) -> None:
    """Consent to this project's wider grants, settings and host code.

    Consent is to the files in `.shepherd` as they are now. One that changes needs it again.
    """
    cli = Invocation.of(ctx)
    if revoke and show:
        raise UsageError("Give only one of --revoke and --show.")
    if revoke:
        words = (
            "Withdrew your consent to" if consent.revoke(cli.root) else "No consent was given to"
        )
        if cli.json:
            cli.emit([])
        else:
            cli.stdout.line(f"{words} {cli.root}.")
        return
    files = consent.covered(cli.root)
    shown = described(cli.root, files)
    if files and not show:
        consent.grant(cli.root, files)  # The very bytes that are described below.
        shown = [each | {"trusted": True} for each in shown]
    if cli.json:
        cli.emit(shown)
    elif not files:
        cli.stdout.line(f"Nothing to consent to: {cli.root} has no files in {consent.FOLDER}.")
    else:
        _print_consent(cli.stdout, shown)
        if not show:
            cli.stdout.line(("Withdraw it with `shepherd-ls trust --revoke`.", "dim"))


def _print_consent(screen: Screen, files: list[FileConsent]) -> None:
    for file in files:
        state = ("trusted", "green") if file["trusted"] else ("not trusted", "yellow")
        screen.line((file["path"], "bold"), "  ", state)
        for words in file["asks"]:
            screen.line("  ", words)
        if not file["asks"]:
            screen.line(("  asks for nothing beyond the workspace", "dim"))
