"""Errors that stop a decision before it is recorded."""

from __future__ import annotations

from shepherd_ls.runtime.errors import ConflictError, ShepherdError, UsageError


class Refused(ShepherdError):
    """The parts are kept apart for a caller that had already changed other files, and so must
    word the outcome itself."""

    def __init__(self, cause: str, cure: str, outcome: str = "Nothing was written.") -> None:
        super().__init__(" ".join(filter(None, (cause, outcome, cure))))
        self.cause = cause
        self.cure = cure


class Conflict(Refused, ConflictError):
    """The user's text is in the way."""


class Unwritable(Refused, UsageError):
    """The disk, or the editor, cannot take the change."""


def cause_of(error: ShepherdError) -> str:
    return error.cause if isinstance(error, Refused) else str(error)
