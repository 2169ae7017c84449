"""A step in which the user spoke, with other words in place of theirs. All else in it is kept."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.step import Step


def reworded(step: Step, prompt: str | None, images: list[p.Json]) -> p.Start | p.FollowUp | p.Note:
    if not prompt or not prompt.strip():
        raise UsageError("Nothing is given in place of the prompt. Give the new one.")
    match it := step.payload:
        case p.Start(call=dict(stored)) if not stored["has_body"]:
            call, text = _called(stored, it.prompt, prompt)
            return replace(it, prompt=text, call=call, images=[*it.images, *images])
        case p.FollowUp(call=dict(stored)):
            call, text = _called(stored, it.text, prompt)
            return replace(it, prompt=prompt, text=text, call=call, images=[*it.images, *images])
        case p.FollowUp():
            text = it.text.removesuffix(it.prompt.strip()) + prompt
            return replace(it, prompt=prompt, text=text, images=[*it.images, *images])
        case p.Note(author="user", files=[]):
            return replace(it, text=prompt, images=[*it.images, *images])
    raise UsageError(f"Step {step.n} is not a prompt of yours, so none can take its place.")


def _called(stored: p.Json, text: str, prompt: str) -> tuple[p.Json, str]:
    """The task's call with that prompt, and `text` with the new call's words for the old one's."""
    old = Call.from_json(stored)
    if "prompt" in old.args or "prompt" in old.defaults:
        new = replace(old, args=old.args | {"prompt": prompt})
    else:
        new = replace(old, note=prompt)
    before, found, after = text.partition(old.prompt)
    return new.to_json(), before + new.prompt + after if found else new.prompt
