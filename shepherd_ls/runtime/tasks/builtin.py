"""The tasks that every workspace has. Like any tasks file, this one is read and not imported."""

# mypy: disable-error-code="empty-body"

from shepherd_ls.runtime.tasks.grants import GitRepo, May, ReadOnly
from shepherd_ls.runtime.tasks.task import task


@task
def edit(repo: GitRepo, prompt: str = "") -> str:
    """Make the change that `prompt` asks for.

    Change no more than it needs, and check your work with the project's own tests where there
    are any. End with a short account of what you changed.
    """


@task
def fix_tests(repo: GitRepo, command: str | None = None) -> str:
    """Make the failing tests pass.

    Run them with `command`; without one, find out how the project runs them. Fix the cause of
    each failure. Do not weaken, skip or delete a test, and change one only if it is itself wrong.
    End with what failed, why, and what the last test run showed.
    """


@task
def ask(repo: May[GitRepo, ReadOnly], prompt: str) -> str:
    """Answer the question in `prompt`, changing nothing.

    Read the code, and run it if that helps, before you answer. Point to files and lines.
    """
