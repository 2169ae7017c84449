"""What others take for the same work."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.figures import call, cpu, seconds, typical
from bench.projects import GIT, Project
from shepherd_ls.runtime.store import remove_tree

PEER = "shepherd-ai==0.3.1"
# Its `static` provider writes the file and calls no model.
_PEER_RUN = '''import shepherd as sp

@sp.task
def write(repo: sp.GitRepo, output_path: str, output_text: str) -> None:
    """Write one file."""

if __name__ == "__main__":
    with sp.open(".") as ws:
        ws.tasks.register(write)
        ws.run(write, repo=ws.git_repo(), output_path="note.txt", output_text="hello",
               runtime={"provider": "static"})
'''


def touch(project: Project, count: int) -> None:
    for path in project.files[:count]:
        with open(project.root / path, "a") as file:
            file.write("# more\n")


def git_status(project: Project) -> float:
    def once() -> float:
        touch(project, 3)
        return seconds(lambda: call(project.root, "git", "status", "--porcelain"))

    return typical(once, 9)


def copy(project: Project) -> tuple[float, float]:
    """`cp -a` of the whole folder; and until that copy is on the disk, as a snapshot is."""
    target = project.root.with_name("copy")
    took = seconds(lambda: call(project.root, "cp", "-a", ".", target))
    flushed = took + seconds(os.sync)
    remove_tree(target)
    os.sync()
    return took, flushed


def shadow_git(project: Project) -> float:
    """A checkpoint in a second Git folder, as editor agents make one."""
    shadow = project.root.with_name("shadow")
    call(project.root, "cp", "-a", ".git", shadow)
    git = (*GIT, f"--git-dir={shadow}", "--work-tree=.")

    def checkpoint() -> None:
        changed = call(project.root, *git, "diff-files", "--name-only").split()
        changed += call(project.root, *git, "ls-files", "-o", "--exclude-standard").split()
        call(project.root, *git, "add", "--", *changed)
        call(project.root, *git, "write-tree")

    def once() -> float:
        touch(project, 1)
        return seconds(checkpoint)

    took = typical(once, 9)
    remove_tree(shadow)
    return took


def install_peer(folder: Path, installer: dict[str, str]) -> Path:
    call(folder, sys.executable, "-m", "venv", "peer")
    call(folder, "peer/bin/pip", "install", PEER, **installer)
    (folder / "peer" / "write.py").write_text(_PEER_RUN)
    return folder / "peer"


def peer_cpu(peer: Path, project: Project) -> float:
    """Its run and its select, in a copy, after its `init`."""
    root, path = project.root.with_name("peers-copy"), f"{peer}/bin:/usr/bin:/bin"
    call(project.root, "cp", "-a", ".", root)
    call(root, *GIT, "commit", "-am", "More", "--allow-empty")
    call(root, "shepherd", "init", PATH=path)
    run = ["python", peer / "write.py"]
    took = cpu(root, run, PATH=path)
    name = re.findall(
        r"run-[0-9a-f]{12}", call(root, "shepherd", "run", "list", "--json", PATH=path)
    )[0]
    took += cpu(root, ["shepherd", "run", "select", name], PATH=path)
    remove_tree(root)
    return took


def docker_commit(folder: Path, installer: dict[str, str]) -> float | None:
    """Of a container with one changed file. It needs root and Debian, and is None elsewhere."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        return None
    (folder := folder / "docker").mkdir()
    call(folder, "apt-get", "download", "docker.io", "containerd", "runc", **installer)
    for package in folder.glob("*.deb"):
        call(folder, "dpkg", "-x", package, ".")
    (folder / "file").write_text("one\n")
    call(folder, "tar", "cf", "image.tar", "file")
    with _private_engine(folder) as docker:
        call(folder, *docker, "import", "image.tar", "base")
        call(folder, *docker, "create", "--name", "box", "base", "none")

        def once() -> float:
            (folder / "file").write_text(str(time.time()))
            call(folder, *docker, "cp", "file", "box:/file")
            return seconds(lambda: call(folder, *docker, "commit", "box"))

        return typical(once, 15)


@contextmanager
def _private_engine(folder: Path) -> Iterator[list[str]]:
    """In namespaces of its own, so that it meets no engine or network of the machine's."""
    host = f"unix://{folder}/socket"
    (folder / "daemon.json").write_text("{}")
    engine = [
        *("dockerd", "-H", host, "--data-root", f"{folder}/data", "--bridge", "none"),
        *("--config-file", "daemon.json", "--iptables=false", "--ip-forward=false"),
        "--ip-masq=false",
    ]
    # It keeps a key in /etc/docker.
    hide = 'mount -t tmpfs none /run && mount -t overlay -o "$0" none /etc && exec "$@"'
    for name in ("etc-upper", "etc-work"):
        (folder / name).mkdir()
    options = "lowerdir=/etc,upperdir=etc-upper,workdir=etc-work"
    path = f"{folder}/usr/sbin:{folder}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = ["unshare", "-mn", "sh", "-c", hide, options, *engine]
    with subprocess.Popen(command, cwd=folder, env={"PATH": path}, **quiet) as process:
        docker = [f"{folder}/usr/bin/docker", "-H", host]
        try:
            while subprocess.run([*docker, "info"], check=False, **quiet).returncode:
                if process.poll() is not None:
                    raise SystemExit("The private Docker engine did not start.")
                time.sleep(0.2)
            yield docker
        finally:
            process.terminate()
