"""The colours and the words that only the terminal needs."""

from __future__ import annotations

import time

from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.wording import Tone

STYLES = {
    "running": "cyan",
    "waiting": "yellow",
    "done": "green",
    "failed": "red",
    "stopped": "yellow",
    "interrupted": "yellow",
    "pending": "yellow",
    "partial": "yellow",
    "accepted": "green",
    "discarded": "dim",
    "conflict": "bold red",
}
"""Of a run's status, and of a file's or a hunk's state."""
TONES: dict[Tone, str] = {
    "plain": "cyan",
    "muted": "dim",
    "user": "bold",
    "good": "green",
    "warn": "yellow",
    "bad": "red",
}


def hosts(tool: payloads.Tool, *, allowed: bool) -> list[str]:
    found = (f"{it['host']}:{it['port']}" for it in tool.network if it["allowed"] == allowed)
    return list(dict.fromkeys(found))


def age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "just now"
