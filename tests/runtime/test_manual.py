"""The examples in the pages on runs and supervision."""

import os

from tests.kit.manual import follow


def test_the_example_of_runs_works(project):
    assert follow("runs.md", project) == "['a'] ['a', 'c']\nDiverged at: None\n"
    assert sorted(os.listdir(project)) == ["a", "c"]


def test_the_examples_of_supervision_work(project, home):
    assert follow("supervision.md", project).startswith("['a.py']\n")
    assert os.listdir(home / "tickets") == []
