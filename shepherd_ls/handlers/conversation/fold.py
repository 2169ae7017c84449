"""From a run's steps to the items of its conversation, whichever agent made them.

A call is one item through its request, its approval and its result, so a step may change an earlier
item. Each item therefore remembers the last step that touched it, and a client that holds the steps
before `since` is sent only what later ones touched.
"""

from __future__ import annotations

import json
from collections import Counter
from typing import assert_never

from shepherd_ls.handlers.conversation.items import Item, Kind, action
from shepherd_ls.runtime.git.message import without_message
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.details import ASK_USER
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.reverts import Move
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import count, headline, some, subject

_FATES = {
    "waiting": "waits for your approval",
    "denied": "was denied",
    "firing": "is under way",
    "fired": "was done",
    "failed": "failed",
    "cut_short": "was cut short, and may have taken effect",
    "undoing": "is being undone",
    "undone": "was undone",
    "undo_failed": "could not be undone",
}
_VERDICTS = {"deny": "Denied", "approve": "Approved", "revert": "Reverted", "stop": "Stopped"}


class Fold:
    def __init__(self, log: Log) -> None:
        self.length = 0
        """How many steps it has taken in."""
        self.items: dict[str, Item] = {}
        self.touched: dict[str, int] = {}
        self.undecided: Item | None = None
        """The effect that was last asked for, until it is approved or denied."""
        self._log = log
        self._calls: dict[str, Item] = {}
        self._last: Step | None = None
        self._tokens = ""
        self._previous: Step | None = None
        """The step before the one that is being taken in, even if a revert left it behind."""
        self._decisions: list[Step] = []
        """The latest accepts and discards that followed one another. They share one item."""

    def extend(self, steps: list[Step]) -> None:
        """Take in those of the run's steps that are new. A revert among them needs a new fold."""
        fresh, self.length = steps[self.length :], len(steps)
        for step in fresh:
            if isinstance(step.payload, p.OUTSIDE):
                self._add(step)
            elif step.active:
                self._abandon_calls(step)
                self._add(step)
                self._last = step
            self._previous = step

    @property
    def unfinished(self) -> list[Item]:
        """The calls that have no result."""
        return list(self._calls.values())

    def _add(self, step: Step) -> None:
        match it := step.payload:
            case p.Start():
                self._start(step, it)
            case p.FollowUp():
                title = f"You · {it.call['name']}" if it.call else "You"
                detail = it.text.removesuffix(it.prompt.strip()).strip()
                self._spoken(step, "prompt", title, it.prompt, it.images).detail = detail
            case p.Note(author="user", files=[]):
                opens_fork = self._last is not None and self._last.run != step.run
                self._spoken(step, "prompt" if opens_fork else "note", "You", it.text, it.images)
            case p.Model():
                self._model(step, it)
            case p.ToolRequest():
                item = self._calls[it.call] = self._request(step, it)
                item.tokens, self._tokens = self._tokens, ""
            case p.Tool():
                self._result(step, it)
            case p.Answer():
                if question := self._calls.get(it.call):
                    self._touch(question, step).outcome = it.text
            case p.Effect():
                self._effect(step, it)
            case p.Verdict():
                self._verdict(step, it)
            case p.Retry():
                title = "Throttled" if it.throttled else "The request was sent again"
                cause = it.cause[:1].upper() + it.cause[1:]
                self._put(step, "trouble", title, cause, tone="warn", step=None, until=it.until)
            case p.Revert():
                self._revert(step, it)
            case p.Accept() | p.Discard():
                self._decision(step)
            case p.Undo():
                title = f"Took back the decision on {some(it.files)}"
                self._put(step, "notice", title, tone="muted", step=None)
            case p.Comment():
                title = f"{'Commented' if it.text else 'Removed a comment'} on {it.path}"
                self._put(step, "notice", title, it.text, tone="muted", step=None)
            case p.Note() | p.Restore() | p.Compact() | p.Amend():
                words = headline(it).brief()
                title = words.text if isinstance(it, p.Note) else f"{words.label}: {words.text}"
                self._put(step, "notice", title[:1].upper() + title[1:], tone="muted")
            case _:
                assert_never(it)

    def _put(self, at: Step, kind: Kind, title: str = "", text: str = "", **more: object) -> Item:
        fields: p.Json = {"id": f"{at.n}-{kind}", "n": at.n, "step": at.n, "time": at.time, **more}
        item = self.items[fields["id"]] = Item(kind=kind, title=title, text=text, **fields)
        return self._touch(item, at)

    def _touch(self, item: Item, step: Step) -> Item:
        self.touched[item.id] = step.n
        return item

    def _spoken(self, step: Step, kind: Kind, title: str, text: str, images: list[p.Json]) -> Item:
        """A revert to the user's words takes them back too, so that others can be given."""
        before = step.parent or 0
        return self._put(
            step, kind, title, text, tone="user", step=before, images=len(images), editable=True
        )

    def _start(self, step: Step, it: p.Start) -> None:
        if not it.call:
            self._put(step, "notice", it.prompt, tone="muted")
            return
        call = Call.from_json(it.call)
        values = dict(call.args)
        prompt = values.pop("prompt", None) or call.note or ""
        given = "".join(f" {name}={_plain(value):.80}" for name, value in values.items())
        title = "You" if call.name == "edit" else " ".join(f"You · {call.name}{given}".split())
        item = self._spoken(step, "prompt", title, _plain(prompt), it.images)
        item.detail = it.prompt.removeprefix(call.prompt).strip()
        item.editable = not call.has_body

    def _model(self, step: Step, it: p.Model) -> None:
        self._tokens = "" if it.text.strip() else headline(it).tokens
        thoughts = (block.get("thinking") for block in it.content if block["type"] == "thinking")
        if thinking := "\n\n".join(filter(None, thoughts)).strip():
            self._put(step, "thinking", "Thinking", thinking, tone="muted", step=None)
        if it.text.strip():
            self._put(step, "text", text=without_message(it.text), tokens=headline(it).tokens)

    def _abandon_calls(self, step: Step) -> None:
        """A fork or a revert can fall between a request and its result."""
        if self._last and (self._last.run != step.run or step.kind == "revert"):
            for item in self._calls.values():
                self._touch(item, step).state = ""
                item.outcome = item.outcome or "not run"
            self._calls.clear()

    def _request(self, step: Step, it: p.ToolRequest | p.Tool) -> Item:
        if it.tool == ASK_USER and isinstance(question := it.input.get("question"), str):
            return self._put(step, "question", "Question", question, step=None)
        line = " ".join(subject(it).split())
        is_whole = len(line) <= 200 and all(_plain(each) in line for each in it.input.values())
        detail = "" if is_whole else _arguments(it.input)
        # External agents name a file by its full path, of which a narrow view shows only the root.
        line = line.removeprefix(f"{self._log.store.root}/")
        return self._put(
            step, "tool", it.tool, line[:200], detail=detail, step=None, state="running"
        )

    def _result(self, step: Step, it: p.Tool) -> None:
        asked = self._calls.pop(it.call, None)
        item = self._touch(asked or self._request(step, it), step)
        item.seconds = it.seconds
        item.n = item.step = step.n
        item.state, item.files, item.images = "", it.files, len(it.images)
        if item.kind == "question":
            item.outcome = item.outcome or "Not answered"
            return
        words = headline(it)
        item.tone, item.outcome = words.tone, words.outcome
        item.detail = "\n\n".join(filter(None, (item.detail, it.output.rstrip())))

    def _effect(self, step: Step, it: p.Effect) -> None:
        if it.tier == "read_only":
            return
        key = f"effect-{it.key}"
        if not (item := self.items.get(key)):
            item = self._put(step, "approval", id=key, step=None, detail=_arguments(it.input))
        self._touch(item, step).title = f"{it.effect} {_FATES[it.state]}"
        self.undecided = item if it.state == "waiting" else None
        item.text, item.tone = it.reason, "good" if it.state == "fired" else headline(it).tone

    def _verdict(self, step: Step, it: p.Verdict) -> None:
        if it.verdict == "inject":
            self._put(step, "note", "Supervisor", it.reason, tone="warn")
            return
        if item := self._calls.pop(it.call or "", None):
            self._touch(item, step).state = ""
            item.tone, item.outcome = "warn", "denied"
        self._put(
            step, "notice", f"{_VERDICTS[it.verdict]} by a supervisor", it.reason, tone="warn"
        )

    def _decision(self, step: Step) -> None:
        goes_on = bool(self._decisions) and self._decisions[-1].n == step.n - 1
        self._decisions = [*self._decisions, step] if goes_on else [step]
        hunks: Counter[str] = Counter()
        for each in self._decisions:
            hunks[each.kind] += len(getattr(each.payload, "hunks", ()))
        words = " and ".join(f"{kind}ed {count(n, 'hunk')}" for kind, n in sorted(hunks.items()))
        files = dict.fromkeys(path for each in self._decisions for path in each.files)
        title = f"{words.capitalize()} in {some(list(files))}"
        self._put(
            step, "notice", title, id=f"{self._decisions[0].n}-notice", tone="muted", step=None
        )

    def _revert(self, step: Step, it: p.Revert) -> None:
        move = Move.of(self._log, it.to, step.n - 1)
        text = "\n".join(filter(None, (it.reason, move.words(done=True), *it.warnings)))
        back = action("Go back", "revert", run=self._log.id, step=move.back)
        cause = self._previous and self._previous.payload
        is_ordered = isinstance(cause, p.Verdict) and cause.verdict == "revert"
        title = f"Reverted to step {it.to}{' by a supervisor' * is_ordered}"
        item = self._put(step, "revert", title, text, tone="warn", step=None, actions=[back])
        item.files = move.files


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _arguments(values: p.Json) -> str:
    texts = {name: _plain(value).rstrip("\n") for name, value in values.items()}
    return "\n".join(
        f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts.items()
    )
