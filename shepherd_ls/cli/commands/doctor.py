"""The `doctor` command."""

from __future__ import annotations

import os
from typing import Annotated, Any

import typer

from shepherd_ls import __version__
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.terminal import Part, Screen
from shepherd_ls.runtime.doctor import examine
from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.settings import Settings


def doctor(
    ctx: typer.Context,
    self_test: Annotated[
        bool,
        typer.Option(
            "--self-test",
            help="Try the jail's refusals and your tools on scratch files, and print a report "
            "to attach to a bug.",
        ),
    ] = False,
) -> int:
    """Say which jail this host gives, what its runs will see, and how to cure each problem.

    Exits with 1 if no run can start here, or if a check of the self-test fails.
    """
    cli = Invocation.of(ctx)
    report = examine(cli.workspace)
    if self_test:
        from shepherd_ls.runtime.self_test import report as tested

        try:
            settings = cli.workspace.settings
        except ShepherdError:  # It may be the very thing that the user cannot make sense of.
            settings = Settings()
        report = {"version": __version__} | tested.self_test(report, settings, cli.stderr.status)
        cli.stderr.clear_status()
    if cli.json:
        cli.emit(report)
    elif self_test:
        _print_self_test(cli.stdout, report)
    else:
        _print(cli.stdout, report)
    return 0 if report["ok"] else 1


def _print(screen: Screen, report: dict[str, Any]) -> None:
    def fact(name: str, *parts: Part) -> None:
        screen.line((f"{name:<11}", "dim"), *parts)

    fact("System", report["system"])
    fact("Workspace", report["workspace"])
    fact("Store", report["store"])
    if report["backend"]:
        fact("Jail", (report["backend"], "bold green"), f". {report['why']}")
        for each in report["backends"]:
            if each["problem"]:
                fact("", (f"{each['name']}: {each['problem']}", "dim"))
    else:
        fact("Jail", ("none", "bold red"))
    if report["landlock"] is not None:
        fact("Landlock", f"version {report['landlock']}" if report["landlock"] else "missing")
    if report["criu"]["works"]:
        fact("Processes", "forks restore them, memory included: CRIU works")
    elif report["backend"]:
        fact("Processes", "forks start them again. ", (report["criu"]["problem"], "dim"))
    fact("Network", ", ".join(report["network"]) or "off, unless a task's grants name hosts")
    model = report["model"]
    state = "a key is set" if model["key"] else ""
    if model["ready"] and not state:
        state = "on your own server" if model["base_url"] else "its sign-in is tried by a run"
    fact("Model", f"{model['name']} ({model['provider']})", ", ", state or ("not set up", "yellow"))
    _print_toolchains(screen, report["toolchains"])
    sections = (
        ("The jail stops", "stops", "green"),
        ("It leaves open", "gaps", "yellow"),
        ("To put right", "problems", "red"),
    )
    for title, key, style in sections:
        if report[key]:
            screen.gap()
            screen.line((title, "bold"))
            for line in report[key]:
                screen.line(("  - ", style), line)
    for each in report["backends"]:
        # Nobody needs `clone` where `overlay` works.
        if each["cures"] and report["backend"] != "overlay":
            _print_cures(screen, each["name"], each["cures"])


def _print_cures(screen: Screen, backend: str, cures: list[dict[str, Any]]) -> None:
    screen.gap()
    screen.line((f"To get `{backend}` here", "bold"))
    for cure in cures:
        screen.line(("  - ", "cyan"), cure["cause"])
        screen.line(f"    {cure['where']}{':' if cure['commands'] else '.'}")
        for line in cure["commands"]:
            screen.line(f"      {line}")
        screen.line(("    The cost: ", "yellow"), cure["cost"])


def _print_self_test(screen: Screen, report: dict[str, Any]) -> None:
    user = "as root" if report["root"] else "as an ordinary user"
    landlock = "" if report["landlock"] is None else f", Landlock {report['landlock'] or 'missing'}"
    screen.line(f"shepherd-ls {report['version']}, {report['python']}, {user}")
    screen.line(f"{report['system']}, {report['machine']}{landlock}")
    for backend in report["backends"]:
        screen.gap()
        screen.line((backend["name"], "bold"))
        if backend["problem"]:
            screen.line(f"  Not tried. {backend['problem']}")
        for group, checks in backend["checks"].items():
            others = [check for check in checks if check["outcome"] != "passed"]
            screen.line(f"  {group}: {len(checks) - len(others)} of {len(checks)} passed")
            for check in others:
                style = "bold red" if check["outcome"] == "failed" else "yellow"
                screen.line("    ", (check["outcome"], style), f": {check['name']}")
                screen.lines(check["detail"], "      ", "dim")
    screen.gap()
    for problem in report["problems"]:
        screen.line(problem)
    screen.line(("No check failed.", "green") if report["ok"] else ("The self-test failed.", "red"))


def _print_toolchains(screen: Screen, toolchains: dict[str, Any]) -> None:
    lines = [
        (row["name"], row[key], how)
        for row in toolchains["rows"]
        for key, how in (("caches", "copy-on-write"), ("configs", "without credentials"))
    ]
    lines.append(("Programs", toolchains["readable"], "read-only"))
    lines.append(("Credentials", toolchains["hidden"], "hidden"))
    home = os.path.realpath(os.path.expanduser("~")) + "/"
    if lines := [line for line in lines if line[1]]:
        screen.gap()
        screen.line(("Beside the system's folders, runs in this project see", "bold"))
    for name, paths, how in lines:
        short = (
            f"~/{path.removeprefix(home)}" if path.startswith(home) else path for path in paths
        )
        screen.line(("  - ", "cyan"), name, (f", {how}: ", "dim"), ", ".join(short))
