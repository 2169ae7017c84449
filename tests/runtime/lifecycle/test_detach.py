"""Runs that a background process owns."""

import os
import signal
import sys
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.lifecycle import control
from shepherd_ls.runtime.lifecycle.owner_lock import signal_owner
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.trace.events import Output, Text
from shepherd_ls.runtime.trace.mail import Stop
from tests.kit.cli import shepherd, terminal
from tests.kit.folders import write
from tests.kit.messages import KEY, say, use
from tests.kit.owners import owners
from tests.kit.scripts import proposed, script, tools, until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="finds owners through /proc"),
    pytest.mark.usefixtures("no_owner_left"),
]

HOST = """
import ctypes, pathlib
import shepherd_ls as sp

@sp.irreversible
def mail(to: str) -> None:
    pathlib.Path(to).write_text("sent")

@sp.compensable(undo=lambda: None)
def hang(sign: str) -> None:
    # PyDLL keeps the GIL, so from the sign on no thread of the owner runs.
    libc = ctypes.PyDLL(None)
    libc.mkdir(sign.encode(), 0o700), libc.sleep(600)
"""


def detached(ws, project, *args):
    return ws.get(shepherd(project, "run", "--detach", "--json", *args).json["id"])


def printed(run, text):
    return next(e for e in run.attach() if isinstance(e, Output) and text in e.data)


@pytest.mark.long
def test_a_run_outlives_its_starter_with_its_key_and_the_owner_then_leaves(
    ws, project, api, backend, home
):
    api.turns = [use("touch a; echo working; sleep 600"), say("All done here.")]
    run = detached(ws, project, "--prompt", "Go.")
    printed(run, b"working")
    assert (run.status, run.activity[:4], len(owners(project))) == ("running", "bash", 1)
    run.revert(0, "Do less.")
    assert run.wait().result == "All done here."
    until(lambda: not owners(project))
    stored = (path for path in home.rglob("*") if path.is_file())
    assert not [path for path in stored if KEY.encode() in path.read_bytes()]


def test_every_attached_client_gets_the_stream_and_leaving_stops_nothing(ws, project):
    turns = [{"text": "First words.", "tool": "bash", "input": {"command": "touch a"}}]
    run = ws.start(prompt="Go.", provider=script(*turns, "echo li''ve; sleep 600"), detach=True)
    with terminal(project, "attach", run.id) as one, terminal(project, "attach") as two:
        for screen in (one, two):
            screen.expect("First words.")
            screen.expect("│ live")
        one.type("\x03")
        assert (one.finish(), run.status) == (130, "running")
        shepherd(project, "stop", run.id)
        assert two.finish() == 1
        assert "interrupted" in two.text and f"resume {run.id}" in two.text


def test_attach_gives_streamed_text_between_the_steps_that_it_came_between(ws, project, tmp_path):
    write(config_home(), {"host.py": HOST})
    turns = {"tool": "mail", "input": {"to": str(tmp_path / "mail")}}, "echo out", {"text": "Hi."}
    run = ws.start(
        prompt="Go.", provider=script(*turns), effects=["mail"], attended=True, detach=True
    )
    until(lambda: run.status == "waiting")
    events = run.attach()
    assert next(events).kind == "start"
    run.approve().wait()
    kinds = [getattr(e, "kind", e) for e in events if isinstance(e, sp.Step | Text | Output)]
    assert kinds[-5:] == ["tool_request", Output(b"out\n"), "tool", Text("Hi."), "model"]


def test_an_approval_waits_for_whoever_comes(ws, project, tmp_path):
    write(config_home(), {"host.py": HOST})
    turns = f'[{{"tool": "mail", "input": {{"to": "{tmp_path}/mail"}}}}]'
    write(tmp_path, {"turns.json": turns})
    run = detached(ws, project, "--script", tmp_path / "turns.json", "--effect", "mail")
    until(lambda: run.status == "waiting")
    with terminal(project, "attach", run.id) as screen:
        screen.expect("Approve?")
        screen.type("y\n")
        assert screen.finish() == 0
    assert (tmp_path / "mail").read_text() == "sent"


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_agent_learns_that_an_effect_which_still_waited_was_not_done(ws, project, end):
    write(config_home(), {"host.py": HOST})
    turns = script({"tool": "mail", "input": {"to": str(project / "mail")}})
    run = ws.start(prompt="Go.", provider=turns, effects=["mail"], attended=True, detach=True)
    until(lambda: run.status == "waiting")
    run.stop() if end == "stop" else os.kill(*owners(project), signal.SIGKILL)
    assert "so it was not done" in run.wait().summary().warnings[0]
    assert tools(run.resume())[0].output.startswith("[This was not done")
    assert not (project / "mail").exists()


def test_an_effect_whose_owner_died_under_it_may_have_happened(ws, project, tmp_path):
    write(config_home(), {"host.py": HOST})
    turns = script({"tool": "hang", "input": {"sign": str(tmp_path / "hangs")}})
    run = ws.start(prompt="Go.", provider=turns, effects=["hang"], detach=True)
    until((tmp_path / "hangs").exists)
    os.kill(*owners(project), signal.SIGKILL)
    assert "may have taken effect" in run.wait().summary().warnings[0]


def test_a_stop_gets_through_after_passing_trouble_with_the_store(ws, project, monkeypatch):
    run = ws.start(command=["sh", "-c", "echo go; sleep 600"])
    printed(run, b"go")
    looks = []

    def fail():
        looks.append(1)
        raise sp.StoreError("The store is busy.")

    with monkeypatch.context() as patch:
        patch.setattr(run.log, "mail", fail)
        until(lambda: looks)
    run.log.post(Stop())
    assert run.wait(30).status == "stopped"


def test_fork_resume_and_replay_can_be_detached_and_one_owner_serves_them_in_turn(ws, project):
    run = ws.run(prompt="Go.", provider=script("touch a"), detach=True)
    first = owners(project)
    until(lambda: not signal_owner(ws.store, run.id, 0))
    fork = run.fork(run.head, provider=script("touch b"), detach=True)
    assert (sorted(proposed(fork)), owners(project)) == (["a", "b"], first)
    assert sorted(proposed(run.resume("More.", provider=script("touch c"), detach=True))) == [*"ac"]
    assert run.replay(detach=True).diverged_at is None
    ws.close()
    until(lambda: not owners(project))


def test_a_refusal_reaches_the_starter_and_leaves_no_run(ws, project):
    assert (
        "No model is set up"
        in shepherd(project, "run", "--detach", "ask", "--prompt", "?", status=2).err
    )
    with pytest.raises(sp.UsageError, match="no task named"):
        ws.start("nope", detach=True)
    with pytest.raises(sp.UsageError, match="cannot take <lambda>"):
        ws.start(prompt="Go.", provider=script(), supervisor=lambda *_: None, detach=True)
    assert ws.runs() == []


@pytest.mark.long
def test_the_agent_learns_which_command_a_crash_cut_off(ws, project, api, backend):
    api.turns = [use("touch kept"), use("touch lost; echo half''way; sleep 600")]
    run = detached(ws, project, "--prompt", "Go.")
    printed(run, b"halfway")
    os.kill(*owners(project), signal.SIGKILL)
    until(lambda: run.status == "interrupted")
    report = shepherd(project, "show", run.id).out
    assert "sleep 600` was interrupted" in report and f"resume {run.id}" in report
    assert (run.resume().status, list(proposed(run))) == ("done", ["kept"])
    (told,) = api.requests[-1]["messages"][-1]["content"]
    assert told["content"].startswith("halfway") and "was interrupted" in told["content"]


@pytest.mark.parametrize("kind", ["best-of", "pair"])
def test_attempts_that_died_with_their_owner_go_on(ws, project, kind):
    scripts = [script("echo go; sleep 600", f"touch {name}") for name in "ab"]
    meta = {
        "best-of": sp.BestOf(2, "test -e b", scripts),
        "pair": sp.Pair(["Add a.", "Add b."], "test -e a -a -e b", scripts),
    }[kind]
    run = ws.start(prompt="Go.", meta=meta, detach=True)
    until(lambda: len(run.attempts) == 2)
    for attempt in run.attempts:
        printed(attempt, b"go")
    os.kill(*owners(project), signal.SIGKILL)
    until(lambda: all(each.status == "interrupted" for each in (run, *run.attempts)))
    assert (run.resume().status, [each.status for each in run.attempts]) == ("done", ["done"] * 2)
    assert sorted(proposed(run)) == (["b"] if kind == "best-of" else ["a", "b"])


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTERM])
def test_a_suspended_or_terminated_owner_stops_in_good_order(ws, project, number):
    run = ws.start(prompt="Go.", provider=script("touch a; echo go; sleep 600"), detach=True)
    printed(run, b"go")
    (owner,) = owners(project)
    os.kill(owner, number)
    if number == signal.SIGSTOP:
        until(lambda: ") T " in Path(f"/proc/{owner}/stat").read_text())
        run.stop()
    assert (run.wait().status, list(proposed(run))) == ("stopped", ["a"])
    assert tools(run)[0].payload.interrupted


def test_stop_kills_an_owner_that_does_not_answer(ws, project, monkeypatch, tmp_path):
    monkeypatch.setattr(control, "STOP_SECONDS", 0.2)
    write(config_home(), {"host.py": HOST})
    turns = script("touch a", {"tool": "hang", "input": {"sign": str(tmp_path / "hangs")}})
    run = ws.start(prompt="Go.", provider=turns, effects=["hang"], detach=True)
    until((tmp_path / "hangs").exists)
    assert (run.stop().status, list(proposed(run))) == ("stopped", ["a"])
    assert "killed" in run.error
    until(lambda: not owners(project))


def test_an_owner_whose_store_is_deleted_leaves(ws, project):
    run = ws.start(command=["sh", "-c", "echo go; sleep 600"], detach=True)
    printed(run, b"go")
    ws.close()
    ws.store.path.rename(ws.store.path.with_name("deleted"))
    until(lambda: not owners(project))
