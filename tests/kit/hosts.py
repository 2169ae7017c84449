"""Stand-ins for other hosts: `python hosts.py KIND... -- COMMAND...` runs it on one.

Nothing on the machine changes: each kind holds only for the command and its children.
"""

import errno
import os
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp

REPOSITORY = Path(__file__).resolve().parents[2]
ORDINARY = 4321
TOOLS = ("bash", "git", "make", "gcc", "node", "npm", "curl", "bwrap")


def on(*kinds):
    """The words to put before a command."""
    if "no-namespaces" in kinds and not shutil.which("bwrap"):
        import pytest

        pytest.skip("bwrap is not on PATH")
    return [sys.executable, "-P", __file__, *kinds, "--"]


def become_root():
    if (uid := os.geteuid()) != 0:
        maps = {"setgroups": "deny", "uid_map": f"0 {uid} 1", "gid_map": f"0 {os.getegid()} 1"}
        linux.unshare(linux.NEWUSER)
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)


def become_ordinary():
    if os.geteuid() != 0:
        return
    tools = (Path(found).resolve().parents[1] for found in map(shutil.which, TOOLS) if found)
    needed = {REPOSITORY, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), *tools}
    linux.unshare(linux.NEWNS)
    linux.mount("", "/", flags=linux.REC | linux.PRIVATE)
    ways = {way for path in needed for way in (path, *path.parents)}
    for folder in sorted(ways):
        if folder.stat().st_mode & 0o005 != 0o005:
            inner = folder.iterdir()
            wanted = [p for p in inner if folder in needed or p in ways]
            _open_up(folder, wanted)
    _add_account()
    os.chdir(os.getcwd())
    os.setgroups([])
    os.setgid(ORDINARY)
    os.setuid(ORDINARY)
    os.environ.update(USER="ordinary", LOGNAME="ordinary", PYTHONDONTWRITEBYTECODE="1")


def _add_account():
    """PostgreSQL, for one, runs only as a user who has a name."""
    with tempfile.NamedTemporaryFile("w") as accounts:
        accounts.write(Path("/etc/passwd").read_text())
        accounts.write(f"ordinary:x:{ORDINARY}:{ORDINARY}::{os.environ.get('HOME', '/')}:/bin/sh\n")
        accounts.flush()
        os.fchmod(accounts.fileno(), 0o644)
        linux.mount(accounts.name, "/etc/passwd", flags=linux.BIND)


def _open_up(folder, wanted):
    """Cover a closed folder, such as root's home, with an open one that shows only `wanted`."""
    held = {path: os.open(path, os.O_PATH) for path in wanted if path.exists()}
    linux.mount("tmpfs", str(folder), "tmpfs", 0, "mode=755")
    for path, fd in held.items():
        source = f"/proc/self/fd/{fd}"
        path.mkdir() if os.path.isdir(source) else path.touch()
        linux.mount(source, str(path), flags=linux.BIND | linux.REC)


def forbid(*numbers):
    """Refuse calls, as the default seccomp profile of a container does."""
    steps = [(0x20, 0, 0, 0)]
    for number in numbers:
        steps += (0x15, 0, 1, number), (6, 0, 0, seccomp.fail(errno.EPERM))
    linux.prctl(38, 1)
    seccomp.load(b"".join(struct.pack("HBBI", *s) for s in (*steps, (6, 0, 0, seccomp.ALLOW))))


def mask_proc():
    linux.unshare(linux.NEWNS)
    linux.mount("", "/", flags=linux.REC | linux.PRIVATE)
    linux.mount("/dev/null", "/proc/cmdline", flags=linux.BIND)


def hold_the_listener():
    """As WSL does with mirrored networking."""
    linux.prctl(38, 1)
    os.set_inheritable(seccomp.load(seccomp.assemble(()), seccomp.LISTENED), True)


KINDS = {
    "root": become_root,
    "user": become_ordinary,
    "container": lambda: forbid(438),  # pidfd_getfd
    "no-unshare": lambda: forbid(seccomp.NUMBERS["unshare"]),
    # What Docker still refuses after `doctor`'s cure: the newer calls for mounts, and setns.
    "cured-container": lambda: forbid(*range(428, 434), 438, seccomp.NUMBERS["setns"]),
    "masked-proc": mask_proc,
    "listener": hold_the_listener,
}


def main(words):
    kinds, command = words[: words.index("--")], words[words.index("--") + 1 :]
    for kind in kinds:
        if kind == "no-namespaces":
            bwrap = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-user"]
            command = [*bwrap, "--disable-userns", *command]
        elif kind.startswith("landlock-"):
            os.environ["SHEPHERD_LS_LANDLOCK_ABI"] = kind.removeprefix("landlock-")
        else:
            KINDS[kind]()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
