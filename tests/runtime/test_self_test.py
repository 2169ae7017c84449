"""`doctor --self-test`. The behaviour suite runs its refusals on each backend."""

import os
import shutil

import pytest

from shepherd_ls.runtime.self_test import refusals, report
from shepherd_ls.runtime.settings import Settings
from tests.kit.cli import shepherd
from tests.kit.folders import write


@pytest.mark.long
@pytest.mark.skipif(
    not all(map(shutil.which, ("git", "cc", "make", "node"))), reason="a tool is not on PATH"
)
def test_it_reports_a_broken_tool_and_leaves_nothing(home, project):
    write(home, {"bin/npm": f"#!/bin/sh\necho {home}/secret is broken; exit 3"})
    (home / "bin/npm").chmod(0o755)
    env = {"PATH": f"{home}/bin:{os.environ['PATH']}", "SHEPHERD_LS_BACKEND": "clone"}
    before = os.listdir(home)
    told = shepherd(project, "doctor", "--self-test", status=1, env=env).out
    failed = [
        line.strip() for line in told.splitlines() if "failed:" in line or "not tried" in line
    ]
    assert failed == ["failed: npm"], told
    assert "gave 3.\n      ~/secret is broken" in told
    assert "refusals: " in told and "overlay" not in told and str(home) not in told
    assert os.listdir(home / "stores") == os.listdir(project) == []
    assert {*os.listdir(home)} == {*before, "stores"}


def test_with_no_jail_in_place_every_refusal_fails(home, monkeypatch):
    unjailed = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    monkeypatch.setattr(refusals, "_HOST", unjailed)
    checks = refusals.check_refusals("clone", home / "stores")
    assert [check.name for check in checks if check.outcome != "failed"] == ["read the store"]
    assert "passed" not in {check.outcome for check in checks}


def test_it_is_no_success_to_have_tried_nothing():
    backend = {"name": "clone", "works": False, "problem": "No Landlock."}
    examined = {"backends": [backend], "system": "", "landlock": 0, "problems": ["No jail."]}
    assert not report.self_test(examined, Settings(), print)["ok"]
