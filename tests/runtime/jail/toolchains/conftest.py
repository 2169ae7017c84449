import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from shepherd_ls.runtime.store import remove_tree
from tests.kit.cli import COMMAND
from tests.kit.folders import fingerprint, write
from tests.kit.hosts import ORDINARY, on
from tests.kit.registry import Registry

SECRET = "planted" + "-credential"
_SEARCH = 'set +e; p="planted-cred[e]ntial"; env | grep "$p"; grep -Rsa "$p" "$HOME/" "/.$1"; true'


class Developer:
    """An ordinary user whose home folder holds a project, a store and their tools' caches."""

    secret = SECRET
    backends = ("overlay", "clone") if sys.platform == "linux" else ("clone",)

    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "home" / "project"
        self.project.mkdir(parents=True)
        self.registry = Registry(folder / "registry")
        self.private_url = f"http://me:{SECRET}@{self.registry.host}"
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.env["SHEPHERD_LS_HOME"] = str(self.home / "stores")
        self._folder = folder

    def needs(self, *programs):
        if missing := [name for name in programs if not shutil.which(name)]:
            pytest.skip(f"{', '.join(missing)} is not on PATH")

    def has(self, files):
        write(self.home, files)

    def writes(self, files):
        write(self.project, files)

    def outside(self, script):
        return self._run(["bash", "-ec", script], {})

    def inside(self, script, *, check=True):
        """What the script prints on each backend. No file of theirs may change or give a secret."""
        before, printed = self._files(), {}
        for backend in self.backends:
            command = f"set -e\n{script}\necho ===; {_SEARCH}"
            words = [*COMMAND, "exec", "--", "bash", "-c", command, "bash", str(self.home)]
            output = self._run(words, {"SHEPHERD_LS_BACKEND": backend}, check=check)
            assert SECRET not in output, backend
            assert self._files() == before, backend
            printed[backend] = output.partition("===\n")[0]
        return printed

    def _files(self):
        tops = (each for each in self.home.iterdir() if each.name != "stores")
        return {top.name: fingerprint(top) if top.is_dir() else top.read_bytes() for top in tops}

    def _run(self, words, env, *, check=True):
        if os.geteuid() == 0:
            self._folder.chmod(0o755)
            owner = ["--from=0", f"{ORDINARY}:{ORDINARY}"]
            subprocess.run(["chown", "-hR", *owner, self._folder], check=True)
            words = [*on("user"), *words]
        done = subprocess.run(
            words,
            cwd=self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        assert done.returncode == 0 or not check, f"{env}\n{done.stdout}"
        return done.stdout


@pytest.fixture
def developer():
    """Not under pytest's own temporary folder, which only the user of the tests may enter."""
    folder = Path(tempfile.mkdtemp()).resolve()
    person = Developer(folder)
    yield person
    person.registry.close()
    remove_tree(folder)
