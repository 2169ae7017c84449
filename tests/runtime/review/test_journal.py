import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest

from shepherd_ls.runtime.errors import ConflictError, UsageError
from shepherd_ls.runtime.review.apply import notices
from shepherd_ls.runtime.review.apply.journal import recover
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.merge.files import read_disk
from tests.kit.cli import shepherd
from tests.kit.folders import fingerprint
from tests.kit.proposals import link, numbered, script, states

BEFORE = {
    "edit": "a\n",
    "gone/x": "x\n",
    "moved": numbered(9),
    "to folder": "f\n",
    "to file/y": "y",
}
AFTER = {
    "edit": script("b\n"),
    "gone": None,
    "moved": None,
    "new/moved": numbered(10),
    "to folder": None,
    "to folder/link": link("z"),
    "to file": "now a file\n",
}

# Each accept runs in a child that kills itself just before its n-th change to the disk.
KILLER = """
import os, signal, sys
from shepherd_ls.runtime.trace.log import Log
from tests.kit.proposals import Desk
import pygit2

def fatal(real):
    def call(*args, **options):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*args, **options)
    return call

for line in sys.stdin:
    if not (child := os.fork()):
        proposal, left = Desk(sys.argv[1]).reopen(sys.argv[2]), int(line)
        for name in ("rename", "link", "unlink", "rmdir", "fchmod", "fsync"):
            setattr(os, name, fatal(getattr(os, name)))
        Log.append = fatal(Log.append)
        proposal.accept()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


# The command line, which says when it first finds the lock of decisions taken.
WAITER = """
import runpy
from shepherd_ls.runtime.store import Store

def try_lock(store, name, real=Store.try_lock, **options):
    if not (lock := real(store, name, **options)) and name == "review":
        Store.try_lock = real
        print("Waiting.", flush=True)
    return lock

Store.try_lock = try_lock
runpy.run_module("shepherd_ls", run_name="__main__")
"""


@pytest.fixture
def proposal(desk):
    return desk.propose(BEFORE, AFTER)


@pytest.fixture
def accept_until(desk, proposal, pytestconfig):
    """Accept in another process that is killed at the given change. True if it was."""
    command = [sys.executable, "-c", KILLER, desk.root, proposal.log.id]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as killer:

        def accept(count):
            print(count, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield accept


def test_an_accept_killed_at_any_point_is_absent_after_recovery(desk, proposal, accept_until):
    original, torn = fingerprint(desk.root, times=False), 0
    for count in itertools.count():
        if not accept_until(count):
            break
        torn += fingerprint(desk.root, times=False) != original
        recover(desk.store)
        assert fingerprint(desk.root, times=False) == original, count
        assert set(states(proposal)) == {"pending"}
    assert torn > 20
    recover(desk.store)
    assert set(states(proposal)) == {"accepted"}


def test_recovery_keeps_what_the_user_wrote_after_the_crash(desk, proposal, accept_until):
    for count in itertools.count():
        recover(desk.store)
        assert accept_until(count)
        if desk.text("edit") == "b\n":
            break
    desk.write({"edit": "b\nmine\n"})
    proposal.discard(["gone"])  # Any decision recovers first.
    assert (desk.text("edit"), desk.text("gone/x")) == ("b\nmine\n", "x\n")


@pytest.mark.parametrize("failing", range(3))
def test_a_full_disk_changes_nothing(desk, proposal, monkeypatch, failing):
    original, calls, real = fingerprint(desk.root, times=False), itertools.count(), os.fchmod

    def fchmod(*args):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(*args)

    monkeypatch.setattr(os, "fchmod", fchmod)
    with pytest.raises(UsageError, match="No space left"):
        proposal.accept()
    assert fingerprint(desk.root, times=False) == original
    assert desk.store.query("SELECT * FROM journal") == []


@pytest.mark.skipif(sys.platform != "linux", reason="Python has extended attributes on Linux only")
def test_an_edited_or_renamed_file_keeps_its_mode_and_attributes(desk):
    private = Content(numbered(9).encode(), 0o440)
    proposal = desk.propose({"f": private}, {"f": None, "g": numbered(10)})
    (desk.root / "f").chmod(0o640)
    os.setxattr(desk.root / "f", "user.tag", b"mine")
    proposal.accept()
    assert (desk.root / "g").stat().st_mode & 0o777 == 0o640
    assert os.getxattr(desk.root / "g", "user.tag") == b"mine"


def test_recovery_creates_no_store(desk):
    recover(desk.store)
    assert not desk.store.path.exists()


def test_a_later_command_says_what_it_rolled_back(desk, proposal, accept_until):
    for count in itertools.count():
        recover(desk.store)
        notices.take(desk.store)
        assert accept_until(count)
        if desk.text("edit") == "b\n":
            break
    told = shepherd(desk.root, "list").err
    assert "interrupted. Rolled back edit, gone/x" in told and desk.text("edit") == "a\n"
    assert shepherd(desk.root, "list").err == ""


def test_a_rollback_that_fails_is_reported_and_tried_again(desk, monkeypatch):
    proposal = desk.propose(dict.fromkeys("abc", "old\n"), dict.fromkeys("abc", "new\n"))
    calls, real = itertools.count(), os.rename

    def rename(*args, **options):
        if next(calls) in (2, 4):  # Writing c, and putting back b.
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        real(*args, **options)

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(UsageError, match=r"write c.*Rolled back a\. Could not roll back b") as told:
        proposal.accept()
    assert "Nothing" not in str(told.value) and desk.text("b") == "new\n"
    recover(desk.store)
    assert notices.take(desk.store) == ["An accept or an undo was interrupted. Rolled back b."]
    assert {path.read_text() for path in desk.root.iterdir()} == {"old\n"}


def test_a_file_that_appears_during_a_large_accept_stops_all_of_it(desk):
    names = [f"d{n % 7}/f{n}" for n in range(150)]
    proposal = desk.propose(dict.fromkeys(names[::2], "old\n"), dict.fromkeys(names, "new\n"))
    plan = proposal.plan_accept()
    desk.write({names[99]: "new\n"})
    original = fingerprint(desk.root, times=False)
    with pytest.raises(ConflictError, match=f"{names[99]}.*Rolled back.*Nothing was changed"):
        proposal.commit(plan)
    assert fingerprint(desk.root, times=False) == original


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_of_two_accepts_at_once_only_one_claims_it(desk, proposal):
    command = [sys.executable, "-c", WAITER, "-C", desk.root, "accept", proposal.log.id]
    with desk.store.lock("review"):
        both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        assert [each.stdout.readline() for each in both] == ["Waiting.\n"] * 2
    said = sorted(each.communicate()[0] for each in both)
    assert said[0].startswith("Accepted") and said[1].startswith("Nothing was accepted: ")
    assert said[1].endswith(" hunks are in your files already.\n")


def test_a_link_is_noticed_however_deep_the_path_goes_on(desk):
    deep = "d/" * 40
    desk.write({f"real/{deep}f": "x\n", "way": link("real")})
    assert read_disk(desk.root, f"real/{deep}f").data == b"x\n"
    assert read_disk(desk.root, f"way/{deep}f").reason == "way is not a folder"
    assert read_disk(desk.root, f"real/{deep}absent/f") is None
