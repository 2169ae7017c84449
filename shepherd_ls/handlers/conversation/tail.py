"""The end of a conversation: what is true of the run now, and what the user can do about it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shepherd_ls.handlers.conversation import consent
from shepherd_ls.handlers.conversation.items import Action, Item, action
from shepherd_ls.runtime.git.message import without_message
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.allowances import refusals
from shepherd_ls.runtime.trace.details import ACTIVE
from shepherd_ls.runtime.trace.feed import latest_activity
from shepherd_ls.runtime.trace.step import Step, call_of
from shepherd_ls.runtime.trace.wording import Tone, count, standing

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.summary import Summary

_TONES: dict[str, Tone] = {"done": "good", "failed": "bad"}


def tail_of(run: Run, summary: Summary, chain: list[Step], folder: str) -> list[Item]:
    tail = [*_attempts(run, summary), *_queued(run), *_hosts(run, summary, chain)]
    spec = run.log.record().details.spec or {}
    if spec.get("effects") and (item := consent.request(run.workspace.root, folder)):
        tail.append(item)
    told = {each for step in chain for each in getattr(step.payload, "warnings", ())}
    tail += (
        Item(f"warning-{index}", "notice", "Warning", words, tone="warn")
        for index, words in enumerate(summary.warnings)
        if words not in told and not any(words.startswith(e["reason"]) for e in summary.refused)
    )
    if summary.status == "running":
        tail.append(_status(run, summary, chain))
    elif not summary.active:
        tail += _ending(run, summary, chain)
    return tail


def _attempts(run: Run, summary: Summary) -> Iterator[Item]:
    ranks = {each["run"]: each for each in summary.ranking or ()}
    for number, record in enumerate(run.log.attempts(), 1):
        item = Item(f"attempt-{record.id}", "attempt", standing(number, ranks.get(record.id)))
        item.actions = [action("Open", "open", run=record.id)]
        if rank := ranks.get(record.id):
            item.text = f"{count(rank['files'], 'file')}, {count(rank['lines'], 'line')}"
            item.detail, item.tone = rank["output"], "good" if rank["passed"] else "bad"
        elif record.status == "waiting":
            item.text, item.state, item.tone = "Waits for your approval", "waiting", "warn"
        else:
            # The workers of a pair have a job each. Those of a best-of all have the run's.
            job = record.details.title if record.details.title != summary.title else ""
            item.text = " · ".join(filter(None, (record.status.capitalize(), job)))
            item.state = "running" if record.status in ACTIVE else ""
            item.tone = _TONES.get(record.status, "plain")
        yield item


def _queued(run: Run) -> Iterator[Item]:
    for number, letter in run.log.mail():
        if isinstance(letter, mail.Note):
            yield Item(f"queued-{number}", "note", "You", letter.text, tone="user", state="queued")


def _hosts(run: Run, summary: Summary, chain: list[Step]) -> Iterator[Item]:
    """Those refused since the last follow-up. A user who went on without one has had their say."""
    if not summary.refused:
        return
    since = max((at for at, step in enumerate(chain) if step.kind == "follow_up"), default=0)
    for refused in refusals(run.log, chain[since:]):
        on = {"run": summary.id, "host": (host := refused.entry)}
        actions = [
            Action("Allow for this run", "shepherd.allow", on, primary=True),
            Action("Always allow", "shepherd.allow", {**on, "always": True}),
        ]
        title, text = f"{host} was refused", refused.cause
        if host == "registries":
            title = "A package registry was refused"
            text += ". Allowing it allows all the public registries."
        yield Item(f"host-{host}", "host", title, text, tone="warn", actions=actions)


def _status(run: Run, summary: Summary, chain: list[Step]) -> Item:
    latest = latest_activity(run.log.store, run.id)
    if not latest or latest.phase not in ("stalled", "retrying"):
        since = chain[-1].time if chain else summary.created
        # A call stays the run's activity after its end, while a supervisor looks at the result.
        is_past = latest and latest.phase == "tool" and chain and chain[-1].kind == "tool"
        words = "Working" if is_past else summary.activity
        return Item("status", "status", words, tone="muted", state="running", time=since)
    actions = [action("Retry now", "retry", run=run.id), action("Stop", "stop", run=run.id)]
    item = Item("status", "trouble", latest.text, tone="warn", state="running", actions=actions)
    if latest.phase == "retrying" and chain and isinstance(retry := chain[-1].payload, p.Retry):
        item.title, item.until = "Waiting to try again", retry.until
    return item


def _ending(run: Run, summary: Summary, chain: list[Step]) -> Iterator[Item]:
    resume = []
    if summary.resumable or (summary.model and run.log.has_notes()):
        title = "Retry" if summary.status == "failed" else "Resume"
        resume = [action(title, "resume", primary=True, run=run.id)]
    if summary.status == "failed":
        yield Item("failure", "trouble", "Failed", summary.error or "", tone="bad", actions=resume)
        resume = []
    lines = [summary.progress[:1].upper() + summary.progress[1:]]
    lines += [summary.error] if summary.error and summary.status != "failed" else []
    if result := _unsaid_result(summary, chain):
        if isinstance(summary.result, str) and run.log.attempts():  # It is their agents' words.
            yield Item("result", "text", text=without_message(result))
        else:
            lines.append(result)
    title = summary.status.capitalize()
    if summary.exit_code:
        title = f"Exit {summary.exit_code}"
    tone = "bad" if summary.exit_code else _TONES.get(summary.status, "warn")
    actions = resume or _go_ahead(summary, chain)
    title = "Ended" if summary.status == "failed" and not summary.exit_code else title
    yield Item(
        "end", "end", title, "\n".join(lines), tone=tone, time=summary.updated, actions=actions
    )


def _unsaid_result(summary: Summary, chain: list[Step]) -> str:
    """The result, unless it is what the agent or the command has just said."""
    said = next((step for step in reversed(chain) if step.kind in ("model", "tool")), None)
    known = (said.text, without_message(said.text or ""), said.output) if said else ()
    if (result := summary.result) in (None, "", *known):
        return ""
    return result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)


def _go_ahead(summary: Summary, chain: list[Step]) -> list[Action]:
    """An agent that could write nothing may have made a plan."""
    call = call_of(chain)
    if summary.status != "done" or not call or call["has_body"] or call["policy"].get("writable"):
        return []
    return [action("Go ahead and edit", "resume", primary=True, run=summary.id, task="edit")]
