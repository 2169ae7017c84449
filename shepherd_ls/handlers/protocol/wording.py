"""The words that an editor shows for runs, files and hunks. An agent's text stays text."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from shepherd_ls.runtime.trace.details import ASK_USER

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.hunks.view import FileReview
    from shepherd_ls.runtime.summary import Summary
    from shepherd_ls.runtime.trace.details import Waiting

_UNSEEN = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NAMED_FILES = 6


def visible(text: str) -> str:
    """Spell out what would move a cursor, reorder a line, or not survive as UTF-8."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


@lru_cache(maxsize=1024)
def one_line(text: str, limit: int = 60) -> str:
    # VS Code turns `[words](command:...)` in a message into a button.
    line = visible(" ".join(text.split())).replace("](", "] (")
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced(lines: list[str], language: str = "") -> str:
    """A Markdown block that none of the lines can close."""
    body = "\n".join(map(visible, lines))
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def title(run: Summary) -> str:
    return f"“{one_line(run.title, 40)}”"


def summary(text: str) -> str:
    """A hunk's summary as the object of "proposes"."""
    return text if text.startswith("+") else f"to {one_line(text, 200)}"


def change(file: FileReview) -> str:
    """Such as "new binary file logo.png"."""
    noun = "binary file" if file.binary else "file"
    path = one_line(file.path, 120)
    words = {
        "added": f"new {noun} {path}",
        "deleted": f"deletion of {path}",
        "renamed": f"rename of {one_line(file.old_path or '', 120)} to {path}",
    }.get(file.change, f"{noun} {path}")
    return f"{words} (runs by itself)" if file.flagged else words


def changes(files: list[FileReview]) -> str:
    named = ", ".join(change(each) for each in files[:_NAMED_FILES])
    more = len(files) - _NAMED_FILES
    return f"{named} and {more} more" if more > 0 else named


def wait(run: Summary) -> str:
    is_question = run.waiting and run.waiting["effect"] == ASK_USER
    return f"{title(run)} waits for your {'answer' if is_question else 'approval'}:"


def request(waiting: Waiting) -> str:
    """What a waiting run asks for, with every argument."""
    if waiting["effect"] == ASK_USER:
        return one_line(waiting["input"]["question"], 2000)
    arguments = json.dumps(waiting["input"], ensure_ascii=False)
    return visible(f"{waiting['effect']} {arguments}")


def ending(run: Summary) -> str:
    parts = [f"{title(run)}: {run.status}."]
    undecided = (f for f in run.files if any(h.state in ("pending", "conflict") for h in f.hunks))
    if files := list(undecided):
        parts.append(f"To review: {changes(files)}.")
    if run.fired:
        parts.append(f"It ran {', '.join(run.fired)}.")
    if words := run.error or run.result:
        parts.append(words if isinstance(words, str) else json.dumps(words, ensure_ascii=False))
    elif not (run.files or run.fired):
        parts.append("No changes.")
    return " ".join(parts)
