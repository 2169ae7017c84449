"""A store that an earlier release wrote opens whole."""

import tarfile
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.store import FORMAT, Store
from tests.kit.folders import write
from tests.kit.scripts import outputs, proposed, script, tools
from tests.runtime.formats.record import FILES, TURNS


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_run_can_be_read_forked_undone_and_accepted(number, project, backend):
    write(project, FILES | {"a.txt": "one\nmore\n"})
    with tarfile.open(Path(__file__).with_name(f"{number}.tar.gz")) as archive:
        archive.extractall(Store(project).path, filter="fully_trusted")  # It holds whiteouts.

    with sp.open(project) as ws:
        fork, run = ws.runs()
        steps = tools(run)
        assert [(step.input["command"], step.active) for step in steps] == [
            *zip(TURNS, [True, True, False], strict=True)
        ]
        assert proposed(fork) == {"a.txt": "modified", "fork.txt": "added"}
        assert {file.path: file.state for file in run.proposal.files} == {
            "a.txt": "accepted",
            "c.txt": "pending",
            "link": "discarded",
            "old/b.txt": "pending",
        }
        again = run.fork(steps[1].n, provider=script("echo $WORD; ls; cat link"))
        assert outputs(again)[-1].split() == ["kept", "a.txt", "c.txt", "link", "one", "more"]

        run.proposal.undo()
        run.proposal.accept()
    assert sorted(each.name for each in project.iterdir()) == ["a.txt", "c.txt", "link"]
    assert (project / "link").is_symlink() and (project / "c.txt").stat().st_mode & 0o100
