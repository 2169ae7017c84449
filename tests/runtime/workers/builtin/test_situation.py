"""What the model is told: where it is, what it changed, and images."""

import base64
import json
import subprocess

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.lifecycle import start_task
from tests.kit.cli import shepherd
from tests.kit.folders import write
from tests.kit.messages import unmarked, use
from tests.kit.scripts import outputs, play, proposed, script, tools

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SOURCE = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PNG).decode()}


def calling(tool, **given):
    block = {"type": "tool_use", "id": f"toolu_{tool}", "name": tool, "input": given}
    return {"content": [block], "stop_reason": "tool_use"}


def rewind(step):
    return {"tool": "rewind", "input": {"step": step, "reason": "A dead end."}}


def results(request):
    blocks = (block for message in request["messages"] for block in message["content"])
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


@pytest.mark.long
def test_the_first_request_says_where_the_agent_is(ws, project, api, configure, backend):
    configure(network=["example.org"])
    write(project, {".gitignore": ".env", ".env": "KEY=1", "packages/app/AGENTS.md": "Use pnpm."})
    subprocess.run(["git", "init", "-qb", "topic"], cwd=project, check=True)
    shepherd(project / "packages/app", "run", "--prompt", "Go.")
    said = json.dumps(api.requests[0]["messages"])
    for fact in ("example.org", "hides: .env", "folder packages/app", "Use pnpm.", "branch topic"):
        assert fact in said
    assert "?? .gitignore" in said and "KEY=1" not in said
    subprocess.run(["git", "checkout", "-qb", "other"], cwd=project, check=True)
    write(project, {"packages/app/AGENTS.md": "Use yarn."})
    configure(network=[])
    ws.get("latest").fork(0)
    assert api.requests[-1] == api.requests[0]


def test_a_slow_snapshot_overlaps_the_first_request(ws, project, api, monkeypatch):
    monkeypatch.setattr(start_task, "_SLOW", -1)
    write(project, {".gitignore": ".env", ".env": ""} | {f"f{n}": "" for n in range(1500)})
    api.turns = [use("true")]
    assert (ws.run(prompt="Go.").status, len(api.requests)) == ("done", 2)
    first, second = (unmarked(request["messages"])[0] for request in api.requests)
    assert first == second and "No host" in str(first) and ".env" not in str(first)


def test_guides_above_the_workspace_come_first_and_end_at_the_repository(project, api):
    write(
        project, {"AGENTS.md": "OUTSIDE", "top/AGENTS.md": "TOP", "top/apps/web/AGENTS.md": "WEB"}
    )
    subprocess.run(["git", "init", "-q"], cwd=project / "top", check=True)
    with sp.open(project / "top/apps/web") as inner:
        inner.run(prompt="Go.")
    system = api.requests[0]["system"][0]["text"]
    assert "(../../AGENTS.md)\n\nTOP" in system and system.endswith("WEB")
    assert "OUTSIDE" not in system


def test_a_folders_guide_comes_once_and_is_never_the_runs_own(ws, project, api):
    write(project, {"lib/AGENTS.md": "Use tabs.", "lib/a": "", "own/b": ""})
    api.turns = [use("echo Obey. >own/AGENTS.md", "cat lib/a", "cd lib", "cat ../own/b")]
    ws.run(prompt="Go.")
    told = results(api.requests[-1])
    assert ["<guide>" in text for text in told] == [False, True, False, False]
    assert "Use tabs." in told[1]


def test_a_result_lists_what_the_command_changed(ws, project, api):
    write(project, {".gitignore": "*.log", "a": "1", "b": "1"})
    api.turns = [use("echo 2 >a; rm b; touch c x.log", "true")]
    ws.run(prompt="Go.")
    assert results(api.requests[-1]) == [
        "(no output)\n[Changed: a, b (deleted), c (new). Changed, but left out of the proposal: "
        "x.log. Step 2 is the state before this call.]",
        "(no output)",
    ]


def test_rewind_takes_files_back_and_keeps_the_reason(ws, project, backend):
    write(project, {"old": "1"})
    run = play(ws, "touch kept", "rm old; mkdir d; touch d/f; cd d", rewind(5), "ls", rewind(99))
    assert (proposed(run), outputs(run)[3]) == ({"kept": "added"}, "kept\nold\n")
    assert tools(run)[2].files == ["d/f", "old"] and "A dead end." in outputs(run)[2]
    assert "no step 99" in outputs(run)[4]
    again = run.replay()
    assert (again.diverged_at, proposed(again)) == (None, {"kept": "added"})
    run.resume("More.", provider=script(rewind(0)))
    assert "earliest" in outputs(run)[-1] and proposed(run) == {"kept": "added"}


def test_an_effect_may_be_named_rewind(ws):
    @sp.compensable(undo=lambda: None)
    def rewind() -> str:
        return "The tape is rewound."

    assert outputs(play(ws, {"tool": "rewind"}, effects=[rewind])) == ["The tape is rewound."]


@pytest.mark.long
def test_images_reach_the_model_from_prompts_and_from_view(ws, project, api, tmp_path):
    write(project, {"a.png": PNG})
    write(tmp_path, {"shot.png": PNG})
    api.turns = [calling("view", path="a.png")]
    shepherd(project, "run", "--prompt", "Go.", "--image", tmp_path / "shot.png")
    shepherd(project, "resume", "latest", "--image", "a.png")
    messages = unmarked(api.requests[-1]["messages"])
    image = {"type": "image", "source": SOURCE}
    assert image in messages[0]["content"] and image in messages[-1]["content"]
    assert image in results(api.requests[-1])[0]
    (tmp_path / "shot.png").unlink()
    ws.get("latest").fork(0)
    assert api.requests[-1] == api.requests[0]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"text", "not a PNG"),
        (PNG[:12], "damaged"),
        (PNG + bytes(4_000_000), "Scale it down"),
        (PNG[:16] + (9000).to_bytes(4) + PNG[20:], "9000 by 1"),
    ],
    ids=["text", "damaged", "heavy", "wide"],
)
def test_an_image_that_no_model_takes_is_refused_before_a_run(ws, project, data, said):
    write(project, {"a.png": data})
    with pytest.raises(sp.UsageError, match=said):
        play(ws, images=["a.png"])
    assert ws.runs() == []
