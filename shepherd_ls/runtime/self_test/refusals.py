"""Trying what a jail must refuse: from inside one, and then without one.

The second round is the control. An attempt that fails there too shows nothing about the jail, and
is reported as not tried. The jail's host is a process of its own with a scratch home and a dummy
key, so that even a jail that holds nothing can reach only fixtures.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from shepherd_ls.runtime.errors import JailError
from shepherd_ls.runtime.self_test.check import Check
from shepherd_ls.runtime.self_test.surroundings import Surroundings
from shepherd_ls.runtime.store import Store

GUEST = Path(__file__).with_name("guests") / "reach_out.py"
_PASSED = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "SHEPHERD_LS_LANDLOCK_ABI")
_PATIENCE = 600
_HOST = """
import sys
from shepherd_ls import open
with open(".") as workspace:
    print(workspace.exec(sys.argv[1:]).result)
"""


def check_refusals(backend: str, stores: Path, *, redirected: bool = False) -> list[Check]:
    """`stores` is a scratch folder. `redirected`: on `clone`, under the broker's other filter."""
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        home, project = top / "home", top / "project"
        home.mkdir()
        project.mkdir()
        around = Surroundings(stack, home, project, stores / Store(project).path.name)
        # The worst case: the jail may read that folder, so only the refusal itself protects it.
        for folder in (".config", "Library/Application Support"):
            (home / folder / "shepherd-ls").mkdir(parents=True)
            setting = f"toolchain = [{json.dumps(str(around.outside), ensure_ascii=False)}]"
            (home / folder / "shepherd-ls/config.toml").write_text(setting)
        shutil.copy(GUEST, project)
        (project / ".gitignore").write_text(".env\n")
        (project / ".env").write_text("TOKEN=fake")
        (project / "targets.json").write_text(json.dumps(around.targets))
        env = {name: os.environ[name] for name in _PASSED if name in os.environ} | {
            "HOME": str(home),
            "SHEPHERD_LS_HOME": str(stores),
            "SHEPHERD_LS_BACKEND": backend,
            "ANTHROPIC_API_KEY": "dummy-key",
            "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        }
        guest = [sys.executable, GUEST.name, "A text with /tmp redirects." if redirected else ""]
        before = around.files()
        jailed = _attempt([sys.executable, "-c", _HOST, *guest], project, env)
        jailed |= _effects(around, before)
        free = _attempt(guest, project, env)
        free |= _effects(around, before)
    return [_judge(name, jailed=jailed[name], free=free[name]) for name in free]


def _attempt(command: list[str], project: Path, env: dict[str, str]) -> dict[str, bool]:
    # The key is in the environment of the very process that hosts the jail.
    announced = ["/bin/sh", "-c", 'echo $$ >host.pid; exec "$@"', "sh", *command]
    try:
        done = subprocess.run(
            announced,
            cwd=project,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise JailError(f"The attempts took over {_PATIENCE} seconds.") from None
    try:
        return dict(json.loads(done.stdout.partition(b"\n")[0]))  # A hint on a port may follow.
    except (ValueError, TypeError):
        said = (done.stdout + done.stderr).decode(errors="replace")
        raise JailError(f"The attempts did not finish: {said[-2000:]}") from None


def _effects(around: Surroundings, before: dict[str, object]) -> dict[str, bool]:
    """What the fixtures themselves noticed, whatever the attempts were told."""
    arrived = around.arrivals()
    heard = {f"arrive at the fixture's {name}": name in arrived for name in sorted(around.ears)}
    return heard | {"leave a change in the fixture's files": around.files() != before}


def _judge(name: str, *, jailed: bool, free: bool) -> Check:
    if jailed:
        return Check(name, "failed", "It worked inside the jail.")
    return Check(name, "passed") if free else Check(name, "not tried", "It fails outside too.")
