"""The `gc` command."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import asdict
from typing import Annotated, Any

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.storage import vanished as gone
from shepherd_ls.runtime.storage.usage import Meter
from shepherd_ls.runtime.trace.wording import count

_UNITS = "KMGT"
_PARTS = {
    "frozen": "the copy of your files that all runs share",
    "runs": "what runs changed",
    "work": "work folders",
    "trace": "the trace",
    "total": "in all",
}
_REASONS = {
    "running": "still running",
    "pending": "with hunks to accept or discard",
    "accepted": "accepted within the last day, which an editor can still undo",
    "effects": "with an undo of an effect still owed",
    "recent": "without changes, less than a day old (--everything drops those)",
    "damaged": "damaged (--everything drops those)",
    "needed": "needed by a fork, by another run or by a reader",
    "within limits": "within the limits given",
}


def gc(
    ctx: typer.Context,
    older_than: Annotated[
        float | None,
        typer.Option("--older-than", metavar="DAYS", help="Only runs untouched for this long."),
    ] = None,
    max_size: Annotated[
        str | None,
        typer.Option("--max-size", metavar="SIZE", help="Oldest first, until it fits, as in 2GB."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--everything", help="Also recent runs with no changes.")
    ] = False,
    vanished: Annotated[
        bool, typer.Option("--vanished", help="Also the stores of folders that no longer exist.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what is used and what would go.")
    ] = False,
) -> None:
    """Drop settled runs, and show what the store takes. A pending proposal always stays."""
    cli = Invocation.of(ctx)
    collected = cli.workspace.gc(
        older_than_days=older_than,
        max_bytes=None if max_size is None else _bytes(max_size),
        everything=everything,
        dry_run=dry_run,
    )
    usage = cli.workspace.usage()
    report = {
        **asdict(collected),
        "store": str(cli.workspace.store.path),
        "usage": {**asdict(usage), "total": usage.total},
        "vanished": [
            {
                "workspace": str(store.root),
                "bytes": Meter().add(store.path),
                "removed": vanished and not dry_run and gone.remove(store),
            }
            for store in gone.vanished()
        ],
    }
    if cli.json:
        cli.emit(report)
    else:
        _print(cli.stdout, report, dry_run=dry_run)


def _print(screen: Screen, report: dict[str, Any], *, dry_run: bool) -> None:
    runs, freed = count(len(report["dropped"]), "settled run"), _size(report["freed"])
    screen.line(
        f"Would drop {runs} and free about {freed}."
        if dry_run
        else f"Dropped {runs} and freed {freed}."
    )
    if report["deferred"]:
        screen.line(("More may be freed once no run is at work.", "dim"))
    for reason, number in Counter(report["kept"].values()).most_common():
        screen.line(f"  Kept {count(number, 'run')}: {_REASONS[reason]}")
    screen.gap()
    screen.line((report["store"], "bold"))
    for part, words in _PARTS.items():
        screen.line(f"{_size(report['usage'][part]):>10}  ", (words, "dim"))
    if report["vanished"]:
        screen.gap()
        screen.line(("Stores of folders that no longer exist", "bold"))
    for each in report["vanished"]:
        state = "removed" if each["removed"] else "kept; --vanished removes it unless it is in use"
        screen.line(f"{_size(each['bytes']):>10}  ", each["workspace"], (f"  {state}", "dim"))


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([KMGT])(I?))?B?", text.strip().upper())
    if not match:
        raise UsageError(f"{text!r} is not a size. Write it as 500MB or 2GB.")
    power = _UNITS.index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _size(size: int) -> str:
    for power, unit in reversed(list(enumerate(_UNITS, 1))):
        if size >= 1000**power:
            return f"{size / 1000**power:.1f} {unit}B"
    return f"{size} B"
