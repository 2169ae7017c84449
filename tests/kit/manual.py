"""Following a page of the docs as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.kit.folders import write

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def follow(page, folder):
    """Save each block that begins with a file's name, and run the other sh and python ones."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    programs = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    output = ""
    for language, text in blocks(page):
        if name := re.match(r"# (\S+\.\w+)\n", text):
            write(folder, {name[1]: text})
        elif language in programs:
            done = subprocess.run(
                [*programs[language], text],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
            output += done.stdout
    return output
