"""Names /tmp and the workspace itself, in each way that a program can. Any failure raises."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKSPACE = bytes.fromhex(sys.argv[1]).decode()  # A path in a command would be translated.
TOP = Path("/tmp/own-paths")
SAME = Path(os.environ["TMPDIR"], TOP.name)


def files():
    os.makedirs(TOP / "a/b")
    (TOP / "a/file").write_text("text")
    os.symlink(TOP / "a/file", TOP / "link")
    os.link(TOP / "a/file", TOP / "second")
    os.rename(TOP / "second", TOP / "third")
    os.chmod(TOP / "link", 0o600)
    os.truncate(TOP / "third", 2)
    os.utime(TOP / "third", (1, 2))
    status = os.stat(SAME / "a/file")
    assert (status.st_mode, status.st_size, status.st_mtime) == (0o100600, 2, 2)
    assert os.path.samefile(TOP / "link", SAME / "third")
    assert sorted(os.listdir(TOP)) == ["a", "link", "third"]
    assert os.access(TOP / "a", os.W_OK) and not os.path.exists(TOP / "absent")
    assert os.path.realpath(TOP / "a/b") == f"{TOP}/a/b"
    assert os.path.samefile(TOP / "../../bin/echo", "/bin/echo")
    long = TOP.joinpath(*["x" * 200] * 5)
    long.mkdir(parents=True)
    assert (SAME / long.relative_to(TOP)).is_dir()


def programs():
    shutil.copy("/bin/echo", TOP / "echo")
    (TOP / "script").write_text(f"#!{TOP}/echo first\n")
    (TOP / "script").chmod(0o755)
    assert subprocess.check_output([TOP / "script", "last"], cwd=TOP).split()[::2] == [
        b"first",
        b"last",
    ]
    # `mkdir -p` walks down from the root, by whichever spelling it is given.
    folders = [f"{WORKSPACE}/new/deep", TOP / "c/d", SAME / "e/f", Path.cwd() / "new/other"]
    subprocess.run(["mkdir", "-p", *folders], check=True)
    assert all(map(os.path.isdir, ("new/deep", SAME / "c/d", TOP / "e/f", "new/other")))
    Path(WORKSPACE, "new/deep/file").write_text("text\n")


def waiting():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(f"{TOP}/socket")
        server.listen()
        client.connect(f"{TOP}/socket")
    os.mkfifo(TOP / "pipe")
    threading.Thread(target=(TOP / "pipe").write_text, args=["sent"]).start()
    assert (TOP / "pipe").read_text() == "sent"


def under_signals():
    def write_and_read(number):
        (TOP / str(number)).write_text(str(number))
        return int((TOP / str(number)).read_text())

    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
    with ThreadPoolExecutor(3) as pool:
        others = pool.map(write_and_read, range(30, 60))
        assert [*map(write_and_read, range(30)), *others] == list(range(60))
    signal.setitimer(signal.ITIMER_REAL, 0)


files()
programs()
waiting()
under_signals()
shutil.rmtree(TOP)
assert not SAME.exists()
print("all worked")
