import compileall
import subprocess
import sys
import time

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.layers.roles import SETTLED
from tests.kit.folders import write

LIST = "ls */__pycache__ | cut -d. -f1"


def test_bytecode_comes_along_unless_it_could_be_stale_or_tell_a_secret(ws, project, backend):
    write(project, {"app/a.py": "print(1)", "app/secrets.py": "", ".gitignore": "secrets.py"})
    compileall.compile_dir(project, quiet=1)
    edit = f"sed -i s/1/2/ app/a.py; {sys.executable} -c 'import app.a'"
    assert ws.exec(["sh", "-c", edit]).result == "2\n"
    time.sleep(SETTLED / 1e9)
    run = ws.exec(["sh", "-c", f"{LIST}; {edit}"])
    assert run.result == "a\n2\n"
    assert ([file.path for file in run.proposal.files], run.proposal.left_out) == (["app/a.py"], 0)

    @sp.task
    def look(repo: sp.May[sp.GitRepo, sp.Hidden("app/a.py")]) -> str:
        """Look."""

    turns = sp.Scripted([{"tool": "bash", "input": {"command": LIST}}])
    run = ws.run(look, provider=turns)
    assert next(step.output for step in run.trace if step.kind == "tool") == ""


@pytest.mark.long
def test_a_test_that_pytest_compiled_outside_shows_its_source(ws, project, backend, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write(project, {"test_a.py": "def test():\n    assert 1 == 2  # Only the source has this.\n"})
    pytest = [sys.executable, "-m", "pytest", "-pno:cacheprovider", "--disable-plugin-autoload"]
    subprocess.run(pytest, cwd=project, capture_output=True, check=False)
    time.sleep(SETTLED / 1e9)
    same = 'stat -c %i __pycache__/*; "$@"; stat -c %i __pycache__/*'
    first, *lines, last = ws.exec(["sh", "-c", same, "sh", *pytest]).result.splitlines()
    assert ">       assert 1 == 2  # Only the source has this." in lines
    assert first == last
