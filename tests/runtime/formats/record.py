"""Record a sample store of today's format, once: `python -m tests.runtime.formats.record`."""

import os
import tarfile
import tempfile
from pathlib import Path

import shepherd_ls as sp
from shepherd_ls.runtime.store import FORMAT
from tests.kit.folders import write
from tests.kit.scripts import play, script, tools

FILES = {"a.txt": "one\n", "old/b.txt": "two\n", "c.txt": "three\n"}
TURNS = [
    "export WORD=kept; echo more >> a.txt",
    "rm -r old; ln -s a.txt link; chmod +x c.txt",
    "echo wrong > wrong.txt",
]


def record(project):
    write(project, FILES)
    with sp.open(project) as ws:
        run = play(ws, *TURNS)
        first, second, _ = tools(run)
        run.fork(first.n, "Another way.", provider=script("echo $WORD > fork.txt"))
        run.revert(second.n)
        run.proposal.accept(["a.txt"])
        run.proposal.discard(["link"])
        store = ws.store.path
    with tarfile.open(Path(__file__).with_name(f"{FORMAT}.tar.gz"), "x:gz") as archive:
        archive.add(store / "trace.db", "trace.db")
        for layer in sorted(store.glob("layers/*")):
            if not layer.name.startswith("mask-"):  # A cache, and particular to a machine.
                archive.add(layer, layer.relative_to(store))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHEPHERD_LS_HOME"] = f"{scratch}/stores"
        record(Path(scratch, "sample"))
