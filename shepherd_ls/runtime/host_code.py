"""Effects and supervisors by name, from `host.py`. It runs outside the jail, so only by consent."""

from __future__ import annotations

import re
import sys
import types
from pathlib import Path
from typing import Any

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import ConsentNeeded, UsageError
from shepherd_ls.runtime.plainfile import decode, read_plain
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.store import digest

PROJECT_FILE = ".shepherd/host.py"


def load(root: Path, name: str) -> Any:
    """What the user's `host.py`, or else the project's, defines under this name."""
    own = config_home() / "host.py"
    for path in (own, root / PROJECT_FILE):
        if (data := read_plain(path)) is None:
            continue
        if path != own and not trust.is_trusted(root, path, data):
            raise ConsentNeeded(
                f"{PROJECT_FILE} runs outside the jail, and is new or has changed. "
                "Read it, then run `shepherd-ls trust`."
            )
        if callable(found := getattr(_module(path, data), name, None)):
            return found
    raise _undefined(name)


def check_named(root: Path, name: str) -> None:
    """Refuse a name that neither file could define, without running them."""
    texts = (read_plain(path) or b"" for path in (config_home() / "host.py", root / PROJECT_FILE))
    if not any(re.search(rb"\b%b\b|import \*" % re.escape(name.encode()), it) for it in texts):
        raise _undefined(name)


def _undefined(name: str) -> UsageError:
    own = config_home() / "host.py"
    return UsageError(f"No function {name!r} is in {PROJECT_FILE} or in {own}. Define it there.")


def _module(path: Path, data: bytes) -> types.ModuleType:
    """Run the very bytes that were consented to; an import would read the file again."""
    name = f"shepherd_host_{digest(bytes(path) + data)[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(decode(data, path), path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise UsageError(f"Cannot load {path}: {error!r}. Mend that file.") from error
    return sys.modules[name]
