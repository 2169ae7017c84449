"""On a real folder that ignores case, as a Mac's disk does. The guest has one."""

import tempfile
from pathlib import Path

import pytest

import shepherd_ls as sp
from tests.kit.folders import write
from tests.kit.scripts import outputs, script


@pytest.fixture
def folded(monkeypatch):
    folder = Path(tempfile.mkdtemp(dir="/mnt/folded"))
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "clone")
    monkeypatch.setenv("SHEPHERD_LS_HOME", str(folder / "stores"))
    return folder


@sp.task
def discreet(repo: sp.May[sp.GitRepo, sp.Hidden("secrets")]) -> str:
    """Work."""


def test_a_hidden_folder_is_hidden_in_whichever_case_it_is_named(folded):
    write(folded, {"app/Secrets/key": "secret", "app/open": "open"})
    with sp.open(folded / "app") as ws:
        run = ws.run(discreet, provider=script("cat open Secrets/key secrets/key 2>/dev/null"))
        assert outputs(run) == ["open"], run.error


def test_names_that_only_the_stores_disk_confuses_are_named_as_the_cause(folded, project):
    write(project, {"Makefile": "a", "makefile": "b"})
    with sp.open(project) as ws:
        assert "differs only in case" in ws.exec(["true"]).error
