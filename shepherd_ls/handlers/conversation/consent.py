"""Asking for the user's consent to a project's files, and taking it, with no terminal."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from shepherd_ls.handlers.conversation.items import Item, action
from shepherd_ls.runtime import trust
from shepherd_ls.runtime.consent import FileConsent, described
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.store import digest


def request(root: Path, folder: str) -> Item | None:
    """None if no file asks for more than it has. Consent covers all files, so all are listed."""
    files = trust.covered(root)
    try:
        found = described(root, files)
    except UsageError:  # Settings that cannot be read ask for nothing, and are reported by a run.
        return None
    if not any(each["asks"] and not each["trusted"] for each in found):
        return None
    return Item(
        "trust",
        "trust",
        "This project asks for your consent",
        "\n".join(f"{each['path']} {words}" for each in found for words in each["asks"]),
        tone="warn",
        state="waiting",
        files=list(files),
        actions=[action("Trust these files", "trust", folder=folder, digest=_digest(files))],
    )


def grant(root: Path, seen: str | None) -> list[FileConsent]:
    """`seen` ties the consent to the bytes that the request described."""
    files = trust.covered(root)
    if seen not in (None, _digest(files)):
        raise UsageError(
            f"The files in {trust.FOLDER} have changed since you were asked. Read them again."
        )
    found = described(root, files)
    if files:
        trust.grant(root, files)
    return [each | {"trusted": True} for each in found]


def _digest(files: Mapping[str, bytes]) -> str:
    return digest(ascii([(path, digest(data)) for path, data in files.items()]).encode())
