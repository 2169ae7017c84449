"""`clone` where Landlock cannot judge truncation (version 2) or moves between folders (1)."""

import shutil
import subprocess
import sys

import pytest

import shepherd_ls as sp
from tests.kit.folders import write
from tests.kit.scripts import outputs, proposed, script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it is about Landlock")


@pytest.fixture(params=[1, 2])
def version(request, monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "clone")
    monkeypatch.setenv("SHEPHERD_LS_LANDLOCK_ABI", str(request.param))
    return request.param


@sp.task
def guarded(repo: sp.GitRepo, docs: sp.May[sp.GitRepo, sp.ReadOnly]) -> str:
    """Work."""


CHANGES = """
import _multiprocessing, os
def attempt(change, *paths):
    try:
        change(*paths)
        print("worked")
    except OSError:
        print("refused")
os.makedirs("a/b")
attempt(os.truncate, "file", 2)
attempt(os.link, "file", "a/link")
attempt(os.rename, "a/b", "b")
attempt(os.rename, "file", os.environ["TMPDIR"] + "/file")
attempt(_multiprocessing.SemLock, 1, 1, 1, "/" + os.urandom(8).hex(), True)
attempt(os.truncate, "docs/guide", 0)
attempt(os.open, "docs/guide", os.O_RDONLY | os.O_TRUNC)
attempt(os.link, "docs/guide", "a/guide")
attempt(os.rename, "docs/guide", "a/guide")
attempt(os.rename, "a/link", "docs/guide")
attempt(os.rename, "docs", "a/docs")
"""


def test_files_move_and_shrink_inside_the_grants_and_nowhere_else(version, ws, project):
    write(project, {"file": "12345", "docs/guide": "guide", "changes.py": CHANGES})
    turns = script(f"{sys.executable} -S changes.py")
    run = ws.run(guarded, bindings={"repo": ".", "docs": "docs"}, provider=turns)
    assert outputs(run)[0].split() == ["worked"] * 5 + ["refused"] * 6
    assert "docs/guide" not in proposed(run)
    assert run.read("a/link") == b"12"
    gaps = " ".join(run.to_json()["isolation"]["gaps"])
    assert ("O_TRUNC" in gaps, "renames" in gaps) == (True, version == 1)


PESTERED = r"""
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
static void ignore(int number) {}
int main(void) {
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    struct itimerval often = {{0, 2000}, {0, 2000}};
    struct stat status;
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &often, 0);
    for (int n = 0; n < 300; n++)
        if (stat("/tmp/made", &status)) return printf("%d: %s", n, strerror(errno));
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on PATH")
@pytest.mark.parametrize("version", [1], indirect=True)
def test_paths_are_redirected_for_a_program_that_signals_interrupt(version, ws, project):
    write(project, {"main.c": PESTERED})
    subprocess.run(["gcc", "main.c"], cwd=project, check=True)
    run = ws.exec(["sh", "-c", ': >"$TMPDIR/made"; ./a.out', "On clone, /tmp in a text redirects."])
    assert (run.result, run.to_json()["exit_code"]) == ("", 0)


class Asked:
    def __init__(self, pid, path):
        self.pid, self.path = pid, path

    def repeats(self, earlier):
        return self.path == earlier.path


def test_an_undelivered_answer_serves_only_the_same_threads_very_next_call():
    from shepherd_ls.runtime.jail.launcher.broker.repeats import Repeats

    repeats = Repeats()
    for pid in (1, 2):
        repeats.keep(Asked(pid, "a"), 7)
    calls = [(3, "a"), (1, "a"), (1, "a"), (2, "b"), (2, "a")]
    assert [repeats.result_of(Asked(*call)) for call in calls] == [None, 7, None, None, None]
