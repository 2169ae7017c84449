"""When the conversation is summarised, and when that could not help."""

from tests.kit.folders import write
from tests.kit.messages import error, say, use


def test_an_opening_that_fills_the_window_is_named_and_not_summarised(ws, project, api, configure):
    write(project, {"AGENTS.md": "Use tabs. " * 3600})
    configure(context_tokens=12_000)
    api.turns = [use("true", tokens=count) for count in (10_500, 11_000, 11_500, 12_100)]
    run = ws.run(prompt="Go.")
    assert (len(api.requests), [step for step in run.trace if step.kind == "compact"]) == (4, [])
    assert "10,500 tokens" in run.error and "`context_tokens`" in run.error
    configure(context_tokens=24_000)
    assert run.resume().status == "done"


def test_a_large_opening_leaves_several_turns_between_summaries(ws, project, api, configure):
    write(project, {"AGENTS.md": "Use tabs. " * 3000})
    configure(context_tokens=12_000)
    counts = (9_500, 9_900, 10_300, 10_800)
    api.turns = [*(use("true", tokens=count) for count in counts), say("SUMMARY")]
    kinds = [step.kind for step in ws.run(prompt="Go.").trace]
    assert [kind for kind in kinds if kind in ("tool", "compact")] == ["tool"] * 4 + ["compact"]


def test_a_first_request_that_does_not_fit_says_what_to_shorten(ws, api):
    api.turns = [error(400, "invalid_request_error", "prompt is too long")]
    assert "AGENTS.md" in ws.run(prompt="Go.").error and len(api.requests) == 1
