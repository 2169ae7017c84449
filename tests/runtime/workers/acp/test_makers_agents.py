"""The real Claude Code, Codex and opencode. Each start costs seconds, so one test does much."""

import base64
import json
import os
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.settings import config_home
from tests.kit.agents import KEY, MODELS, conversation, processes_under, proposed, tools_of
from tests.kit.cli import shepherd, terminal
from tests.kit.folders import commit_all, fingerprint, write
from tests.kit.scripts import until

pytestmark = [pytest.mark.usefixtures("makers_agents"), pytest.mark.timeout(600)]

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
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


@pytest.mark.long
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


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "name"), [("claude", None), ("codex", None), ("opencode", "openai/gpt-5.5")]
)
def test_a_long_conversation_with_what_a_real_service_sends(ws, tmp_path, model, agent, name):
    """An image, signed thinking, a broken stream, a question, a compaction and a sub-agent."""

    def watch(run, step):
        if step.kind == "tool_request" and "touch denied" in str(step.input):
            return sp.Deny("No.")
        return sp.Inject("Mind the gap.") if step.files == ["b"] else None

    def asked(body):
        is_helper = "Help out." in str(body) and "Delegating." not in str(body)
        return (helpers if is_helper or "NEW_TASK\\nTask name" in str(body) else later).pop(0)

    kind = "general-purpose" if agent == "claude" else "general"
    given = {"description": "Help", "prompt": "Help out.", "subagent_type": kind}
    helpers = [[("sh", "touch inner"), ("sh", "touch denied")], ["The helper is done."]]
    later = [[("plan", "Check it")], ["The work is done."]]
    delegating = [("Agent" if agent == "claude" else "task", given)]
    if agent == "codex":  # Its sub-agents work in the background.
        later = later[1:]
        delegating = [
            ("collaboration.spawn_agent", {"task_name": "help", "message": "Help out."}),
            ("collaboration.wait_agent", {"timeout_ms": 300_000}),
        ]
    model.aside = lambda body: ["<summary>The gist.</summary>"] if "Ops." in str(body) else 404
    model.turns = [
        [("think", "One."), ("sh", "touch a"), ("think", "Two."), ("sh", "touch b")],
        [("sh", "touch broken"), ("break", "overloaded_error")],
        [("sh", "touch denied"), ("effect", "ask_user", {"question": "Who?"})],
        [("tokens", 990_000), ("sh", "echo kiwi | tee c")],
        ["Delegating.", *delegating],
        *[asked] * 4,
    ]
    write(tmp_path, {"shot.png": PNG})
    # Its default model has no tool for plans otherwise.
    write(config_home(), {"config.toml": 'agents.claude.env.CLAUDE_CODE_ENABLE_TODO_TOOLS = "1"'})
    how = {"supervisor": watch, "images": [tmp_path / "shot.png"]}
    run = ws.start(prompt="Go.", agent=agent, model=name, attended=True, **how)
    until(lambda: run.status != "running", 300)
    run.answer("Ops.").wait()
    assert (run.error, run.result) == (None, "The work is done.")
    made = {step.files[0]: step for step in calls(run) if step.files}
    assert list(proposed(run)) == list(made) == ["a", "b", "c", "inner"]
    assert (made["c"].output.strip(), made["c"].exit_code) == ("kiwi", 0)
    assert [step.output for step in calls(run) if step.tool == "ask_user"] == ["Ops."]
    assert [step.text for step in run.trace if step.kind == "model" and step.text] == [
        "Delegating.",
        "The work is done.",
    ]
    assert "broke off: It broke" in next(s.payload.cause for s in run.trace if s.kind == "retry")

    first, _, _, answered, compacted, *_ = model.requests
    assert base64.b64encode(PNG).decode() in str(first) and "ask_user" in str(tools_of(first))
    sealed = "'signature':" if agent == "claude" else "'encrypted_content':"
    assert str(answered).count(sealed) == 2 and "Ops." in str(answered)
    assert "The gist." in str(compacted) and "Mind the gap." in str(compacted)
    assert "The helper is done." in str(model.requests[-1])
    assert run.summary().usage["output"] >= 8 * 10 and run.summary().usage["cost"] > 0
    if agent != "codex":
        *_, outer, plan = calls(run)
        assert (outer.tool, outer.files) == (delegating[0][0], [])
        assert "The helper is done." in outer.output and "Check it" in plan.output
    if agent == "opencode":
        stored = [path.lstat().st_size for path in ws.store.path.glob("layers/**/*")]
        assert max(stored) < 1_000_000


@pytest.mark.long
@pytest.mark.parametrize(
    ("tokens", "cause"),
    [(1000, "answer broke off: It broke"), (990_000, "server answered 400: It failed")],
    ids=["answer", "compaction"],
)
def test_codex_does_not_pass_a_failure_for_an_answer(ws, model, tokens, cause):
    """It ends such a turn like any other. The script before it fails too, which is only a step."""
    failing = ("exec", "throw new Error('Oh.')")
    model.turns, model.aside = [[("tokens", tokens), failing], [("break", "invalid_prompt")]], 400
    run = ws.run(prompt="Go.", agent="codex")
    assert (run.status, run.summary().resumable) == ("failed", True)
    assert cause in run.error and "Codex gave up." in run.error
    (script,) = calls(run)
    assert script.exit_code == 1 and script.output.startswith("Script error:\nError: Oh.")


@pytest.mark.long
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
