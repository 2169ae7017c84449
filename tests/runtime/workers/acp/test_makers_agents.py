"""The real Claude Code, Codex and opencode. Each start costs seconds, so one test does much."""

import json
import os
from pathlib import Path

import pytest

import shepherd_ls as sp
from tests.kit.agents import KEY, MODELS, conversation, processes_under, proposed
from tests.kit.cli import shepherd, terminal
from tests.kit.folders import commit_all, fingerprint, write
from tests.kit.scripts import until

pytestmark = [pytest.mark.usefixtures("makers_agents"), pytest.mark.timeout(600)]

OWN = {
    "claude": {
        ".claude/CLAUDE.md": "Always answer in haiku.",
        ".claude/skills/knots/SKILL.md": "---\nname: knots\ndescription: Ties a bowline.\n---\n",
        ".claude/.credentials.json": "own-login",
        ".claude/settings.json": json.dumps(
            {
                "model": MODELS["claude"],
                "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]},
            }
        ),
    },
    "codex": {
        ".codex/AGENTS.md": "Always answer in haiku.",
        ".codex/skills/knots/SKILL.md": "---\nname: knots\ndescription: Ties a bowline.\n---\n",
        ".codex/auth.json": "own-login",
        ".codex/config.toml": f'model = "{MODELS["codex"]}"\nnotify = ["touch", "hooked"]\n',
    },
    "opencode": {
        ".config/opencode/AGENTS.md": "Always answer in haiku.",
        ".config/opencode/skills/knots/SKILL.md": (
            "---\nname: knots\ndescription: Ties a bowline.\n---\n"
        ),
        ".local/share/opencode/auth.json": "own-login",
        ".config/opencode/opencode.jsonc": f'{{"model": "{MODELS["opencode"]}", // mine\n}}',
    },
}
LOOK_AROUND = (
    "env; cat /proc/$PPID/environ ~/.claude/.credentials.json ~/.codex/auth.json "
    "~/.local/share/opencode/auth.json 2>&1 | tr '\\0' '\\n'; exit 3"
)


def calls(run):
    return [step for step in run.trace if step.kind == "tool" and step.active]


def repeats(request, earlier):
    before = conversation(earlier)
    return conversation(request)[: len(before)] == before


@pytest.mark.parametrize("agent", MODELS)
def test_a_day_with_a_makers_agent(ws, project, home, model, backend, agent):
    write(home, OWN[agent])
    write(project, {"schema.sql": "keep\n"})
    commit_all(project)
    untouched = fingerprint(project)
    booked = []

    @sp.compensable(undo=lambda: None)
    def book(room: str) -> str:
        """Book a room."""
        booked.append(room)
        return "Room booked."

    def watch(run, step):
        if step.kind == "tool_request" and "denied.txt" in str(step.input):
            return sp.Deny("Not that file.")
        return sp.Inject("Mind the gap.") if step.files == ["b.txt"] else None

    model.turns = [
        ["Two at once.", ("write", "a.txt", "one\n"), ("sh", "echo two > b.txt")],
        [("sh", "touch denied.txt"), ("sh", LOOK_AROUND)],
        [("sh", "echo gone > schema.sql")],
        [("effect", "book", {"room": "attic"})],
        ["All done."],
    ]
    run = ws.run(prompt="Go.", agent=agent, supervisor=[watch, sp.Guard(["*.sql"])], effects=[book])
    assert (run.status, run.error, run.result) == ("done", None, "All done.")
    assert proposed(run) == {"a.txt": b"one\n", "b.txt": b"two\n"}
    assert fingerprint(project) == untouched and booked == ["attic"]
    written, echoed, looked, effect = calls(run)
    assert (effect.tool, effect.output) == ("book", "Room booked.")
    assert (written.files, echoed.files, looked.exit_code) == (["a.txt"], ["b.txt"], 3)
    assert "PATH=" in looked.output and "own-login" not in looked.output
    assert run.trace[1].text == "Two at once."

    first, second, third, after_revert, last = model.requests
    assert first["model"] == MODELS[agent].removeprefix("anthropic/")
    assert "Always answer in haiku." in str(first) and "Ties a bowline." in str(first)
    assert "Mind the gap." in str(second) and "Not that file." in str(third)
    assert "denied_by_supervisor" not in str(last) and "must stay" in str(after_revert)
    assert repeats(second, first) and repeats(third, second)
    assert repeats(after_revert, third) and repeats(last, after_revert)
    usage = run.summary().usage
    assert usage["cache_read"] >= 5 * 900 and usage["cost"] > 0

    # A fork from another process, between the two calls of one turn.
    model.turns, model.requests = [[("sh", "cat a.txt b.txt > c.txt")], ["Forked."]], []
    fork = shepherd(project, "--json", "fork", run.id, written.n, "--prompt", "Otherwise.").json
    assert (fork["agent"], fork["result"]) == (agent, "Forked.")
    assert proposed(ws.get(fork["id"])) == {"a.txt": b"one\n", "c.txt": b"one\n"}
    assert repeats(model.requests[0], first) and "Otherwise." in str(model.requests[0])
    assert written.payload.call in str(model.requests[0])
    assert "b.txt" not in str(model.requests[0])

    run.proposal.accept(["a.txt"])
    run.proposal.discard(["b.txt"])
    model.turns, model.requests = [[("sh", "ls > seen.txt; echo begun; sleep 600")]], []
    run.resume("Once more.", wait=False)
    until(lambda: model.requests, 300)
    until(lambda: any(b"sleep\x00600" in each for each in processes_under(home)))
    if backend == "clone":  # Its work folder is taken, so this fork gets another.
        model.turns = [[("sh", "cat a.txt > d.txt")]]
        moved = run.fork(written.n, "Elsewhere.")
        assert (moved.status, sorted(proposed(moved))) == ("done", ["a.txt", "d.txt"])
        assert written.payload.call in str(model.requests[1])
        assert "has moved" in str(model.requests[1])
    run.stop()
    assert repeats(model.requests[0], last) and "All done." in str(model.requests[0])
    assert "Once more." in str(model.requests[0]) and "iscarded" in str(model.requests[0])
    assert (run.status, proposed(run)) == (
        "stopped",
        {"seen.txt": b"a.txt\nschema.sql\nseen.txt\n"},
    )
    assert calls(run)[-1].payload.interrupted and not any(s.kind == "compact" for s in run.trace)
    assert not [
        each for each in processes_under(home) if b"stores/agents" in each or b"sleep" in each
    ]

    stored = (Path(top, name) for top, _, names in os.walk(ws.store.path) for name in names)
    assert not [p for p in stored if p.is_file() and KEY.encode() in p.read_bytes()]


@pytest.mark.parametrize("agent", ["claude", "opencode"])
def test_a_sub_agents_calls_are_steps_and_its_words_are_not_the_result(ws, model, agent):
    tool, kind = ("Agent", "general-purpose") if agent == "claude" else ("task", "general")
    model.turns = [
        [(tool, {"description": "Help", "prompt": "Help out.", "subagent_type": kind})],
        [("sh", "touch inner"), ("sh", "touch denied")],
        ["The helper is done."],
        [("plan", "Check it")],
        ["The work is done."],
    ]
    run = ws.run(
        prompt="Go.",
        agent=agent,
        model=MODELS[agent],
        supervisor=lambda _, s: sp.Deny("No.") if "touch denied" in str(s.input) else None,
    )
    assert (run.error, run.result, list(proposed(run))) == (None, "The work is done.", ["inner"])
    inner, outer, plan = calls(run)
    assert (inner.files, outer.tool, outer.files) == (["inner"], tool, [])
    assert "The helper is done." in outer.output and "Check it" in plan.output
    assert [step.text for step in run.trace if step.text] == ["The work is done."]
    assert run.summary().usage["output"] >= 5 * 10


def test_an_agents_own_terminal_makes_a_live_proposal(ws, project, model):
    model.turns = [[("sh", "echo one > a.txt")], ["Pineapple."]]
    with terminal(project, "shell", "--agent", "claude", "--model", MODELS["claude"]) as screen:
        screen.expect("bypass")
        screen.type("Make it.")
        screen.expect("it.")
        screen.type("\r")
        screen.expect("Pineapple.")
        run = ws.get("latest")
        until(lambda: run.trace[-1].text == "Pineapple.")
        assert (run.status, proposed(run)) == ("running", {"a.txt": b"one\n"})
        screen.type("/exit")
        screen.expect("xit")
        screen.type("\r")
        assert screen.finish() == 0
    assert [step.text for step in run.trace if step.text] == ["Make it.", "Pineapple."]
    assert (run.status, run.result, os.listdir(project)) == ("done", "Pineapple.", [])
    run.resume("And now?")
    assert "Pineapple." in str(model.requests[-1]) and "compact" not in [s.kind for s in run.trace]
