"""What a run installed stays in the jail, so accepting a manifest leaves the user out of step."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.toolchains.sync import sync_advice
from shepherd_ls.runtime.review.apply.plan import Plan
from shepherd_ls.runtime.settings import load_settings


def sync_commands(root: Path, done: Iterable[Plan]) -> list[str]:
    """What to run in the workspace after these decisions."""
    accepts = (plan for plan in done if plan.kind == "accept" and plan.undoes is None)
    if not (paths := [edit.path for plan in accepts for edit in plan.edits]):
        return []
    try:
        settings = load_settings(root)
    except UsageError:  # The accept is done, and may itself have brought unconsented settings.
        settings = None
    return sync_advice(root, paths, settings)


def sync_sentence(commands: list[str]) -> str:
    return f"To sync, run in the workspace: {' && '.join(commands)}"
