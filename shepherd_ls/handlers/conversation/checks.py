"""Checking the values of a run that is still being put together. No project code is run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from shepherd_ls.runtime import host_code
from shepherd_ls.runtime.driver.options import RunOptions
from shepherd_ls.runtime.errors import ConsentNeeded, UsageError
from shepherd_ls.runtime.tasks.call import check_argument, check_binding
from shepherd_ls.runtime.tasks.discovery import find_task
from shepherd_ls.runtime.trace.images import read_images


def first_problem(root: Path, given: RunOptions) -> dict[str, str | None]:
    for field, check in _checks(root, given):
        try:
            check()
        except ConsentNeeded:  # No value is wrong: starting the run asks for it.
            continue
        except UsageError as error:
            return {"problem": str(error), "field": field}
    return {"problem": None}


def _checks(root: Path, given: RunOptions) -> Iterator[tuple[str, Callable[[], object]]]:
    for name in ("provider", "best_of", "pair", "guard"):
        yield name, RunOptions(**{name: getattr(given, name)}).check_values
    task = given.task or "edit"
    yield "task", partial(find_task, root, task)
    for name, value in (given.args or {}).items():
        yield f"args.{name}", partial(check_argument, root, task, name, value)
    for name, folder in (given.bindings or {}).items():
        yield f"bindings.{name}", partial(check_binding, root, task, name, folder)
    yield "images", partial(read_images, given.images or (), root)
    for name in given.effects or ():
        yield "effects", partial(host_code.check_named, root, name)
    if given.supervisor:
        yield "supervisor", partial(host_code.check_named, root, given.supervisor)
