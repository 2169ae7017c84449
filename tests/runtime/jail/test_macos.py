"""What Linux can show of macOS, with a stand-in for each of its traits."""

import os
import signal
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from shepherd_ls.runtime import store
from shepherd_ls.runtime.jail import launcher_process
from shepherd_ls.runtime.jail.launcher import darwin, wire
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.toolchains import apple
from shepherd_ls.runtime.jail.toolchains.environment import environment
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.settings import Settings
from tests.kit.cli import shepherd
from tests.kit.folders import write
from tests.kit.scripts import until


@pytest.fixture
def own_launcher():
    launcher = launcher_process._Launcher()
    with launcher.start():
        process = launcher._running[0]
        yield launcher, process
        process.kill()
        process.wait()


@pytest.mark.parametrize("fate", [signal.SIGCONT, signal.SIGKILL])
def test_a_cells_socket_is_held_for_as_long_as_it_is_in_flight(own_launcher, monkeypatch, fate):
    """macOS shuts a socket whose only reference is in a message. Nor may holding it hang."""
    launcher, process = own_launcher
    launcher._waker = object()  # Or it would continue the launcher.
    sent, send = [], wire.send
    monkeypatch.setattr(wire, "send", lambda *args: (send(*args), sent.extend(args[2])))
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    with ThreadPoolExecutor(1) as thread:
        request = thread.submit(launcher.request, {"backend": "seatbelt", "profile": ""})
        try:
            (fd,) = until(lambda: sent)
            with suppress(TimeoutError):
                request.result(0.1)
            with socket.socket(fileno=os.dup(fd)) as held:
                assert held.family == socket.AF_UNIX
        finally:
            process.send_signal(fate)
        with request.result() as ours, pytest.raises(EOFError):
            while True:
                wire.receive(ours)


def test_a_new_mac_gets_stores_without_a_space_and_an_old_one_keeps_its_own(home, monkeypatch):
    import platformdirs

    old = home / "Library/Application Support/shepherd-ls"
    monkeypatch.delenv("SHEPHERD_LS_HOME")
    monkeypatch.setattr(store, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(platformdirs, "user_state_path", lambda _: old)
    write(old, {"config.toml": ""})
    assert store.store_home() == home / ".local/state/shepherd-ls"
    write(old, {"app-0123456789ab/workspace": "/app"})
    assert store.store_home() == old


def test_doctor_warns_of_a_space_in_the_path_where_commands_run(home, project):
    env = {"SHEPHERD_LS_BACKEND": "clone", "SHEPHERD_LS_HOME": str(home / "a b")}
    assert "at its space" in shepherd(project, "doctor", env=env).out


def test_apples_tools_come_before_their_stubs_and_after_the_users_own(tmp_path, monkeypatch):
    developer = tmp_path / "Xcode.app/Contents/Developer"
    sdk = "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk"
    write(developer, {"usr/bin/git": "", f"{sdk}/SDKSettings.json": ""})
    tools = apple.DeveloperTools.within(str(developer))
    assert tools.readable == (str(tmp_path / "Xcode.app"),)
    monkeypatch.setattr(apple, "developer_tools", lambda: tools)
    monkeypatch.setenv("PATH", "/opt/homebrew/bin:/usr/bin:/sbin")
    monkeypatch.delenv("SDKROOT", raising=False)
    env = environment(tmp_path, Settings(), Policy())
    assert env["PATH"] == f"/opt/homebrew/bin:{developer}/usr/bin:/usr/bin:/sbin:/bin"
    assert env["SDKROOT"] == f"{developer}/{sdk}"
    monkeypatch.setenv("SDKROOT", "/chosen")
    assert environment(tmp_path, Settings(), Policy())["SDKROOT"] == "/chosen"


CROWD = """
import os, sys, shepherd_ls as sp
from shepherd_ls.runtime.jail.launcher.spawning import _fork_and_exec
os.waitpid(_fork_and_exec(["true"], os.environ, [(0, 0)]), 0)
with sp.open(".") as ws:
    ws.exec(["true"])
    held = [os.dup(0) for _ in range(20 * 13)]  # As twenty other runs would.
    print(ws.exec(["echo", "room"]).result, end="")
"""


def test_a_shell_with_256_descriptors_has_room_for_many_runs(project):
    command = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh", sys.executable, "-c", CROWD]
    done = subprocess.run(
        command, cwd=project, input="", capture_output=True, text=True, check=False
    )
    assert done.stdout == "room\n", done.stderr


def test_a_daemons_arguments_are_read_without_its_environment():
    data = struct.pack("i", 3) + b"/bin/server\0\0\0\0server\0\0--port 1\0KEY=secret\0"
    assert darwin.parse_arguments(data) == ["server", "", "--port 1"]


def test_a_path_is_spelled_as_the_disk_lists_it(tmp_path, monkeypatch):
    write(tmp_path, {"Secrets/Cafe\u0301": "", "a": "", "A2": ""})
    assert disk.as_stored(f"{tmp_path}/a/missing") == f"{tmp_path}/a/missing"
    lstat, names = os.lstat, {"secrets": "Secrets", "caf\u00e9": "Cafe\u0301"}
    monkeypatch.setattr(
        os, "lstat", lambda path: lstat(Path(*(names.get(n.lower(), n) for n in Path(path).parts)))
    )
    found = disk.as_stored(f"{tmp_path}/secrets/caf\u00e9")
    monkeypatch.undo()
    assert found == f"{tmp_path}/Secrets/Cafe\u0301"
