"""Apple's developer tools, reached without their stubs.

On macOS, /usr/bin/git, make, cc and python3 only ask `xcrun` for the real program. That needs a
cache in the user's temporary folder, which a jail cannot write, and it complains on every call.
"""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

_PROGRAMS = ("Toolchains/XcodeDefault.xctoolchain/usr/bin", "usr/bin")
_SDKS = ("SDKs/MacOSX.sdk", "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk")


class DeveloperTools(NamedTuple):
    readable: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    """The folders to search just before /usr/bin."""
    sdk: str | None = None
    """A compiler that `xcrun` did not start needs this as $SDKROOT."""

    @staticmethod
    def within(folder: str) -> DeveloperTools:
        """`folder` is that of Xcode or of the Command Line Tools."""
        programs, sdks = (
            tuple(filter(os.path.isdir, (f"{folder}/{name}" for name in names)))
            for names in (_PROGRAMS, _SDKS)
        )
        whole = folder.removesuffix("/Contents/Developer")  # Xcode's tools load its frameworks.
        return DeveloperTools((whole,) if programs else (), programs, next(iter(sdks), None))


@cache
def developer_tools() -> DeveloperTools:
    if sys.platform == "darwin":
        command = ["/usr/bin/xcode-select", "--print-path"]
        chosen = subprocess.run(command, capture_output=True, check=False)
        if chosen.returncode == 0:
            return DeveloperTools.within(os.fsdecode(chosen.stdout).rstrip("\n"))
    return DeveloperTools()
