"""Words for a hunk beyond its diff: a line to know it by, and what a diff cannot show."""

from __future__ import annotations

import codecs

from shepherd_ls.runtime.review.hunks.cut import Hunk
from shepherd_ls.runtime.review.hunks.diff import Lines

_EXCERPT = 80


def excerpt(hunk: Hunk) -> str:
    """Its first new line that is not blank; failing that, the first such old one."""
    old, new = hunk.shown
    return next((line.strip()[:_EXCERPT] for line in (*new, *old) if line.strip()), "")


def label(hunk: Hunk) -> str:
    """What changes although no editor draws it. Empty if there is nothing of the kind."""
    if hunk.kind != "text" or not (hunk.old and hunk.new):
        return ""
    words = []
    was, now = _endings(hunk.old), _endings(hunk.new)
    if was and now and was != now:
        words.append(f"line endings {was} to {now}")
    for what, old, new in (
        (
            "byte order mark",
            *(each[0].startswith(codecs.BOM_UTF8) for each in (hunk.old, hunk.new)),
        ),
        ("final newline", *(each[-1].endswith(b"\n") for each in (hunk.old, hunk.new))),
    ):
        if old != new:
            words.append(f"{what} {'added' if new else 'removed'}")
    if not words and b"".join(hunk.old).split() == b"".join(hunk.new).split():
        return "whitespace only"
    return ", ".join(words)


def _endings(lines: Lines) -> str:
    kinds = {"CRLF" if line.endswith(b"\r\n") else "LF" for line in lines if line.endswith(b"\n")}
    return "mixed" if len(kinds) > 1 else "".join(kinds)
