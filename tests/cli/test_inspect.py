import json
import re

import pytest

import shepherd_ls as sp
from tests.kit.cli import on_terminal, script, shepherd
from tests.kit.folders import commit_all, git, write
from tests.kit.scripts import bash


@pytest.fixture
def run(ws):
    """Its tool steps are 3 and 6."""
    turns = [bash("echo one | tee a"), bash("echo two >> a"), {"text": "Done."}]
    return ws.run(prompt="Count.", provider=sp.Scripted(turns))


def test_a_piped_diff_is_a_patch_that_git_applies(project, ws):
    write(project, {"old.txt": b"caf\xe9\r\n"})
    commit_all(project)
    ws.exec(["sh", "-c", r"printf 'x\r\n' >> old.txt; printf '\0\1' > new.bin"])
    (project.parent / "patch").write_bytes(shepherd(project, "diff", "latest").data)
    git(project, "apply", "../patch")
    assert (project / "old.txt").read_bytes() == b"caf\xe9\r\nx\r\n"
    assert (project / "new.bin").read_bytes() == b"\0\1"
    assert b"\x1b[32m+x" in on_terminal(project, "diff").raw


def test_one_step_is_shown_with_its_output_and_its_own_diff(project, run):
    out = shepherd(project, "show", "latest", "--step", 3).out
    assert "echo one | tee a" in out and "output:\n  one" in out and out.endswith("+one\n")
    assert shepherd(project, "diff", "--step", 6).out.endswith(" one\n+two\n")
    assert shepherd(project, "cat", "latest", "a", "--step", 3).out == "one\n"
    assert "0 to 7" in shepherd(project, "show", "--step", 99, status=2).err


def test_the_trace_draws_forks_and_reverts_as_branches(project, run):
    turns = script(project, bash("echo other >> a"))
    fork = shepherd(project, "fork", run.id, 3, "--script", turns, "--json").json
    assert fork["parent"] == run.id
    assert "-two\n+other" in shepherd(project, "diff", fork["id"], "--against", run.id).out
    shepherd(project, "revert", run.id, 3, "--reason", "No.")
    lines = [line.split() for line in shepherd(project, "trace", run.id).out.splitlines()]
    expected = [
        "● 0 start",
        "● 3 bash echo one | tee a",
        "├─╮",
        "│ ○ 6 bash echo two",
        "├─╮",
        "│ ● 6 bash echo other",
        f"│ ╰ run {fork['id']} done, from {run.id}",
        "● 8 revert to step 3: No.",
        f"╰ run {run.id} done",
    ]
    rest = iter(" ".join(words) for words in lines)
    assert all(any(line.startswith(start) for line in rest) for start in expected), lines
    assert re.search(r"tee a \S+s a$", " ".join(next(words for words in lines if "tee" in words)))
    steps = shepherd(project, "trace", run.id, "--json").json
    assert [step["n"] for step in steps if not step["active"]] == [4, 5, 6, 7]


def test_a_replay_that_differs_exits_with_1(project, ws):
    write(project, {"seed": "1\n"})
    run = ws.run(prompt="Copy.", provider=sp.Scripted([bash("cp seed copy; grep 1 seed")]))
    assert shepherd(project, "replay", run.id, "--json").json["diverged_at"] is None
    write(project, {"seed": "2\n"})
    assert "at step 3" in shepherd(project, "replay", run.id, "--refresh", status=1).out
    assert shepherd(project, "cat", "latest", "copy").out == "2\n"


def test_resume_follows_up_in_the_same_run(project, run):
    turns = script(project, bash("echo three >> a"))
    shown = shepherd(project, "resume", "latest", "--prompt", "More.", "--script", turns, "--json")
    assert shown.json["id"] == run.id and run.read("a") == b"one\ntwo\nthree\n"


def test_a_run_leaves_as_lines_or_a_branch_and_a_patch_comes_back(project, ws):
    write(project, {"a": "old\n"})
    commit_all(project)
    run = ws.exec(["sh", "-c", "echo new > a"])
    lines = shepherd(project, "export", "--format", "jsonl").out.splitlines()
    assert "tool" in [json.loads(line).get("kind") for line in lines]
    assert shepherd(project, "export", "--branch", "idea").out == "idea\n"
    assert git(project, "show", "idea:a") == "new\n" and git(project, "status", "--short") == ""
    imported = shepherd(project, "import", "-", "--json", input=shepherd(project, "export").data)
    assert ws.get(imported.json["id"]).diff() == run.diff()


def test_the_report_names_what_is_left_out(project):
    write(project, {".gitignore": ".env\n.venv/\n*.o\n"})
    command = "mkdir .venv; touch .env .venv/{1..20} {a..f}.o"
    said = shepherd(project, "exec", "--", "bash", "-c", command)
    names = "Left out: 27 ignored or very large files: .env, .venv/, a.o, b.o, c.o, "
    assert f"{names}…\n" in said.out + said.err
    assert f"{names}d.o, e.o, f.o\n" in shepherd(project, "show").out
