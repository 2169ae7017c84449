"""The user's own Git, run on the host. Only a commit that they ask for does that."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shepherd_ls.runtime.errors import CommitError
from shepherd_ls.runtime.jail.output import readable

# Started from a hook or an alias, we inherit variables that name some other repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
_LAST_LINES = 30


@dataclass(frozen=True)
class Git:
    top: Path
    index: Path | None = None
    """An index file to use in place of the repository's."""

    def run(self, *words: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Its output. A failure raises `CommitError` with what Git and the hooks printed."""
        given = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
        if self.index:
            given["GIT_INDEX_FILE"] = str(self.index)
        try:
            done = subprocess.run(
                ["git", *words],
                cwd=self.top,
                env=given | dict(env or {}),
                input=stdin,
                capture_output=True,
                check=False,
            )
        except FileNotFoundError as error:
            raise CommitError("Committing needs `git`, which is not on PATH.") from error
        if done.returncode:
            lines = readable(done.stdout + done.stderr).strip().splitlines()[-_LAST_LINES:]
            raise CommitError(f"`git {words[0]}` failed.", "\n".join(lines))
        return done.stdout

    def line(self, *words: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*words, stdin=stdin)).strip()
