"""What a backend gives a cell's first process to work with."""

from __future__ import annotations

from collections.abc import Callable

from shepherd_ls.runtime.jail.launcher.broker.renames import Renames
from shepherd_ls.runtime.jail.launcher.criu.imager import Imager


class Facilities:
    def __init__(
        self,
        imager: Imager | None = None,
        renames: Renames | None = None,
        redirected: Callable[[Callable[[], int]], int] = lambda start: start(),
    ) -> None:
        self.imager = imager
        self.renames = renames
        self.redirected = redirected
        """Calls a function so that the program that it starts has its paths redirected."""
