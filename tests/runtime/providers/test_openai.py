"""The real `openai` SDK against a loopback server that checks each request."""

import copy
import json
import threading

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.errors import ModelError
from shepherd_ls.runtime.providers.provider import ContextFull
from shepherd_ls.runtime.providers.remote import retry_after
from shepherd_ls.runtime.providers.services import connect
from shepherd_ls.runtime.settings import Settings
from tests.kit.chat import error, fault, say, use
from tests.kit.scripts import proposed, tools, until

GO = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
LS = {"name": "bash", "arguments": '{"command": "ls"}'}


@pytest.fixture
def ask(chat):
    model = connect(Settings(provider="openai", base_url=chat.url, effort="low", retries=2))
    return lambda *more: model.complete(sp.Request("Work.", [GO, *more]), sp.Stream())


def answered(reply, content="ok"):
    """The two messages that follow a turn with calls."""
    calls = [block["id"] for block in reply.content if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": key, "content": content} for key in calls]
    return {"role": "assistant", "content": reply.content}, {"role": "user", "content": results}


def test_a_run_calls_tools_and_its_forks_send_its_bytes(ws, project, chat, configure, backend):
    configure(provider="openai", model="mine")
    chat.turns = [use("echo é >a", "pwd; exit 2"), use("seq 2000"), say("All is well.")]
    run = ws.run(prompt="Go.")
    assert (run.status, run.result, proposed(run)) == ("done", "All is well.", {"a": "added"})
    assert chat.requests[1]["messages"][-1]["content"] == f"{project}\n\n[exit status 2]"
    at, sent = tools(run)[-1].n, chat.sent[2]
    with sp.open(project) as later:
        later.get(run.id).fork(at)
        assert chat.sent[-1] == sent
        assert later.get(run.id).fork(at, "Another way.").to_json()["usage"]["cache_share"] > 0.98
    assert json.dumps(chat.requests[-1]["messages"][:-1]) == json.dumps(
        chat.requests[2]["messages"]
    )
    assert run.fork(tools(run)[0].n, "Between two calls.").status == "done"


def test_the_loopback_server_rejects_what_the_api_rejects(chat, ask):
    chat.turns = [use("true")]
    ask(*answered(ask()))
    good = chat.requests[-1]
    orphan, unanswered, marked, pictured = (copy.deepcopy(good) for _ in range(4))
    orphan["messages"][3]["tool_call_id"] = "other"
    del unanswered["messages"][3]
    marked["messages"][1]["cache_control"] = {}
    pictured["messages"][3]["content"] = [IMAGE]
    assert fault(good) is None
    assert all(map(fault, (orphan, unanswered, marked, pictured, good | {"thinking": {}})))


@pytest.mark.parametrize(
    "pieces",
    [
        [{"function": LS}, {"function": LS}],
        [{"index": 0, "id": "a", "function": LS}, {"index": 0, "id": "b", "function": LS}],
        [{"index": 0, "id": "a", "function": LS}, {"index": 1, "id": "a", "function": LS}],
        [{"index": n, "function": LS | {"arguments": {"command": "ls"}}} for n in (0, 1)],
        [
            {"index": n, "id": f"c{n}", "function": LS | {"arguments": part}}
            for part in ('{"command"', ': "ls"}')
            for n in (0, 1)
        ],
    ],
)
def test_two_calls_are_read_however_a_server_spells_them(chat, ask, pieces):
    chat.turns = [{"deltas": [{"tool_calls": [piece]} for piece in pieces]}] * 2
    first = ask()
    second = ask(*answered(first))
    assert (first.stop_reason, second.stop_reason) == ("tool_use", "tool_use")
    calls = first.content + second.content
    assert [(call["name"], call["input"]) for call in calls] == [("bash", {"command": "ls"})] * 4
    assert len({call["id"] for call in calls}) == 4


@pytest.mark.parametrize(
    ("turn", "reason"),
    [
        (say("Hm", finish="length"), "max_tokens"),
        (say("", finish="content_filter"), "refusal"),
        ({"deltas": [{"refusal": "No."}]}, "refusal"),
        (
            {"deltas": [{"tool_calls": [{"function": LS | {"arguments": "{'a"}}]}]},
            "schema_enforcement_failed",
        ),
        (
            {"body": {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}},
            "end_turn",
        ),
    ],
)
def test_how_a_turn_ended_is_translated(chat, ask, turn, reason):
    chat.turns = [turn]
    assert ask().stop_reason == reason


@pytest.mark.parametrize(
    "failure",
    [
        error(429),
        error(503),
        say("Half", finish=None),
        say("", last={"error": {"message": "Busy"}}),
    ],
)
def test_a_failure_that_may_pass_is_retried(chat, ask, failure):
    chat.turns = [failure]
    assert ask().text == "Done."


@pytest.mark.parametrize(
    ("said", "gone"),
    [
        ("Unknown field: stream_options", "stream_options"),
        ("Unsupported parameter: 'reasoning_effort'", "reasoning_effort"),
        ("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "max_tokens"),
        (
            "The context length is 8192. You asked for 9 in the messages, 32000 in the completion",
            "max_tokens",
        ),
    ],
)
def test_a_parameter_that_a_server_refuses_is_left_out_from_then_on(chat, ask, said, gone):
    chat.turns = [error(400, said)]
    assert ask().text == ask().text == "Done."
    assert [gone in request for request in chat.requests] == [True, False, False]
    assert ("max_completion_tokens" in chat.requests[-1]) == ("Use" in said)


def test_a_model_that_uses_tools_only_without_reasoning_is_asked_so(chat, ask):
    said = (
        "Function tools with reasoning_effort are not supported for gpt-5.6 in "
        "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort "
        "to 'none'."
    )
    chat.turns = [error(400, said)]
    assert ask().text == ask().text == "Done."
    assert [request["reasoning_effort"] for request in chat.requests[1:]] == ["none", "none"]


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "6500"}, 6.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_a_pause_is_read_in_each_form_that_servers_ask_for_it(headers, pause):
    assert retry_after(headers) == pause


@pytest.mark.parametrize(
    ("turn", "kind", "said"),
    [
        (error(401), ModelError, r"request req_7\)\. Check OPENAI_API_KEY"),
        (error(429, "Over quota", code="insufficient_quota"), ModelError, "spend no more"),
        (error(400, "gemma does not support tools"), ModelError, "does not support tools"),
        ({"status": 404, "body": {"error": "no such model"}}, ModelError, "no such.*`model`"),
        ({"body": "<p>", "type": "text/html"}, ModelError, "web page.*`base_url`"),
        (error(400, "Too much", code="context_length_exceeded"), ContextFull, "Too much"),
    ],
)
def test_a_failure_that_will_not_pass_is_told_at_once(chat, ask, turn, kind, said):
    chat.turns = [turn]
    with pytest.raises(kind, match=said):
        ask()
    assert len(chat.requests) == 1


def test_thinking_goes_back_as_it_came_until_the_server_refuses_it(chat, ask):
    detail = {"type": "reasoning.text", "index": 0}
    thoughts = [
        {"reasoning": "H", "reasoning_details": [detail | {"text": "H"}]},
        {"reasoning": "m", "reasoning_details": [detail | {"text": "m", "signature": "s"}]},
    ]
    chat.turns = [{"deltas": thoughts + use("ls")["deltas"]}]
    history = answered(ask())
    assert ask(*history).text == "Done."
    refused, taken = (request["messages"][2] for request in chat.requests[1:])
    assert refused["reasoning_details"] == [detail | {"text": "Hm", "signature": "s"}]
    assert refused["reasoning"] == "Hm" and "reasoning" not in taken
    assert "reasoning" in chat.rejected.pop()


def test_images_follow_the_results_and_are_left_out_for_a_model_that_has_no_eyes(chat, ask):
    chat.turns = [use("a", "b"), error(500, "image input is not supported")]
    shown = {"role": "user", "content": [IMAGE, {"type": "text", "text": "This."}]}
    assert ask(*answered(ask(), [IMAGE]), shown).text == "Done."
    seeing, blind = chat.requests[1:]
    assert [m["role"] for m in seeing["messages"][3:]] == ["tool", "tool", "user", "user"]
    assert json.dumps(seeing).count("data:image/png;base64,AAAA") == 3
    assert json.dumps(blind).count("cannot be shown") == 3 and "AAAA" not in json.dumps(blind)


def test_a_stop_hangs_up_on_a_model_that_thinks_in_silence(ws, chat):
    hung_up = threading.Event()
    chat.turns = [use("true"), say("Late.", silent=hung_up)]
    run = ws.start(prompt="Go.", provider="openai")
    until(lambda: len(chat.requests) == 2)
    assert run.stop().status == "stopped" and hung_up.wait(60)
