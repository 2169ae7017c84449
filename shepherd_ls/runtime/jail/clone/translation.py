"""A command on `clone`, where the user's files lie at other paths.

Only a path that the command uses as a file is respelled. Patterns and text stay as they are, and if
a program then opens one, the broker redirects the call. Where there is no broker, an inline program
is respelled too, since it would fail otherwise, and the output says so.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from shepherd_ls.runtime.jail.clone import redirection
from shepherd_ls.runtime.jail.clone.path_uses import Use, uses_in_scripts, uses_in_words
from shepherd_ls.runtime.jail.clone.paths import MARK, Spelling
from shepherd_ls.runtime.jail.clone.shell_syntax import Word
from shepherd_ls.runtime.jail.translation import Translation

_FULL = 512
"""A program that writes less at once has not been cut off by its buffer."""


class Respelled(Translation):
    def __init__(self, words: Sequence[str], spelling: Spelling, *, scripts: bool) -> None:
        """With `scripts`, the words are shell scripts that run one after the other."""
        self._spelling = spelling
        self._texts: set[bytes] = set()
        self._programs: set[bytes] = set()
        self._has_marked = False
        whole = b"\0".join(map(os.fsencode, words))
        paths = spelling.mentions(whole)
        uses = _uses(whole, set(paths), scripts=scripts) if paths else {}
        for start, use in uses.items():
            if use is Use.TEXT:
                self._texts.add(paths[start])
            elif use is Use.PROGRAM and not redirection.POSSIBLE:
                self._programs.add(paths[start])
        kept = {Use.TEXT, Use.PROGRAM} if redirection.POSSIBLE else {Use.TEXT}
        left = {start for start, use in uses.items() if use in kept}
        super().__init__(
            os.fsdecode(spelling.inward(whole, left)).split("\0") if paths else words,
        )
        self.redirected = redirection.POSSIBLE and bool(left)

    def shown(self, output: bytes) -> bytes:
        marked = self._spelling.mark_lookalikes(output, self._texts)
        self._has_marked |= marked != output
        return self._spelling.outward(marked)

    def unfinished(self, output: bytes) -> int:
        return self._spelling.unfinished(output) if len(output) >= _FULL else 0

    def notice(self) -> bytes:
        notice = b""
        if self._programs:
            notice += (
                b"\n[This jail works on a copy at another path, so %s in the inline program was "
                b"translated to its longer path there. Where it is meant as text, put it in a "
                b"file. For a temporary file, use $TMPDIR.]" % b", ".join(sorted(self._programs))
            )
        if self._has_marked:
            notice += (
                b"\n[This jail works on a copy at another path, and this output spells a path in "
                b"two ways. %s marks the one that names the copy.]" % MARK
            )
        return notice and notice + b"\n"


def _uses(whole: bytes, starts: set[int], *, scripts: bool) -> dict[int, Use]:
    words, at = [], 0
    for text in whole.decode("latin-1").split("\0"):  # One character for each byte.
        words.append(Word(text, list(range(at, at + len(text)))))
        at += len(text) + 1
    return (uses_in_scripts if scripts else uses_in_words)(words, starts)
