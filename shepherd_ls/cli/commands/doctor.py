"""The `doctor` command."""

from __future__ import annotations

import os
from typing import Any

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.terminal import Part, Screen
from shepherd_ls.runtime.doctor import examine


def doctor(ctx: typer.Context) -> int:
    """Say which jail this host gives, what its runs will see, and how to cure each problem.

    Exits with 1 if no run can start here.
    """
    cli = Invocation.of(ctx)
    report = examine(cli.workspace)
    if cli.json:
        cli.emit(report)
    else:
        _print(cli.stdout, report)
    return 0 if report["ok"] else 1


def _print(screen: Screen, report: dict[str, Any]) -> None:
    def fact(name: str, *parts: Part) -> None:
        screen.line((f"{name:<11}", "dim"), *parts)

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
