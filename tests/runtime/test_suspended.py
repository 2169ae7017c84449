"""Another process is suspended, as Ctrl-Z or a debugger leaves it."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from shepherd_ls.runtime import lock_wait
from shepherd_ls.runtime.errors import Suspended
from shepherd_ls.runtime.jail.launcher_process import launcher
from shepherd_ls.runtime.lifecycle import control
from tests.kit.cli import COMMAND, shepherd
from tests.kit.folders import write
from tests.kit.owners import owners
from tests.kit.scripts import play, proposed, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

PRELUDE = """
import os, signal, sys, shepherd_ls as sp
ws = sp.open(".")
def suspend(*_):
    os.kill(os.getpid(), signal.SIGSTOP)
"""
IN_AN_ACCEPT = """
from shepherd_ls.runtime.review.apply import staging
put = staging.put
staging.put = lambda *args: (put(*args), suspend())
ws.get("latest").proposal.accept()
"""
IN_A_TRANSACTION = "with ws.store.transaction(): suspend()"
IN_A_SNAPSHOT = "with ws.store.lock('freeze'): suspend()"
IN_A_RUN = """
from shepherd_ls.runtime.trace.events import Output
heard = lambda event: isinstance(event, Output) and suspend()
ws.exec(["sh", "-c", "touch a; echo go; sleep 600"], listener=heard)
"""


@pytest.fixture(autouse=True)
def _quick_looks(monkeypatch):
    monkeypatch.setattr(lock_wait, "_LOOK_EVERY", 0.02)


def is_suspended(pid):
    return ") T " in Path(f"/proc/{pid}/stat").read_text()


@contextmanager
def started(project, *command):
    with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def suspended(project, code):
    with started(project, sys.executable, "-c", PRELUDE + code) as process:
        until(lambda: is_suspended(process.pid))
        yield process


def test_a_suspended_accept_is_named_and_reading_goes_on(ws, project):
    write(project, {"a": "1\n"})
    run = ws.exec(["sh", "-c", "echo 2 >a"])
    with suspended(project, IN_AN_ACCEPT) as accept:
        listed = shepherd(project, "list")
        assert run.id in listed.out and listed.err.count(f"`kill -CONT {accept.pid}`") == 1
        with pytest.raises(Suspended, match=f"Process {accept.pid} is suspended"):
            run.proposal.discard()
        accept.send_signal(signal.SIGCONT)
        assert accept.wait() == 0
    assert (project / "a").read_text() == "2\n"


def test_a_suspended_writer_of_the_database_is_named(ws, project):
    run = ws.exec(["touch", "a"])
    with suspended(project, IN_A_TRANSACTION) as writer:
        with pytest.raises(Suspended, match=f"Process {writer.pid} .* database"):
            run.proposal.discard()
        assert list(proposed(run)) == ["a"]


def test_a_run_says_whom_it_waits_for_and_then_goes_on(ws, project):
    with suspended(project, IN_A_SNAPSHOT) as holder:
        run = ws.start(command=["touch", "a"])
        until(lambda: f"Process {holder.pid} is suspended" in run.activity)
    assert list(proposed(run.wait())) == ["a"]


def test_a_run_that_waits_for_the_database_can_be_stopped(ws, project):
    running = threading.Event()
    command = ["sh", "-c", "echo go; sleep 600"]
    run = ws.start(command=command, listener=lambda e: hasattr(e, "data") and running.set())
    until(running.is_set)
    with suspended(project, IN_A_TRANSACTION):
        assert run.stop().status == "interrupted"


def test_a_stop_gets_past_a_suspended_writer_of_the_database(ws, project, no_owner_left):
    run = ws.start(command=["sh", "-c", "echo go; sleep 600"], detach=True)
    next(event for event in run.attach() if hasattr(event, "data"))
    with suspended(project, IN_A_TRANSACTION):
        assert run.stop().status == "interrupted"  # Its owner could record no end.


def test_a_stop_continues_a_suspended_program_and_other_requests_name_it(ws, project, caplog):
    with suspended(project, IN_A_RUN) as owner:
        run = ws.get("latest")
        with pytest.raises(Suspended, match=f"Process {owner.pid} .* holds run {run.id}"):
            run.revert(0)

        def waiting_says_so():
            with pytest.raises(TimeoutError):
                run.wait(0.1)
            return f"Process {owner.pid} is suspended" in caplog.text

        until(waiting_says_so)
        assert (run.stop().status, list(proposed(run))) == ("stopped", ["a"])
        assert owner.wait() == 0


def test_a_stop_kills_a_command_line_that_stays_suspended(ws, project, monkeypatch):
    monkeypatch.setattr(control, "STOP_SECONDS", 0.1)
    monkeypatch.setattr(control, "continue_owner", lambda *_: None)  # As its terminal would do.
    with started(project, *COMMAND, "exec", "--", "sh", "-c", "echo go; sleep 600") as owner:
        (run,) = until(ws.runs)
        next(event for event in run.attach() if hasattr(event, "data"))
        until(lambda: control.signal_owner(ws.store, run.id, 0))
        with ws.store.transaction():  # So it is not suspended in one of its own.
            owner.send_signal(signal.SIGSTOP)
            until(lambda: is_suspended(owner.pid))
        assert run.stop().status == "stopped" and owner.wait() == -signal.SIGKILL


def test_a_suspended_idle_owner_takes_the_next_run(ws, project, no_owner_left):
    ws.run(command=["true"], detach=True)
    until(ws.owners._lines[0].connection.poll)
    (owner,) = owners(project)
    os.kill(owner, signal.SIGSTOP)
    assert ws.run(command=["true"], detach=True).status == "done"


def test_a_time_limit_holds_though_the_launcher_and_its_cell_are_suspended(ws, configure, backend):
    def suspend(event=None):
        if event is None or hasattr(event, "data"):
            with suppress(ProcessLookupError):
                os.killpg(launcher._running[0].pid, signal.SIGSTOP)

    launcher.start()
    suspend()
    configure(command_seconds=0.2)
    assert "Timed out" in play(ws, "echo go; sleep 600", listener=suspend).trace[3].output
