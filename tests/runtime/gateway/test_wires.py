"""What the gateway makes of the rarer answers of each API."""

import pytest

from shepherd_ls.runtime.gateway.messages import Messages
from shepherd_ls.runtime.gateway.responses import Responses
from shepherd_ls.runtime.gateway.wire import Answer, complaint, pieces


def streamed(wire, events):
    answer = Answer()
    answer.held += (event for event in events if not wire.take(answer, event))
    return [list(wire.events(piece)) for piece in pieces(wire, answer)]


def message(*inputs, **end):
    """No block is stopped, as one that is cut off may not be."""
    yield {"type": "message_start", "message": {"id": "msg", "usage": {"input_tokens": 9}}}
    for index, text in enumerate(inputs):
        block = {"type": "tool_use", "id": f"call{index}", "name": "bash", "input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        delta = {"type": "input_json_delta", "partial_json": text}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "message_delta", "usage": {"output_tokens": 5}, **end}
    yield {"type": "message_stop"}


def test_the_output_limit_falls_on_the_last_call_alone():
    events = message('{"a": 1}', '{"a": "cu', delta={"stop_reason": "max_tokens"})
    whole, cut = streamed(Messages(), events)
    assert [each[-2]["delta"]["stop_reason"] for each in (whole, cut)] == ["tool_use", "max_tokens"]
    assert [each[-4]["delta"]["partial_json"] for each in (whole, cut)] == ['{"a": 1}', "{}"]
    assert cut[1]["content_block"].keys() == {"type", "id", "name", "input"}


def test_the_end_of_an_answer_keeps_all_that_the_service_said():
    end = {
        "delta": {"stop_reason": "refusal", "stop_details": {"explanation": "Not that."}},
        "context_management": {"applied_edits": []},
    }
    (events,) = streamed(Messages(), message("{}", **end))
    usage = {"input_tokens": 9, "output_tokens": 5}
    assert events[-2] == {"type": "message_delta", "usage": usage, **end}


def test_only_the_last_piece_of_an_incomplete_response_is_incomplete():
    call = {"type": "function_call", "call_id": "call", "name": "bash", "arguments": "{}"}
    done = {"type": "response.output_item.done", "item": call}
    end = {"type": "response.incomplete", "response": {"status": "incomplete"}}
    ends = [events[-1]["type"] for events in streamed(Responses(), [done, done, end])]
    assert ends == ["response.completed", "response.incomplete"]


def test_what_openai_writes_to_its_cache_is_counted_apart():
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"input_tokens": 100, "input_tokens_details": details, "output_tokens": 5}
    counts = Responses().usage(Answer({"usage": usage}))
    assert counts == {"input": 10, "output": 5, "cache_read": 60, "cache_write": 30}


@pytest.mark.parametrize(
    "body",
    [
        '{"type": "error", "error": {"message": "Too many."}}',
        '{"type": "error", "code": "rate_limit_exceeded", "message": "Too many."}',
        '{"type": "response.failed", "response": {"error": {"message": "Too many."}}}',
        "Too\n many.",
    ],
)
def test_the_words_of_an_error_are_found_in_each_of_its_forms(body):
    assert complaint(body) == "Too many"
