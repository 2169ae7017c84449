import subprocess
import sys
import threading

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime import trust
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, script, until


def call(tool, name):
    return {"tool": tool, "input": {"name": name}}


@pytest.fixture
def world():
    return []


@pytest.fixture
def book(world):
    def cancel(name, result):
        if name == "stuck" and "stuck once" not in world:
            world.append("stuck once")
            raise OSError("busy")
        world.append(f"cancel {name} {result}")

    @sp.compensable(undo=cancel)
    def book(name: str) -> int:
        """Book a room."""
        world.append(f"book {name}")
        return len(name)

    return book


@pytest.fixture
def mail(world):
    @sp.irreversible
    def mail(name: str) -> str:
        """Send a mail."""
        world.append(f"mail {name}")
        return "sent"

    return mail


def test_revert_and_discard_undo_newest_first_and_once(ws, world, book):
    run = play(ws, *(call("book", name) for name in ("a", "bb", "ccc")), "touch f", effects=[book])
    first = next(step.n for step in run.trace if step.kind == "tool")
    world.clear()
    run.revert(first).revert(first)
    assert world == ["cancel ccc 3", "cancel bb 2"]
    run.proposal.discard()
    run.proposal.discard()
    assert world[2:] == ["cancel a 1"]


def test_discarding_a_fork_leaves_its_parents_effects(ws, world, book):
    run = play(ws, call("book", "a"), effects=[book])
    run.fork(run.head, provider=script(call("book", "b"))).proposal.discard()
    assert world == ["book a", "book b", "cancel b 1"]


def test_a_failed_undo_is_reported_and_can_be_retried(ws, world, book):
    run = play(ws, call("book", "stuck"), effects=[book]).revert(0)
    (warning,) = run.to_json()["warnings"]
    assert "busy" in warning and "undo-effects" in warning
    assert run.undo_effects() == run.to_json()["warnings"] == []
    assert world[-1] == "cancel stuck 5"


def test_bad_arguments_fire_nothing(ws, world, book):
    run = play(ws, {"tool": "book", "input": {"nom": 1}}, effects=[book])
    assert "does not fit" in outputs(run)[0] and world == []


def test_an_irreversible_effect_is_refused_when_nobody_attends(ws, world, mail):
    assert "denied" in outputs(play(ws, call("mail", "a"), effects=[mail]))[0]
    assert world == []


def test_an_irreversible_effect_waits_for_the_user(ws, project, world, mail):
    turns = script(call("mail", "a"), call("mail", "b"))
    run = ws.start(prompt="Go.", provider=turns, effects=[mail], attended=True)
    with sp.open(project) as other:
        for name, answer in (("a", other.get(run.id).deny), ("b", other.get(run.id).approve)):
            waiting = until(lambda: run.to_json()["waiting"])
            assert (waiting, world) == ({"effect": "mail", "input": {"name": name}}, [])
            answer()
    assert (run.wait().replay().diverged_at, world) == (None, ["mail b"])
    assert "cannot be undone" in run.revert(0).to_json()["warnings"][0]
    with pytest.raises(sp.UsageError, match="waits for no answer"):
        run.approve()


def test_a_supervisor_can_approve_or_deny(ws, world, mail):
    def watch(run, step):
        if step.kind == "effect" and step.payload.state == "waiting":
            return sp.Approve() if step.input["name"] == "a" else sp.Deny("Not b.")
        return None

    run = play(ws, call("mail", "a"), call("mail", "b"), effects=[mail], supervisor=watch)
    assert world == ["mail a"] and "Not b." in outputs(run)[1]


HOST = """
import os, pathlib, shepherd_ls as sp
LOG = pathlib.Path(os.environ["HOME"], "log")

def cancel(name):
    with LOG.open("a") as log:
        log.write(f"cancel {name}\\n")
    if name == "crash in undo" and os.environ.get("CRASH"):
        os._exit(9)

@sp.compensable(undo=cancel)
def book(name: str) -> None:
    if name == "crash":
        os._exit(9)
"""


def in_another_process(project, code):
    prelude = "import os, shepherd_ls as sp; from tests.kit.scripts import play"
    program = f"{prelude}; os.environ['CRASH'] = '1'; ws = sp.open({str(project)!r}); {code}"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9


def test_undos_run_exactly_once_across_crashes(ws, project, home):
    write(project, {".shepherd/host.py": HOST})
    trust.grant(project)
    turns = [call("book", name) for name in ("a", "crash in undo", "crash")]
    in_another_process(project, f"play(ws, *{turns!r}, effects=['book'])")
    in_another_process(project, "ws.get('latest').revert(0)")
    run = ws.get("latest").revert(0)
    assert (home / "log").read_text() == "cancel crash\ncancel crash in undo\ncancel a\n"
    (warning,) = run.to_json()["warnings"]
    assert "may have happened" in warning


def test_a_projects_host_code_needs_consent_again_when_it_changes(ws, project):
    for text in (HOST, HOST + "# changed\n"):
        write(project, {".shepherd/host.py": text})
        with pytest.raises(sp.UsageError, match="shepherd-ls trust"):
            play(ws, effects=["book"])
        trust.grant(project)
        assert play(ws, effects=["book"]).status == "done"


def test_a_stop_does_not_wait_for_an_effect_and_its_undo_waits_for_its_end(ws, world):
    release = threading.Event()

    @sp.compensable(undo=lambda result: world.append(f"undo {result}"))
    def slow() -> str:
        world.append("began")
        release.wait(60)
        return "booked"

    run = ws.start(prompt="Go.", provider=script({"tool": "slow"}), effects=[slow])
    until(lambda: world)
    assert run.stop().status == "stopped" and "may have taken effect" in outputs(run)[0]
    run.revert(0)
    assert world == ["began"] and "waits for that call" in run.undo_effects()[0]
    release.set()
    until(lambda: world == ["began", "undo booked"])


def test_an_effect_has_a_commands_limits(ws, configure):
    configure(command_seconds=2)
    release = threading.Event()

    @sp.irreversible
    def talk(wait: bool) -> str:
        return "x" * 200_000 if not wait or release.wait(60) else ""

    turns = ({"tool": "talk", "input": {"wait": wait}} for wait in (True, False))
    run = play(ws, *turns, effects=[talk], supervisor=lambda *_: sp.Approve())
    release.set()
    assert "no answer in 2 s" in outputs(run)[0] and "of 200,000 bytes cut" in outputs(run)[1]
    assert max(len(str(step.to_json())) for step in run.trace) < 31_000
