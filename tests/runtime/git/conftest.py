import shutil

import pytest

from tests.kit.folders import commit_all, write

LINES = "".join(f"line {n}\n" for n in range(1, 31))


@pytest.fixture
def repo(project, home):
    """A repository with one commit, whose user has told Git who they are."""
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")
    write(home, {".gitconfig": "[user]\nname = Ada Lovelace\nemail = ada@example.invalid\n"})
    write(project, {"a.txt": LINES, "b.txt": "b\n"})
    commit_all(project)
    return project
