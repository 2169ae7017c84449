"""The real SDK against a loopback server that checks each request."""

import copy
import json
import threading

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.trace.events import Text
from tests.kit.folders import write
from tests.kit.messages import error, fault, say, unmarked, use
from tests.kit.scripts import outputs, proposed, tools, until


def kinds(run):
    return [step.kind for step in run.trace]


def test_a_run_streams_thinks_calls_tools_and_counts_tokens(ws, project, api):
    write(project, {"AGENTS.md": b"\xef\xbb\xbfUse tabs.\r\n"})
    api.turns = [use("echo 1 >a", "cat a; exit 2"), use("printf '\\xff\\0'"), say("All is well.")]
    events = []
    run = ws.run(prompt="Make a.", listener=events.append, context={"path": "x.py"})
    assert (run.status, run.result, proposed(run)) == ("done", "All is well.", {"a": "added"})
    assert kinds(run)[:7] == ["start", "model", *["tool_request", "tool"] * 2, "model"]
    assert [event.text for event in events if isinstance(event, Text)] == ["All ", "is ", "well."]
    first, second, _ = api.requests
    assert first["system"][0]["text"].endswith("Use tabs.")
    assert "x.py" in first["messages"][0]["content"][0]["text"]
    assert second["messages"][1]["content"][0]["type"] == "thinking"
    assert second["messages"][2]["content"][1]["content"] == "1\n\n[exit status 2]"
    usage = run.to_json()["usage"]
    assert usage["output"] == 21 and usage["cache_share"] > 0.5


def test_the_loopback_server_rejects_what_the_api_rejects(ws, api):
    api.turns = [use("true")]
    ws.run(prompt="Go.")
    good = api.requests[-1]
    orphan, edited, marked, reworded = (copy.deepcopy(good) for _ in range(4))
    orphan["messages"][2]["content"][0]["tool_use_id"] = "other"
    edited["messages"][1]["content"][0]["thinking"] = "Changed."
    reworded["messages"][0]["content"][0]["text"] = "Changed."
    marked["tools"] = [tool | {"cache_control": {"type": "ephemeral"}} for tool in good["tools"]]
    assert fault(good) is None
    assert all(map(fault, (orphan, edited, marked, reworded)))


def test_a_guide_that_links_outside_the_workspace_is_not_read(ws, project, home, api):
    write(home, {"notes.md": "TOKEN"})
    (project / "AGENTS.md").symlink_to(home / "notes.md")
    write(project, {"CLAUDE.md": "Be brief."})
    ws.run(prompt="Go.")
    assert api.requests[0]["system"][0]["text"].endswith("Be brief.")


def test_overload_and_broken_streams_are_retried_and_run_nothing_twice(ws, api):
    api.turns = [error(429), error(529), use("echo x >>a", cut="error"), use("echo x >>a")]
    api.turns += [use("echo x >>a", cut="close"), say("", cut="empty"), say("Done.")]
    run = ws.run(prompt="Go.")
    assert (run.status, run.read("a"), len(api.requests)) == ("done", b"x\n", 7)


@pytest.mark.parametrize(
    ("turns", "said"),
    [
        ([error(401)], "Check ANTHROPIC_API_KEY"),
        ([error(404)], "`model`"),
        ([error(429) | {"headers": {"x-should-retry": "false"}}], "said 429"),
        ([error(529)] * 2, "2 times in a row"),
        ([use("rm a", stop_reason="refusal")], "declined"),
    ],
)
def test_a_failed_run_keeps_its_work_and_can_be_resumed(ws, api, configure, turns, said):
    configure(retries=1)
    api.turns = [use("echo 1 >a"), *turns]
    run = ws.run(prompt="Go.")
    assert (run.status, proposed(run)) == ("failed", {"a": "added"})
    assert said in run.error and "\n" not in run.error
    assert (run.resume().status, run.error, run.result) == ("done", None, "Done.")


@pytest.mark.parametrize("reason", ["max_tokens", "schema_enforcement_failed"])
def test_the_calls_of_a_broken_turn_are_not_run(ws, api, reason):
    api.turns = [use("touch half", stop_reason=reason), use("touch whole")]
    assert proposed(ws.run(prompt="Go.")) == {"whole": "added"}


def test_a_paused_turn_is_sent_back_and_an_empty_one_ends_the_run(ws, api):
    api.turns = [say("One.", stop_reason="pause_turn"), {"content": []}]
    run = ws.run(prompt="Go.")
    assert api.requests[1]["messages"][-1]["role"] == "assistant"
    assert run.status == run.resume("More.").status == "done"


def test_a_model_without_adaptive_thinking_still_works(ws, api):
    api.turns = [error(400, "invalid_request_error", "adaptive thinking is not supported")]
    assert ws.run(prompt="Go.", model="old").status == "done"
    assert ["thinking" in request for request in api.requests] == [True, False]


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_tokens": 2000}])
def test_limits_end_a_run_with_its_work(ws, api, configure, limit):
    configure(**limit)
    api.turns = [use(f"touch {name}", tokens=1000) for name in "abc"]
    run = ws.run(prompt="Go.")
    assert (run.status, sorted(proposed(run))) == ("failed", ["a", "b"])
    assert f"`{next(iter(limit))}`" in run.error


def test_the_time_limit_cuts_a_command_short(ws, configure):
    configure(max_seconds=1)
    run = ws.exec(["sleep", "600"])
    assert run.status == "failed" and "`max_seconds`" in run.error


def test_with_no_key_there_is_one_line_and_no_run(ws):
    with pytest.raises(sp.UsageError, match=r"ANTHROPIC_API_KEY.*`exec`"):
        ws.run(prompt="Go.")
    assert ws.runs() == []


def test_half_a_credential_is_named(ws, api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_FEDERATION_RULE_ID", "rule")
    assert "no credential" in ws.run(prompt="Go.").error


def test_a_stop_hangs_up_on_a_model_that_thinks_in_silence(ws, api):
    hung_up = threading.Event()
    api.turns = [use("true"), say("Late.", silent=hung_up)]
    run = ws.start(prompt="Go.")
    until(lambda: len(api.requests) == 2)
    assert run.stop().status == "stopped" and hung_up.wait(60)


def test_a_note_reaches_a_running_agent_and_a_stop_does_not_wait_for_the_model(ws, api):
    first, second = threading.Event(), threading.Event()
    api.turns = [
        lambda _: first.wait(60) and use("touch a"),
        lambda _: second.wait(60) and say("Late."),
    ]
    run = ws.start(prompt="Go.")
    until(lambda: api.requests)
    run.note("Mind the gap.")
    first.set()
    until(lambda: len(api.requests) == 2)
    assert (run.stop().status, proposed(run)) == ("stopped", {"a": "added"})
    second.set()
    assert api.requests[1]["messages"][-1]["content"][0]["text"] == "Mind the gap."


@pytest.mark.parametrize(
    "overflow",
    [
        [use("touch b", tokens=190_000), say("SUMMARY")],
        [use("touch b"), say("Hm", stop_reason="model_context_window_exceeded"), say("SUMMARY")],
    ],
)
def test_a_long_run_compacts_and_earlier_forks_still_work(ws, api, overflow):
    api.turns = [use("touch a"), *overflow, use("ls")]
    run = ws.run(prompt="Go.")
    assert (run.status, kinds(run).count("compact"), outputs(run)[-1]) == ("done", 1, "a\nb\n")
    texts = [message["content"][0]["text"] for message in api.requests[-2]["messages"]]
    assert len(texts) == 2 and texts[1].endswith("SUMMARY")
    run.fork(tools(run)[0].n)
    assert api.requests[-1] == api.requests[1]


def test_a_request_that_no_longer_fits_is_compacted_without_the_model(ws, api):
    too_long = error(400, "invalid_request_error", "prompt is too long: 300000 tokens")
    api.turns = [use("touch a"), too_long, too_long]
    assert ws.run(prompt="Go.").status == "done"
    assert "touch a" in api.requests[-1]["messages"][1]["content"][0]["text"]


def test_the_agent_is_told_when_its_result_does_not_fit(ws, api):
    @sp.task
    def count(repo: sp.GitRepo) -> list[int]:
        """Count."""

    api.turns = [say("Three."), say("[1, 2]")]
    assert ws.run(count).result == [1, 2]
    assert "does not fit" in api.requests[1]["messages"][-1]["content"][0]["text"]
    api.turns = [say("No.")] * 4
    assert "no usable result" in ws.run(count).error


def test_a_fork_sends_its_parents_bytes_and_hits_its_cache_entries(ws, project, api, backend):
    api.turns = [use("pwd; echo $TMPDIR $HOME"), use("seq 2000"), use("true")]
    run = ws.run(prompt="Go.")
    at, sent = tools(run)[1].n, api.requests[2]
    assert outputs(run)[0].startswith(f"{project}\n")
    with sp.open(project) as later:
        later.get(run.id).fork(at)
        assert json.dumps(api.requests[-1]) == json.dumps(sent)
        guided = later.get(run.id).fork(at, "Try another way.")
        assert guided.to_json()["usage"]["cache_share"] > 0.95
    request = api.requests[-1]
    assert json.dumps(unmarked(request["messages"][:-1])) == json.dumps(unmarked(sent["messages"]))
    assert request["messages"][-2] == sent["messages"][-1]


def test_a_fork_at_any_step_of_a_turn_with_several_calls_is_valid(ws, api):
    api.turns = [use("touch a", "touch b", "touch c")]
    run = ws.run(prompt="Go.")
    for step in run.trace:
        for options in ({}, {"prompt": "Other."}, {"model": "another"}):
            fork = run.fork(step.n, **options)
            done = [name for each in tools(run) if each.n <= step.n for name in each.files]
            assert (fork.status, sorted(proposed(fork))) == ("done", done)
    assert "thinking" not in json.dumps(api.requests[-1]["messages"])


def test_sibling_forks_let_the_first_warm_the_cache(ws, api):
    run = ws.run(prompt="Go.")
    release, overlapped = threading.Event(), []

    def slow(_):
        release.wait(60)
        overlapped.append(len(api.requests) > 2)
        return say("First.")

    api.turns = [slow]
    forks = [run.fork(0, f"Way {number}.", wait=False) for number in range(3)]
    until(lambda: len(api.requests) > 1 and all(fork.activity == "Thinking" for fork in forks))
    release.set()
    assert [fork.wait().status for fork in forks] == ["done"] * 3
    assert overlapped == [False]


def test_a_replay_calls_no_model_and_can_be_resumed(ws, api):
    api.turns = [use("date +%N")]
    run = ws.run(prompt="Go.")
    again = run.replay()
    assert (again.diverged_at, len(api.requests)) == (None, 2)
    assert again.resume("More.").status == "done"
