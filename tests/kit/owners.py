"""Finding the background owners that a test has started."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest


def owners(folder):
    """The ids of those whose workspace is this folder or lies in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")[:-1]
            ours = len(words) > 3 and b"shepherd_ls.runtime.owner" in words[3]
            if ours and Path(os.fsdecode(words[-1])).is_relative_to(folder):
                found.append(int(process.name))
    return found


@pytest.fixture
def no_owner_left(tmp_path):
    """A test that fails midway must not leave its run going."""
    yield
    for owner in owners(tmp_path.resolve()):
        with suppress(ProcessLookupError):
            os.kill(owner, signal.SIGKILL)
