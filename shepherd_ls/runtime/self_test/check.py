"""One line of the self-test's report."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    outcome: Literal["passed", "failed", "not tried"]
    detail: str = ""
