"""Helix, with no plugin and the documented configuration, driven through tmux."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.kit.folders import commit_all, write
from tests.kit.messages import say, use

PAGE = Path(__file__).parents[2] / "docs" / "other-editors.md"
PATIENCE = 60
SOURCE = 'NAME = "🐑 wörld"\n\n\ndef part():\n    return "bye"\n\n\n# shepherd: be warmer\n'


class Helix:
    def __init__(self, socket):
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-S", socket]

    def tmux(self, *arguments):
        command = [*self._tmux, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def until(self, condition, *, meanwhile=None):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < deadline, self.screen
            if meanwhile:
                meanwhile()
            time.sleep(0.05)
        return found

    def sees(self, text):
        self.until(lambda: text in self.screen)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def act(self, title):
        """Pick a code action."""
        self.type(" a")
        self.sees(title)
        rows = self.screen.splitlines()
        row = next(n for n, line in enumerate(rows) if title in line)
        column = rows[row].index(title)
        above = [line[column:] for line in rows[:row]]
        offers = sum(bool(re.match("Accept|Discard|Run|Undo|Stop", line)) for line in above)
        self.type("\t" * offers + "\r")


@pytest.fixture
def helix(home, project, api, monkeypatch):
    for program in ("hx", "tmux"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
    languages, config = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    write(home, {".config/helix/languages.toml": languages, ".config/helix/config.toml": config})
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("TMUX", raising=False)
    write(project, {"a.py": SOURCE})
    commit_all(project)
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        editor = Helix(f"{folder}/tmux")
        editor.tmux("new-session", "-d", "-x", "140", "-y", "40", "-c", project, "hx", "a.py")
        yield editor
        editor.tmux("kill-server")


def test_a_task_is_run_read_and_settled_with_standard_features_alone(helix, api, project):
    edit = "sed -i 's/wörld/friend/; s/bye/see you/' a.py; echo 'Be warm.' > NOTES.md"
    api.turns += [use(edit), say("Warmer now.")]
    helix.sees("be warmer")
    helix.type(":8\r")
    # Until the server is up, Helix answers for it.
    helix.until(
        lambda: "Run with agent" in helix.screen,
        meanwhile=lambda: "Run with agent" in helix.screen or helix.type(" a"),
    )
