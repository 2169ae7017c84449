"""The hosts that a run was refused, and those that the user has allowed it since.

An allowance is a fact about the run, not a step: a revert keeps it, and a fork starts with a copy.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypedDict

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import RunGone
from shepherd_ls.runtime.jail.network.access import Refusal
from shepherd_ls.runtime.jail.network.hosts import Hosts, split
from shepherd_ls.runtime.trace.details import Details, from_json
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step

_MOST = 5


class RefusedHost(TypedDict):
    host: str
    """What to pass to `allow`."""
    reason: str


def allowed(log: Log) -> list[str]:
    """Its own, its project's, and those of the run that it is an attempt for."""
    details = _details(log.record().stored)
    found = [*details.allowed, *trust.allowed_hosts(log.store.root)]
    if details.attempt_of:
        with suppress(RunGone):
            found += _details(Log(log.store, details.attempt_of).record().stored).allowed
    return found


@lru_cache(maxsize=16)
def _details(stored: str) -> Details:
    """A live cell asks several times a second, and the details may be long."""
    return from_json(Details, json.loads(stored))


def refusals(log: Log, steps: Sequence[Step]) -> list[Refusal]:
    """The latest few that still stand, one for each entry that would lift them."""
    standing: dict[tuple[str, int], Refusal] = {}
    for step in steps:
        for record in getattr(step.payload, "network", ()) if step.active else ():
            standing.pop(key := (record["host"], record["port"]), None)
            if not record["allowed"]:
                standing[key] = Refusal.of(record)
    if not standing:
        return []
    hosts, found = Hosts(allowed(log)), {}
    for (host, port), refusal in standing.items():
        named = None if refusal.entry == "registries" else split(refusal.entry)
        if not hosts.allows(named[0] if named else host, port):
            found[refusal.entry] = refusal
    return list(found.values())[-_MOST:]
