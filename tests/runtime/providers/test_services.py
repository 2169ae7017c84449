"""Which service gets a conversation, and that it never goes to another unasked."""

import json

import pytest

import shepherd_ls as sp
from tests.kit import chat as openai
from tests.kit import messages as anthropic
from tests.kit.cli import shepherd
from tests.kit.scripts import proposed, tools


def test_a_fork_changes_provider_both_ways_and_stays_there(ws, project, api, chat):
    api.turns = [anthropic.use("touch a")]
    run = ws.run(prompt="Go.")
    turn = openai.use("touch b")
    turn["deltas"][0]["tool_calls"][0]["id"] = "functions.bash:0"
    turn["deltas"].insert(0, {"reasoning_content": "Hm."})
    chat.turns, chat.extra = [turn], {"reasoning_content"}
    words = ["fork", run.id, str(tools(run)[0].n), "--provider", "openai", "--json"]
    fork = ws.get(shepherd(project, *words).json["id"])
    assert sorted(proposed(fork)) == ["a", "b"]
    assert "touch a" in json.dumps(chat.requests[0]) and "signature" not in json.dumps(
        chat.requests
    )
    assert fork.resume("More.", model="other").status == "done"
    assert (len(api.requests), chat.requests[-1]["model"]) == (2, "other")
    assert fork.fork(tools(fork)[-1].n, provider="anthropic").status == "done"
    assert "touch b" in json.dumps(api.requests[-1])


def test_a_changed_provider_setting_does_not_take_a_conversation_along(ws, api, chat, configure):
    run = ws.run(prompt="Go.")
    copies = run.fork(run.head), run.replay()
    configure(provider="openai", model="theirs")
    for each in (run, *copies):
        with pytest.raises(sp.UsageError, match="--provider anthropic, or --provider openai"):
            each.resume("More.", model="named")
    assert run.resume("More.", provider="anthropic").resume("Again.").status == "done"
    assert ([r["model"] for r in api.requests], chat.requests) == (["claude-sonnet-5-6"] * 3, [])
    assert run.resume("There.", provider="openai").to_json()["model"] == "theirs"


@pytest.mark.parametrize(
    ("url", "said"), [("", "none is named"), ("http://b.invalid", "b.invalid")]
)
def test_nor_does_a_changed_server(ws, chat, monkeypatch, url, said):
    run = ws.run(prompt="Go.", provider="openai")
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("ALL_PROXY", chat.url)  # Should the refusal fail, nothing leaves.
    with pytest.raises(sp.UsageError, match=said):
        run.resume("More.", provider="openai")


def test_a_model_supervisor_stays_on_the_runs_service(ws, api, chat):
    chat.turns = [openai.use("touch a"), openai.say('{"verdict": "stop", "reason": "No."}')]
    run = ws.run(prompt="Go.", provider="openai", supervisor=sp.ModelSupervisor("Anything."))
    assert (run.status, api.requests) == ("stopped", [])


def test_one_services_server_and_key_are_not_used_for_another(ws, api, configure):
    configure(base_url=api.url)
    with pytest.raises(sp.UsageError, match="OPENAI_API_KEY"):
        ws.run(prompt="Go.", provider="openai")
    with pytest.raises(sp.UsageError, match="Use one of anthropic, openai"):
        ws.run(prompt="Go.", provider="ollama")
    assert (ws.runs(), api.requests) == ([], [])
