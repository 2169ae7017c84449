"""Trying what a jail must allow: the user's own tools and settings, on a scratch project."""

from __future__ import annotations

import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted
from shepherd_ls.runtime.jail.probe import Jails
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.self_test.check import Check
from shepherd_ls.runtime.self_test.guests import get_along
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import Store

_PYTHON = shlex.quote(sys.executable)
_FILES = {
    "main.c": 'int puts(const char *); int main(void) { puts("ok"); }\n',
    "Makefile": "made:\n\t@cd $(CURDIR) && echo ok\n",
    "package.json": '{"scripts": {"check": "echo ok"}}\n',
    "watch.js": 'fs = require("fs"); fs.watch(".", () => { console.log("ok"); process.exit() });\n'
    'setInterval(() => fs.writeFileSync("touched", "."), 100);\n',
}
_IDENTITY = "-c user.name=Test -c user.email=test@example.invalid"
# Each check's name, the program that it needs, and commands that are one step each. Together they
# must print "ok" and nothing else: a tool that works but complains misleads an agent.
_WRITING: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("the shell keeps its state", "bash", ("f() { echo $A; }; A=ok", "f")),
    ("a file is kept between steps", "bash", ("echo ok >kept", "cat kept")),
    ("$PWD is one word", "bash", ("cd $(pwd -P) && cd $PWD && echo ok",)),
    ("a temporary file", "mktemp", ('echo ok >"$(mktemp "$TMPDIR/x.XXXXXX")" && cat $TMPDIR/x.*',)),
    ("a background process", "bash", ("sleep 600 & job=$!", "kill $job && echo ok")),
    (
        "git",
        "git",
        (f"git init -q . && git add -A && git {_IDENTITY} commit -qm ok", "git log --format=%s"),
    ),
    ("cc", "cc", ("cc -o main main.c", "./main")),
    ("make", "make", ("make",)),
    (
        "a venv",
        sys.executable,
        (f"{_PYTHON} -m venv --without-pip v", "v/bin/python -c 'print(\"ok\")'"),
    ),
    ("node watches a folder", "node", ("node watch.js",)),
    ("npm", "npm", ("npm run --silent --no-update-notifier check",)),
    *(
        (
            f"Python's {name}",
            sys.executable,
            (f"{_PYTHON} get_along.py {name} >/dev/null && echo ok",),
        )
        for name in get_along.CHECKS
    ),
)
_READING = (("a here-document under a read-only grant", "bash", ("cat <<END\nok\nEND",)),)


def check_tools(settings: Settings, stores: Path) -> Iterator[Check]:
    """`stores` is a scratch folder."""
    with tempfile.TemporaryDirectory() as top:
        (project := Path(top).resolve() / "project").mkdir()
        shutil.copy(get_along.__file__, project)
        for name, text in _FILES.items():
            (project / name).write_text(text)
        with closing(Store(project, stores / "tools")) as store:
            layer_store = LayerStore(store)
            jails = Jails(layer_store)
            for policy, checks in ((Policy(), _WRITING), (Policy(writable=()), _READING)):
                snapshot = freeze_granted(layer_store, policy, lambda _: None)
                with jails.open(policy, settings) as jail:
                    for name, program, steps in checks:
                        if shutil.which(program):
                            jail.load(snapshot, snapshot, Live())
                            yield _check(jail, name, steps)
                        else:
                            yield Check(name, "not tried", f"{program} is not on PATH.")


def _check(jail: Jail, name: str, steps: tuple[str, ...]) -> Check:
    said = ""
    try:
        for step in steps:
            outcome = jail.shell(step, Watch(120, limit=2000))
            said += outcome.output.decode(errors="replace")
            jail.checkpoint()
            if outcome.exit_code:
                ending = "ran out of time" if outcome.timed_out else f"gave {outcome.exit_code}"
                return Check(name, "failed", f"`{step}` {ending}.\n{said}".strip())
    except ShepherdError as error:
        return Check(name, "failed", str(error))
    return Check(name, "passed") if said == "ok\n" else Check(name, "failed", f"It said:\n{said}")
