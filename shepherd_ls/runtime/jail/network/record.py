"""A connection as a step stores it."""

from typing import NotRequired, TypedDict


class Connection(TypedDict):
    host: str
    port: int
    allowed: bool
    cure: NotRequired[str]
    cause: NotRequired[str]
    entry: NotRequired[str]
    """What the user would allow to lift the refusal."""
