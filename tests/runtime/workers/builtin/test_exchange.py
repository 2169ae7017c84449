"""What the user learns of a request to the model while it is under way."""

import threading
from dataclasses import replace

from shepherd_ls.handlers.conversation.view import conversation
from shepherd_ls.runtime.driver import silence
from shepherd_ls.runtime.lifecycle import start_task
from shepherd_ls.runtime.trace.events import Thinking
from tests.kit.messages import error, say, unmarked, use
from tests.kit.scripts import until


def shown(run):
    talk = conversation(run, run.summary(), 0, "")
    return [*talk.items, *talk.tail]


def test_thinking_is_asked_for_and_streams(ws, api):
    api.turns, heard = [use("true")], []
    ws.run(prompt="Go", listener=heard.append)
    assert [each.text for each in heard if isinstance(each, Thinking)] == ["Hm."]
    assert api.requests[0]["thinking"]["display"] == "summarized"


def test_a_run_from_before_questions_keeps_its_tools_and_its_thinking(ws, api, monkeypatch):
    new = start_task.first_step
    with monkeypatch.context() as patch:
        old = {"tools": [], "shows_thinking": False}
        patch.setattr(start_task, "first_step", lambda *given: replace(new(*given), **old))
        run = ws.run(prompt="Go")
    api.turns = [{"content": [{"type": "tool_use", "name": "ask_user", "input": {}}]}]
    fork = run.fork(0, attended=True)
    assert unmarked(api.requests[1]) == unmarked(api.requests[0])
    assert api.requests[1]["thinking"] == {"type": "adaptive"}
    assert "There is no tool" in fork.trace[3].output


def test_a_throttled_run_says_until_when_and_can_be_hurried(ws, api):
    cause = "Slow down. " * 50 + "Really"
    api.turns = [error(429, "rate_limit_error", cause) | {"headers": {"retry-after": "100"}}]
    run = ws.start(prompt="Go")
    until(lambda: [item.title for item in shown(run)][-1:] == ["Waiting to try again"])
    _, kept, live = shown(run)
    assert (kept.title, cause in kept.text, live.until) == ("Throttled", True, kept.until)
    assert kept.until > kept.time + 50 and live.actions[0].command == "shepherd.retry"
    assert [step.kind for step in run.retry().wait().trace] == ["start", "retry", "retry", "model"]
    assert unmarked(api.requests[1]) == unmarked(api.requests[0])


def test_a_silent_model_is_named_and_a_retry_hangs_up_on_it(ws, api, monkeypatch):
    monkeypatch.setattr(silence, "PATIENCE", 0.05)
    api.turns = [say("Never", silent=(hung_up := threading.Event())), say("At last.")]
    run = ws.start(prompt="Go")
    until(lambda: api.requests and len(api.turns) == 1)
    until(lambda: shown(run)[-1].title.startswith("No answer from the model for"))
    assert (run.retry().wait().result, hung_up.wait(60)) == ("At last.", True)


def test_a_failure_is_shown_with_its_cure_and_a_retry(ws, api):
    api.turns = [error(404, "not_found_error", "model: nope")]
    failure = next(item for item in shown(ws.run(prompt="Go")) if item.kind == "trouble")
    assert "model: nope" in failure.text and "Check the `model`" in failure.text
    assert [(each.title, each.command) for each in failure.actions] == [
        ("Retry", "shepherd.resume")
    ]
