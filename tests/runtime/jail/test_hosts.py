"""The behaviour suite again, on stand-ins for the hosts that people have."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from shepherd_ls.runtime.jail.launcher_process import launcher
from tests.kit.cli import COMMAND
from tests.kit.folders import write
from tests.kit.hosts import REPOSITORY, on
from tests.kit.scripts import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins need Linux")
OTHER = "user" if os.geteuid() == 0 else "root"
CONFINEMENT = "reached or refuses or absent or no_network or kill or server"
REDIRECTION = "(clone and not without and not reaches) or a_redirected"


@pytest.mark.long
@pytest.mark.parametrize(
    ("kinds", "selection"),
    [
        (OTHER, "overlay"),
        (OTHER, "clone"),
        ("user no-namespaces landlock-4", "clone"),  # Ubuntu 24.04.
        ("root container landlock-1", f"clone and ({CONFINEMENT})"),  # On Ubuntu 22.04.
        ("root landlock-4", f"overlay and ({CONFINEMENT})"),
    ],
)
def test_the_behaviour_suite_passes(kinds, selection):
    passes_on(kinds, "test_behaviour.py", selection)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kinds", "file", "selection"),
    [
        (OTHER, "test_renames.py", "overlay"),
        ("user no-namespaces landlock-4", "test_paths.py", REDIRECTION),
    ],
)
def test_folders_move_and_paths_lead_into_the_jail_for_other_users(kinds, file, selection):
    passes_on(kinds, file, selection)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kinds", "backend"), [(OTHER, "overlay"), ("user no-namespaces container landlock-4", "clone")]
)
def test_a_terminal_and_an_allowed_port_work_for_other_users(kinds, backend):
    passes_on(kinds, "../../cli/test_console.py", f"{backend} and jobs")
    passes_on(kinds, "../lifecycle/test_allow.py", f"{backend} and another_process")


@pytest.mark.long
@pytest.mark.skipif("SHEPHERD_LS_TEST_CRIU" not in os.environ, reason="it needs CRIU")
def test_processes_are_restored_for_the_other_kind_of_user_too():
    passes_on(f"{OTHER} landlock-4", "test_images.py", "count_on or rights or capability")


def test_files_move_between_folders_under_the_first_landlock(ws, monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_LANDLOCK_ABI", "1")  # Ubuntu 22.04.
    assert ws.exec(["sh", "-c", "mkdir d; touch f; ln f d/f"]).status == "done"


def test_a_spare_cell_that_died_is_done_without(ws):
    for _ in range(3):
        ws.exec(["true"])
    pid = launcher._running[0].pid

    def children(parent):
        return Path(f"/proc/{parent}/task/{parent}/children").read_text().split()

    (outer,) = until(lambda: len(found := children(pid)) == 1 and found)
    (spare,) = until(lambda: children(outer))
    os.kill(int(spare), signal.SIGKILL)
    until(lambda: not children(pid))
    assert ws.exec(["echo", "fine"]).result == "fine\n"


def test_a_cell_made_ahead_shows_todays_tools_and_hides_a_secret_that_was_replaced(
    ws, home, configure
):
    tools, read = home / ".cargo", ["sh", "-c", "cd ~/.cargo; cat version credentials.toml"]
    configure(backend="overlay", toolchain=[str(tools)])
    for version in ("one", "two"):
        if tools.exists():
            tools.rename(home / "old")
        write(tools, {"version": version, "credentials.toml": "token"})
        assert [ws.exec(read).result for _ in range(4)] == [version] * 4
    write(tools, {"new": "another token"})
    (tools / "new").replace(tools / "credentials.toml")
    assert ws.exec(read).result == "two"


def passes_on(kinds, file, selection):
    suite = [sys.executable, "-m", "pytest", "-q", f"tests/runtime/jail/{file}"]
    # A folder of its own, which an ordinary user can enter and which goes with the run.
    scratch = 'T=$(mktemp -d /tmp/XXXXXX); "$@" --basetemp=$T/t; s=$?; chmod -R u+rwX $T; rm -rf $T'
    command = [
        "sh",
        "-c",
        f"{scratch}; exit $s",
        "sh",
        *suite,
        "-pno:cacheprovider",
        "-k",
        selection,
    ]
    names = ("PATH", "CI", "LD_LIBRARY_PATH", "SHEPHERD_LS_TEST_CRIU")
    env = {name: os.environ[name] for name in names if name in os.environ}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "LANG": "C.UTF-8"}
    done = subprocess.run(
        [*on(*kinds.split()), *command],
        cwd=REPOSITORY,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_stand_ins_are_what_they_claim():
    def says(kinds, code):
        command = [*on(*kinds.split()), sys.executable, "-Sc", f"import ctypes, os; print({code})"]
        return int(subprocess.run(command, cwd="/", capture_output=True, check=True).stdout)

    assert says("root", "os.geteuid()") == 0
    assert says("user", "os.geteuid()") != 0
    borrow = "(call := ctypes.CDLL(None).syscall)(438, call(434, os.getpid(), 0), 1, 0)"
    assert says("root", borrow) > 0
    assert says("container", borrow) == -1


def shepherd_on(kinds, project, *words):
    command = [*on(*kinds.split()), *COMMAND, *words]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)


def test_without_namespaces_clone_is_used_and_reported(project):
    run = json.loads(shepherd_on("no-namespaces", project, "exec", "--json", "true").stdout)
    assert (run["status"], run["isolation"]["backend"]) == ("done", "clone")
    assert run["isolation"]["gaps"]
    report = json.loads(shepherd_on("no-namespaces", project, "doctor", "--json").stdout)
    assert (report["ok"], report["backend"]) == (True, "clone")
    assert "user namespaces are denied" in report["backends"][0]["problem"]


def test_without_landlock_too_nothing_runs(project):
    host = "no-namespaces landlock-0"
    done = shepherd_on(host, project, "exec", "touch", "ran")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 125
    assert "user namespaces are denied" in line
    assert "Linux 5.13" in line
    assert os.listdir(project) == []
    report = shepherd_on(host, project, "doctor")
    assert report.returncode == 1
    assert line.removeprefix("error: ") in report.stdout
