"""Input past a limit of size or nesting, under a cap on memory and time."""

import json
import subprocess

import pytest

from tests.kit.cli import COMMAND, capped
from tests.kit.folders import write
from tests.kit.scripts import bash, outputs, play

CONFIG = ".shepherd/config.toml"
EXEC = ["exec", "--", "true"]
DEEP = json.dumps([bash("true", timeout="@")]).replace('"@"', "[" * 500 + "]" * 500)


@pytest.mark.long
@pytest.mark.parametrize(
    ("files", "command", "words"),
    [
        ({}, ["import", "/dev/zero"], "larger than 128 MiB"),
        ({"p": "\n" * 5_000_000}, ["import", "p"], "more than 4,000,000 lines"),
        ({"s": DEEP}, ["run", "--prompt", "Go", "--script", "s"], "100 levels"),
        ({CONFIG: "max_turns = " + "1" * 5000}, EXEC, "thousands of digits"),
        ({CONFIG: "max_turns = 0x" + "1" * 5000}, EXEC, "max_turns"),
        ({CONFIG: "env" + ".a" * 1_000_000 + " = 1"}, EXEC, "100 levels"),
        ({CONFIG: "env = " + "[" * 5000}, EXEC, "100 levels"),
    ],
    ids=["endless", "lines", "script", "digits", "hexadecimal", "dotted", "brackets"],
)
def test_it_gets_one_line_that_names_the_limit(project, files, command, words):
    write(project, files)
    done = subprocess.run(
        capped(*COMMAND, *command), cwd=project, capture_output=True, text=True, check=False
    )
    assert words in done.stderr, done.stderr[-2000:]
    assert done.returncode == (125 if command is EXEC else 2)
    assert done.stderr.count("\n") == 1 and len(done.stderr) < 500


def test_a_number_too_large_for_a_tool_is_the_agents_mistake(ws):
    run = play(ws, bash("true", timeout=10**400), bash("true", timeout=float("nan")), "echo on")
    assert ["`timeout` should be" in each for each in outputs(run)] == [True, True, False]
