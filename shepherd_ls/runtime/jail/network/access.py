"""What one jail may reach at this moment, and the record of what it asked for."""

from __future__ import annotations

import math
import shlex
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.jail.network.hosts import REGISTRIES, Hosts, spell
from shepherd_ls.runtime.jail.network.record import Connection
from shepherd_ls.runtime.settings import config_home

_MAX_RECORDS = 1000


@dataclass(frozen=True)
class Refusal:
    cause: str
    entry: str
    """What the user would allow to lift it."""

    @staticmethod
    def of(record: Connection) -> Refusal:
        """A record of format 1 names neither."""
        usual = Refusal.unlisted(record["host"], record["port"])
        return Refusal(record.get("cause", usual.cause), record.get("entry", usual.entry))

    @staticmethod
    def unlisted(host: str, port: int) -> Refusal:
        entry = "registries" if spell(host, port) in REGISTRIES else spell(host, port)
        return Refusal(f"{host}:{port} is not an allowed host", entry)

    def command(self, run: str) -> str:
        return shlex.join(("shepherd-ls", "allow", run, self.entry))

    def cure(self, run: str = "RUN") -> str:
        return f"{self.cause}. To allow it, run `{self.command(run)}`"


class Access:
    """Any thread may use it."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._granted = tuple(entries)
        self._lent: tuple[str, ...] = ()
        self._later: Callable[[], Iterable[str]] = tuple
        self._asked = -math.inf
        self._asking = threading.Lock()
        self._mutex = threading.Lock()
        self._records: list[Connection] = []
        self._hosts = Hosts(self._granted)
        self.on_refusal: Callable[[Refusal], None] = lambda _: None
        """Hears at once of the first refusal of each host and port in a step."""

    def follow(self, later: Callable[[], Iterable[str]]) -> None:
        """`later` gives what the user has allowed beyond the grants, from whichever process."""
        self._later, self._asked = later, -math.inf

    def lend(self, entry: str | None) -> None:
        """Allow one server of the host's own, in place of the last."""
        self._lent = (entry,) if entry else ()
        self.refresh()

    def refresh(self, within: float = 0) -> Hosts:
        """The allowed hosts, as they were at most that many seconds ago."""
        with self._asking:  # Else an older answer could be the last to be kept.
            if (now := time.monotonic()) - self._asked >= within:
                self._asked = now
                with suppress(ShepherdError):  # With no store to ask, what was allowed stays so.
                    self._hosts = Hosts((*self._granted, *self._lent, *self._later()))
            return self._hosts

    def allows(self, host: str, port: int) -> bool:
        return self.refresh().allows(host, port)

    def passed(self, host: str, port: int) -> None:
        self._record({"host": host, "port": port, "allowed": True})

    def passed_port(self, address: str, port: int) -> None:
        """Once for a step, since a pool of database connections would fill the record."""
        self._record({"host": address, "port": port, "allowed": True}, once=True)

    def refused(self, host: str, port: int, refusal: Refusal) -> str:
        """Record it. Returns the words for whoever asked."""
        cure = (
            f'{refusal.cure()}, or add "{refusal.entry}" to the `network` list in '
            f"{config_home() / 'config.toml'} or to the task's grants."
        )
        record = Connection(
            host=host, port=port, allowed=False, cure=cure, cause=refusal.cause, entry=refusal.entry
        )
        if self._record(record):
            self.on_refusal(refusal)
        return cure

    def refused_port(self, address: str, port: int) -> None:
        """A direct connection to a server of the user's."""
        entry = spell(address, port)
        cause = f"{entry} is a server outside the jail, and is not allowed"
        self.refused(address, port, Refusal(cause, entry))

    def withdraw(self, address: str, port: int) -> None:
        """It turned out that the jail was waiting for a server of its own."""
        with self._mutex:
            self._records = [
                each
                for each in self._records
                if (each["host"], each["port"], each["allowed"]) != (address, port, False)
            ]

    def take_records(self) -> list[Connection]:
        with self._mutex:
            records, self._records = self._records, []
        return records

    def _record(self, record: Connection, *, once: bool = False) -> bool:
        """Returns whether it is the first of its kind."""
        with self._mutex:
            count, new = len(self._records), record not in self._records
            if kept := count < (2 * _MAX_RECORDS if new else 0 if once else _MAX_RECORDS):
                self._records.append(record)
        return new and kept
