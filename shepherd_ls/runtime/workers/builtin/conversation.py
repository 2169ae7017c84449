"""The conversation, worked out from a chain of steps.

Nothing else holds it, so a fork at any step sends the bytes that its parent sent. Messages are
only ever appended: a changed prefix loses the cache and voids the thinking blocks.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import assert_never

from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.payloads import Json
from shepherd_ls.runtime.trace.step import Step

THINKING = ("thinking", "redacted_thinking")
DENIED = "The supervisor denied this call: "
_NOT_RUN = "This call was not run, or was taken back. Nothing that it would have done is in place."
_FIRED = "This call was made, but its result is not known here. It may well have taken effect."
_SUMMARY = "The conversation was too long and has been replaced by this summary of it.\n\n"


class Conversation:
    def __init__(
        self, chain: Iterable[Step], model: str = "", after: Conversation | None = None
    ) -> None:
        """`after` holds the steps before these, of which the first is then a model's turn."""
        self.messages: list[Json] = []
        self.answer: p.Model | None = None
        """The model's last turn, if nothing has come after it."""
        self.tokens = 0
        """How large the last request and its answer were, by the provider's count."""
        self._model = model
        self._anchors: list[int] = []
        self._results: dict[str, Json] = {}
        self._notes: list[Json] = []
        if after:
            self.messages, self._anchors = after.messages.copy(), after._anchors[-3:]
        for step in chain:
            self._add(step.payload)
        self._flush()

    @property
    def breakpoints(self) -> tuple[int, ...]:
        """The end; the end less any notes, which forks share; and where the last request ended."""
        last = len(self.messages) - 1
        ends = sorted({*self._anchors[-3:], last})[-3:]
        return tuple(index for index in ends if self.messages[index]["role"] == "user")

    def _add(self, payload: p.Payload) -> None:
        match payload:
            case p.Start():
                self._say(first_message(payload))
                self._anchors.append(0)
            case p.Model():
                self._flush()
                self._answer(payload)
            case p.Tool():
                self._result(payload.call, _report(payload), payload.exit_code != 0, payload.images)
            case p.Verdict(verdict="deny", call=str(call)):
                self._result(call, DENIED + payload.reason, True)
            case p.Effect(state="firing", call=str(call)) if call in self._results:
                self._result(call, _FIRED, True)
            case p.Answer() if payload.call in self._results:
                self._result(payload.call, payload.text, False)
            case p.Compact():
                del self.messages[1:]
                self._anchors, self._results, self._notes = [0], {}, []
                self._note(_SUMMARY + payload.text)
                self.tokens = 0
            case p.Verdict() | p.Revert() | p.Restore() | p.FollowUp() | p.Note() | p.Amend():
                if (text := told(payload)) is not None:
                    self._note(text, getattr(payload, "images", ()))
            case p.ToolRequest() | p.Effect():
                pass
            case p.Accept() | p.Discard() | p.Undo() | p.Comment() | p.Answer() | p.Retry():
                pass
            case _:
                assert_never(payload)

    def _answer(self, turn: p.Model) -> None:
        self.tokens = sum(turn.usage.values())
        self.answer = turn
        blocks = [
            block
            for block in turn.content
            # Thinking is bound to the model that did it, and the API rejects blank text.
            if (block["type"] not in THINKING or (turn.model == self._model and not turn.agent))
            and (block["type"] != "text" or block["text"].strip())
        ]
        if turn.stop_reason == "refusal" or all(block["type"] in THINKING for block in blocks):
            return
        if self._anchors[-1] != len(self.messages) - 1:
            self._anchors.append(len(self.messages) - 1)
        self.messages.append({"role": "assistant", "content": blocks})
        for block in blocks:
            if block["type"] == "tool_use":
                self._results[block["id"]] = _tool_result(block["id"], _NOT_RUN, failed=True)

    def _result(self, call: str, text: str, failed: bool, images: Sequence[Json] = ()) -> None:
        if call in self._results:
            self._results[call] = _tool_result(call, text, failed, images)
        else:  # A command or a task's body, which no model asked for.
            self._note(f"It printed:\n{text}")

    def _flush(self) -> None:
        """Results must follow their calls at once, so notes wait until then."""
        if self._results:
            self.messages.append({"role": "user", "content": list(self._results.values())})
            self._anchors.append(len(self.messages) - 1)
            self.answer = None
        # A note inside the results' message would change that message for a chat template.
        for note in self._notes:
            self._say(note)
        self._results, self._notes = {}, []

    def _note(self, text: str, images: Sequence[Json] = ()) -> None:
        self._notes.append(user_message(text, images))

    def _say(self, message: Json) -> None:
        self.messages.append(message)
        self.answer = None


class Fold:
    """The conversation of a growing chain, at the cost of its latest turn.

    Nothing is left open when a model's turn begins, so the fold can be taken up from there.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._before: Conversation | None = None
        self._turn: tuple[int, str] = (0, "")
        """The place in the chain, and the id, of the turn that follows `_before`."""

    def of(self, chain: Sequence[Step]) -> Conversation:
        at, key = self._turn
        if at >= len(chain) or chain[at].id != key:
            self._before, at = None, 0
        last = next((n for n in range(len(chain) - 1, at, -1) if chain[n].kind == "model"), at)
        if last > at:
            self._before = Conversation(chain[at:last], self._model, self._before)
        self._turn = last, chain[last].id
        return Conversation(chain[last:], self._model, self._before)


def told(payload: p.Payload) -> str | None:
    """What a step says to the agent, whichever agent that is."""
    match payload:
        case p.Verdict(verdict="inject"):
            return f"A note from the supervisor: {payload.reason}"
        case p.Revert() if payload.reason:
            return f"Later steps were reverted to this point: {payload.reason}"
        case p.Restore(how="restarted"):
            return "\n".join(["These background commands were started again:", *payload.commands])
        case p.FollowUp() | p.Note() | p.Amend():
            return payload.text
    return None


def first_message(start: p.Start) -> Json:
    message = user_message(start.prompt, start.images)
    if start.situation:
        message["content"].append(_text(start.situation))
    return message


def user_message(text: str, images: Sequence[Json] = ()) -> Json:
    return {"role": "user", "content": [_text(text if text.strip() else "."), *images]}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool_result(call: str, text: str, failed: bool, images: Sequence[Json] = ()) -> Json:
    content = [_text(text), *images] if images else text
    block: Json = {"type": "tool_result", "tool_use_id": call, "content": content}
    return block | {"is_error": True} if failed else block


def _report(step: p.Tool) -> str:
    lines = [step.output if step.output.strip() else "(no output)"]
    if step.exit_code and step.tool in ("bash", "exec"):
        lines.append(f"[exit status {step.exit_code}]")
    if step.news:
        lines.append(step.news)
    return "\n".join(lines)
