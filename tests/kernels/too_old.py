"""For a real kernel that can hold neither backend. `run` names this file for Linux 5.10."""

import os

import pytest

from tests.kit.cli import shepherd


@pytest.mark.parametrize("asked", ["auto", "overlay", "clone"])
def test_nothing_runs_and_the_kernel_is_named_as_the_cause(project, asked):
    env = {"SHEPHERD_LS_BACKEND": asked}
    done = shepherd(project, "exec", "touch", "ran", status=125, env=env)
    assert "Linux 5.1" in done.err
    assert os.listdir(project) == []


def test_doctor_finds_no_backend(project):
    report = shepherd(project, "doctor", "--json", status=1).json
    assert (report["backend"], report["landlock"]) == (None, 0)
    assert [each["works"] for each in report["backends"]] == [False, False]
