"""Steps, counts and times, in few words."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, assert_never

from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.step import Step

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


class Headline(NamedTuple):
    label: str
    text: str
    style: str


def headline(step: Step) -> Headline:
    it = step.payload
    match it:
        case payloads.Start():
            return Headline("start", it.task, "bold")
        case payloads.Model():
            return Headline("model", it.text, "magenta")
        case payloads.ToolRequest():
            return Headline("request", f"{it.tool}: {tool_input(it.input)}", "dim")
        case payloads.Tool():
            return Headline(it.tool, tool_input(it.input), "red" if it.exit_code else "cyan")
        case payloads.Note():
            return Headline("note", it.text, "yellow")
        case payloads.Restore():
            text = "; ".join(filter(None, (*it.commands, it.reason)))
            return Headline(it.how, text, "yellow")
        case payloads.FollowUp():
            return Headline("follow-up", it.prompt, "bold")
        case payloads.Compact():
            return Headline("compact", "the conversation was summarised", "dim")
        case payloads.Verdict():
            return Headline("verdict", f"{it.verdict} at step {it.on}: {it.reason}", "bold yellow")
        case payloads.Effect():
            text = f"{it.effect} {it.state.replace('_', ' ')}: {it.reason or tool_input(it.input)}"
            return Headline("effect", text, "red" if "failed" in it.state else "yellow")
        case payloads.Revert():
            text = ": ".join(filter(None, (f"to step {it.to}", it.reason)))
            return Headline("revert", text, "bold yellow")
        case payloads.Accept():
            return Headline("accept", count(len(it.hunks), "hunk"), "green")
        case payloads.Discard():
            return Headline("discard", count(len(it.hunks), "hunk"), "yellow")
        case payloads.Undo():
            return Headline("undo", f"step {it.of}", "yellow")
        case payloads.Comment():
            return Headline("comment", f"{it.path}: {it.text or 'removed'}", "yellow")
        case payloads.Amend():
            undone = "" if it.undoes is None else f", taking back step {it.undoes}"
            return Headline("amend", it.path + undone, "yellow")
        case _:
            assert_never(it)


def tool_input(values: Mapping[str, Any]) -> str:
    """The part of a tool's input that says most."""
    if isinstance(task := values.get("task"), str):
        rest = {name: value for name, value in values.items() if name != "task"}
        return f"{task} {json.dumps(rest, ensure_ascii=False)}" if rest else task
    for keys in (("command",), ("pattern", "path"), ("source", "destination"), ("path",)):
        if isinstance(values.get(keys[0]), str):
            text = " ".join(str(values[key]) for key in keys if key in values)
            return text.strip().replace("\n", " ↵ ")
    return json.dumps(values, ensure_ascii=False) if values else ""


def hosts(tool: payloads.Tool, *, allowed: bool) -> list[str]:
    found = (f"{it['host']}:{it['port']}" for it in tool.network if it["allowed"] == allowed)
    return list(dict.fromkeys(found))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names) if rest <= 0 else f"{', '.join(names[:most])} and {rest:,} more"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def age(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "just now"


def tokens(usage: Mapping[str, Any] | None) -> str:
    """Such as `12.4k in (93% cached), 310 out`; empty if no model was called."""
    usage = usage or {}
    taken = sum(usage.get(key, 0) for key in ("input", "cache_read", "cache_write"))
    if not taken and not usage.get("output"):
        return ""
    share = usage.get("cache_read", 0) * 100 // taken if taken else 0
    return f"{_short(taken)} in ({share}% cached), {_short(usage.get('output', 0))} out"


def _short(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1e6:.2f}M"
