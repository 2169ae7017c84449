"""Steps, counts and times in few words. Every client shows these, so that none can disagree."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, assert_never

from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.details import Rank
from shepherd_ls.runtime.trace.usage import usage_of

Tone = Literal["plain", "muted", "user", "good", "warn", "bad"]
_LONGEST = 300
_SUBJECTS = ("cmd", "file_path", "filePath", "description", "url", "title", "input")
"""What external agents call the main input of their tools."""
_PATHS = ("path", "file_path", "filePath")


@dataclass(frozen=True)
class Headline:
    label: str
    text: str
    tone: Tone = "plain"
    outcome: str = ""
    """What went wrong with a call: `exit 2`, `refused` or `interrupted`."""
    tokens: str = ""
    """What the model was sent and gave back, and what that cost."""

    def brief(self) -> Headline:
        """With its text on one line, and no longer than a row could show."""
        line = " ".join(self.text[: _LONGEST * 4].split())
        return replace(self, text=line if len(line) <= _LONGEST else f"{line[: _LONGEST - 1]}…")


def headline(it: p.Payload) -> Headline:
    match it:
        case p.Start():
            return Headline("start", it.task, "muted")
        case p.Model():
            return Headline("model", it.text, "muted", tokens=tokens(usage_of([it])))
        case p.ToolRequest():
            return Headline("request", f"{it.tool}: {subject(it)}", "muted")
        case p.Tool():
            return _call(it)
        case p.Note():
            return Headline("note", it.text, "user" if it.author == "user" else "muted")
        case p.Answer():
            return Headline("answer", it.text, "user")
        case p.Retry():
            return Headline("retry", it.cause, "warn")
        case p.Restore():
            return Headline(it.how, "; ".join(filter(None, (*it.commands, it.reason))), "muted")
        case p.FollowUp():
            return Headline("follow-up", it.prompt, "user")
        case p.Compact():
            text = it.reason or "the conversation was summarised"
            return Headline("compact", text, "muted", tokens=tokens(usage_of([it])))
        case p.Verdict():
            return Headline("verdict", _because(f"{it.verdict} at step {it.on}", it.reason), "warn")
        case p.Effect():
            text = f"{it.effect} {it.state.replace('_', ' ')}"
            tone: Tone = "bad" if it.state in ("failed", "undo_failed", "denied") else "warn"
            return Headline("effect", _because(text, it.reason or tool_input(it.input)), tone)
        case p.Revert():
            return Headline("revert", _because(f"to step {it.to}", it.reason), "warn")
        case p.Accept() | p.Discard():
            text = f"{count(len(it.hunks), 'hunk')} in {some(it.files)}"
            return Headline(it.kind, text, "good" if isinstance(it, p.Accept) else "user")
        case p.Undo():
            return Headline("undo", f"step {it.of}", "user")
        case p.Comment():
            return Headline("comment", f"{it.path}: {it.text or 'removed'}", "user")
        case p.Amend():
            undone = "" if it.undoes is None else f", taking back step {it.undoes}"
            return Headline("amend", it.path + undone, "user")
        case _:
            assert_never(it)


def _call(it: p.Tool) -> Headline:
    text, status = subject(it), f"exit {it.exit_code}" if it.exit_code else ""
    if it.interrupted:
        return Headline(it.tool, text, "warn", "interrupted")
    if it.refused:
        return Headline(it.tool, text, "warn", ", ".join(filter(None, ("refused", status))))
    return Headline(it.tool, text, "bad" if status else "plain", status)


def _because(words: str, reason: str) -> str:
    return f"{words}: {reason}" if reason else words


def subject(it: p.ToolRequest | p.Tool) -> str:
    return it.subject or tool_input(it.input)


def relative_subject(values: Mapping[str, Any], root: str) -> str:
    """What `tool_input` says with paths from the workspace's top; empty if that is no different.

    External agents name files by their whole paths, of which a narrow row shows only the start.
    """
    paths = {
        key: "." if value == root else value.removeprefix(f"{root}/")
        for key in _PATHS
        if isinstance(value := values.get(key), str)
    }
    text = tool_input({**values, **paths})
    return "" if text == tool_input(values) else text


def tool_input(values: Mapping[str, Any]) -> str:
    """The part of a tool's input that says most."""
    if isinstance(task := values.get("task"), str):
        rest = {name: value for name, value in values.items() if name != "task"}
        return f"{task} {json.dumps(rest, ensure_ascii=False)}" if rest else task
    if values.keys() == {"step", "reason"}:
        return f"to step {values['step']}: {values['reason']}"
    if patched := re.findall(r"(?m)^\*\*\* \w+ File: (.+)", str(values.get("input"))):
        return some(patched)
    for keys in (
        ("command",),
        ("pattern", "path"),
        ("glob", "path"),
        ("source", "destination"),
        ("path",),
        *((key,) for key in _SUBJECTS),
        ("question",),
    ):
        if isinstance(values.get(keys[0]), str):
            text = " ".join(str(values[key]) for key in keys if key in values)
            return text.strip().replace("\n", " ↵ ")
    return json.dumps(values, ensure_ascii=False) if values else ""


def standing(attempt: int | None, rank: Rank | None) -> str:
    """Such as `Attempt 2: rank 1, passed`."""
    name = f"Attempt {attempt or ''}".strip()
    if rank is None:
        return name
    failure = "not checked" if rank["exit_code"] is None else f"failed (exit {rank['exit_code']})"
    return f"{name}: rank {rank['rank']}, {'passed' if rank['passed'] else failure}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names) if rest <= 0 else f"{', '.join(names[:most])} and {rest:,} more"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def tokens(usage: Mapping[str, Any] | None) -> str:
    """Such as `12.4k in (93% cached), 310 out, $0.14`; empty if no model was called."""
    usage = usage or {}
    taken = sum(usage.get(key, 0) for key in ("input", "cache_read", "cache_write"))
    cost = usage.get("cost", 0)
    price = "cost unknown" if cost is None else dollars(cost)
    if not taken and not usage.get("output"):
        return "" if cost == 0 else f"tokens not counted, {price}"
    share = usage.get("cache_read", 0) * 100 // taken if taken else 0
    return f"{_short(taken)} in ({share}% cached), {_short(usage.get('output', 0))} out, {price}"


def dollars(amount: float) -> str:
    """In cents, or finer for an amount that would else look like nothing."""
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def _short(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1e6:.2f}M"
