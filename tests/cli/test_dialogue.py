"""Questions, plans and reverts on the command line."""

import subprocess

from tests.kit.cli import background, script, shepherd, terminal
from tests.kit.scripts import bash

ASK = {"tool": "ask_user", "input": {"question": "Which?", "options": ["Red", "Blue"]}}


def test_at_a_terminal_an_option_is_picked_by_its_number(project):
    with terminal(project, "run", "--script", script(project, ASK)) as screen:
        screen.expect("2. Blue")
        screen.expect("Answer")
        screen.type("2\n")
        assert screen.finish() == 0
    assert "│ Blue" in screen.text


def test_a_plan_is_answered_from_elsewhere_goes_ahead_and_is_reverted(project):
    args = ["run", "ask", "--prompt", "Plan", "--script", script(project, ASK, {"text": "A plan."})]
    with background(project, *args, "--wait-for-approval", stderr=subprocess.STDOUT) as process:
        assert any(b"shepherd-ls answer" in line for line in process.stdout)
        shepherd(project, "answer", "latest", "Green")
        assert process.wait() == 0 and b"Green" in process.stdout.read()
    make = script(project, bash("touch made"))
    run = shepherd(project, "resume", "latest", "--task", "edit", "--script", make, "--json").json
    assert (run["task"], [file["path"] for file in run["files"]]) == ("edit", ["made"])
    told = shepherd(project, "revert", "latest", "0").out
    assert "with the changes to made" in told and f"revert {run['id']} {run['head']}`" in told
