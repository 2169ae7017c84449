"""Where the agent is: the machine, Git, the hosts that it may reach and what is hidden from it.

It is worked out once and stored in the run's first step, so every fork sends the same words. It
follows the prompt, since the system prompt is cached across the runs of a project.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.tools.guides import guides_on_the_way, quoted
from shepherd_ls.runtime.tools.refusals import hiding
from shepherd_ls.runtime.trace.payloads import Start
from shepherd_ls.runtime.trace.wording import some

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
}
_STATUS = ("git", "--no-optional-locks", "-c", "color.status=false", "status", "--short", ".")
_STATUS_SECONDS = 3
_MOST = 20


def outline(root: Path, policy: Policy, settings: Settings) -> str:
    """What is known before the user's files are frozen."""
    hosts, system = list(dict.fromkeys((*settings.network, *policy.hosts))), os.uname()
    lines = [
        f"The project's root is {root}, on {system.sysname} ({system.machine}).",
        f"The date is {date.today()}.",
        _head(Repository.around(root)),
        f"The network is closed but for: {', '.join(hosts)}." if hosts else "No host is allowed.",
    ]
    if "registries" in hosts:
        lines[-1] += " `registries` stands for the public package registries."
    return _listed("Where you are, as the run starts:", lines)


def situated(start: Start, jail: Jail, base: Snapshot, near: Sequence[str]) -> Start:
    """Add what only the frozen files can tell. `near` are the paths that the user is at."""
    jail.load(base, base, Live())
    secrets = [tree.outer(path) for tree in base.trees for path in tree.secrets]
    lines = list(_status(jail))
    if hidden := [path for path in secrets if hiding(jail, path)]:
        lines.append(f"The user has these secrets, which the jail hides: {some(hidden, _MOST)}.")
    guides = guides_on_the_way(jail.layer_store, base, near)
    parts = [_listed(start.situation, lines), *(quoted(*each) for each in guides.items())]
    return replace(start, situation="\n\n".join(parts), guides=list(guides))


def _listed(head: str, lines: Sequence[str]) -> str:
    return readable(os.fsencode("\n- ".join([head, *lines])))


def _head(repository: Repository | None) -> str:
    if repository is None:
        return "It is not in a Git repository."
    head = os.fsdecode(read_small(repository.git / "HEAD", 4096) or b"").strip()
    branch = head.removeprefix("ref: refs/heads/")
    if branch == ".invalid":  # The references are in a table that only Git reads.
        place = "It is in a Git repository"
    else:
        place = f"Git is on the branch {branch}" if branch != head else "Git's HEAD is detached"
    doing = (what for name, what in _UNDER_WAY.items() if os.path.lexists(repository.git / name))
    return place + "".join(f", in the middle of a {what}" for what in dict.fromkeys(doing)) + "."


def _status(jail: Jail) -> Iterator[str]:
    """Git runs in the jail, as ever. If it is slow or fails, nothing is claimed."""
    if Repository.around(jail.root) is None:
        return
    script = '"$@" >&3'
    outcome = jail.run(["/bin/sh", "-c", script, "sh", *_STATUS], watch=Watch(_STATUS_SECONDS))
    if outcome.exit_code or outcome.timed_out:
        return
    rows = [row for row in readable(outcome.channel).splitlines() if not hiding(jail, row[3:])]
    more = [f"and {len(rows) - _MOST:,} more"] if len(rows) > _MOST else []
    if rows:
        yield "\n  ".join(["The user's uncommitted changes:", *rows[:_MOST], *more])
    else:
        yield "The user has no uncommitted changes."
