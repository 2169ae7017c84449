import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.editors.neovim.driver import INIT, PLUGIN, Neovim


@pytest.fixture
def start_neovim(project, tmp_path, monkeypatch, no_owner_left):
    """Starts Neovim in the project, with the environment as it is by then."""
    if not (program := shutil.which("nvim")):
        pytest.skip("nvim is not on PATH")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PLUGIN", str(PLUGIN))
    monkeypatch.chdir(project)
    started = []

    def start(init=INIT):
        started.append(Neovim(program, init, tmp_path))
        return started[-1]

    yield start
    faults = []
    for each in (each for each in started if not each.gone):
        try:
            faults += each.faults
        finally:
            each.close()
    assert not faults


@pytest.fixture
def nvim(start_neovim):
    return start_neovim()
