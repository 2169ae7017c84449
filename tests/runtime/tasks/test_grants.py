import subprocess
import sys

USER_CODE = '''
import shepherd_ls as sp

@sp.task
def contract(
    docs: sp.May[sp.GitRepo, sp.ReadOnly],
    code: sp.May[sp.GitRepo, sp.Writable("tests"), sp.Hidden("keys"), sp.Network("example.org")],
    worker: sp.Task,
) -> list[int]:
    """Do it."""
    raise NotImplementedError

@sp.task
def body(repo: sp.May[sp.GitRepo, sp.ReadWrite]) -> int:
    return repo.path
'''
BARE = '''# mypy: disable-error-code="empty-body"
import shepherd_ls as sp

@sp.task
def contract(repo: sp.GitRepo) -> str:
    """Do it."""
'''


def test_a_type_checker_sees_through_grants(tmp_path, pytestconfig):
    (tmp_path / "user.py").write_text(USER_CODE)
    (tmp_path / "bare.py").write_text(BARE)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    done = subprocess.run(
        [*command, tmp_path / "user.py", tmp_path / "bare.py", "--config-file="],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=False,
    )
    (error,) = (line for line in done.stdout.splitlines() if ": error:" in line)
    assert 'user.py:15: error: Incompatible return value type (got "Path"' in error


def test_declaring_a_task_imports_nothing_heavy():
    code = (
        "import sys, shepherd_ls as sp; sp.task(lambda: 1), sp.May[sp.GitRepo, sp.ReadOnly];"
        "print({'pydantic', 'sqlite3', 'ast', 'cloudpickle'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"
