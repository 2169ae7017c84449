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
# Only the modules that define these words are read. All of the package would take a minute.
CONFIG = """
[mypy]
follow_imports = skip
[mypy-shepherd_ls,shepherd_ls.runtime.tasks.grants,shepherd_ls.runtime.tasks.task]
follow_imports = silent
"""


def test_a_type_checker_sees_through_grants(tmp_path, pytestconfig):
    (tmp_path / "user.py").write_text(USER_CODE)
    (tmp_path / "bare.py").write_text(BARE)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null"]
    done = subprocess.run(
        [
            *command,
            tmp_path / "user.py",
            tmp_path / "bare.py",
            f"--config-file={tmp_path}/mypy.ini",
        ],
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
