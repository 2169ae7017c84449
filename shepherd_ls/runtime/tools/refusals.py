"""Telling a refusal by the jail from any other failure, and saying what was withheld.

The kernel reports a refusal only to the process that met it, as an ordinary error. So an error in
the output merely names a suspect. It counts if the command failed or itself named the path, and if
the run's grants and snapshot confirm that the jail withholds that path. Whether a file exists
outside the granted folders is never looked up, since the answer would tell the agent of it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.layers.snapshot import inside
from shepherd_ls.runtime.tools.tool import Result

_READ_ONLY = re.compile("Read-only file system|EROFS", re.IGNORECASE)
_DENIED = re.compile(
    f"{_READ_ONLY.pattern}|Permission denied|Operation not permitted|EACCES|EPERM", re.IGNORECASE
)
_ABSENT = re.compile("No such file|ENOENT|not found|does not exist|cannot open", re.IGNORECASE)
_NO_ROUTE = re.compile("Network is unreachable|ENETUNREACH", re.IGNORECASE)
# Programs put a path in quotes, or just before the error, or at least write it with a slash.
_PATH_FORMS = (
    re.compile(r"""(?<!\w)['"`\u2018]([^'"`\u2019]+)['"`\u2019]"""),
    re.compile(r": (?:(?:cannot )?(?:create|open|mkdir) )?([^:]+): [^:]*$"),
    re.compile(r" ([^\s:]*/[^\s:,]+)"),
)
_NOT_EXECUTABLE = 126
_MOST = 5


def with_refusals(jail: Jail, result: Result, command: str, folder: str) -> Result:
    """The result of a command that ran in `folder`, flagged and explained if it was refused."""
    if result.exit_code == _NOT_EXECUTABLE:  # That is the file's mode, whatever the grants are.
        return result
    causes: list[str | None] = []
    for line in (each[:1000] for each in result.output.splitlines()[-200:]):
        if result.exit_code and _NO_ROUTE.search(line):
            causes.append("The jail has no route to other machines, but for its proxy.")
        if not (_DENIED.search(line) or _ABSENT.search(line)):
            continue
        for path in next(filter(None, (form.findall(line) for form in _PATH_FORMS)), ()):
            if result.exit_code or path in command:
                causes.append(_cause(jail, os.path.join(folder, path), line))
    return _explained(result, causes)


def on_paths(jail: Jail, result: Result, paths: Iterable[str]) -> Result:
    """The same for a file tool, whose paths are known."""
    if not result.exit_code or result.refused:
        return result
    return _explained(result, [_cause(jail, path, result.output) for path in paths])


def hiding(jail: Jail, path: str) -> str | None:
    """Why the jail shows nothing of a path, if it does not."""
    relative = os.path.relpath(jail.root / path, jail.root)
    for hidden in jail.policy.hidden:
        if inside(hidden, relative) is not None:
            return f"The task's grants hide {hidden}."
    for tree in jail.snapshot.trees:
        for secret in map(tree.outer, set(tree.secrets).difference(tree.live)):
            if inside(secret, relative) is not None:
                return (
                    f"The user has {secret}, but the jail hides it as an ignored secret. "
                    "They can show it with the `expose` setting."
                )
    return None


def _cause(jail: Jail, path: str, error: str) -> str | None:
    if hidden := hiding(jail, path):
        return hidden
    if not _DENIED.search(error):
        return None
    full = Path(os.path.normpath(jail.root / path))
    relative = os.path.relpath(full, jail.root)
    if jail.snapshot.locate(relative):
        allowed = jail.policy.allows_write(relative)
        return None if allowed else f"The task's grants do not let you write {relative}."
    private = full.is_relative_to("/tmp") or full.is_relative_to(Path.home())
    if private and not _READ_ONLY.search(error):
        return None  # The agent's own files lie there, with the modes that it gave them.
    return f"The jail denied {full}, which lies outside the project, /tmp and its own home."


def _explained(result: Result, causes: Iterable[str | None]) -> Result:
    notices = [f"[{cause}]" for cause in dict.fromkeys(causes) if cause][:_MOST]
    if not notices:
        return result
    return result._replace(output="\n".join([result.output.rstrip("\n"), *notices]), refused=True)
