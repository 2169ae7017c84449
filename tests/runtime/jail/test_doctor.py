import os

import pytest

from shepherd_ls.runtime.settings import config_home
from tests.kit.cli import shepherd
from tests.kit.folders import write


@pytest.mark.long
def test_it_names_the_backend_and_leaves_no_store(backend, home, project):
    report = shepherd(project, "doctor", "--json").json
    assert (report["ok"], report["backend"], report["model"]["ready"]) == (True, backend, False)
    assert "SHEPHERD_LS_BACKEND" in report["why"]
    assert ["ANTHROPIC_API_KEY" in problem for problem in report["problems"]] == [True]
    run = shepherd(project, "exec", "--json", "true", env={"SHEPHERD_LS_HOME": str(home / "b")})
    assert set(run.json["isolation"]["gaps"]) < set(report["gaps"])
    assert os.listdir(home / "stores") == os.listdir(project) == []


def test_it_shows_neither_key_nor_url(project):
    env = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": "http://a:dummy@127.0.0.1:9"}
    told, data = (shepherd(project, "doctor", *more, env=env) for more in ((), ["--json"]))
    assert "a key is set" in told.out
    assert data.json["problems"] == []
    assert "dummy" not in told.out + told.err + data.out + data.err


def test_it_goes_on_past_a_problem_and_gives_the_cure(home, project):
    report = shepherd(home, "doctor", "--json", status=1).json
    assert report["backend"]
    assert "Go to a project's folder" in report["problems"][0]
    write(config_home(), {"config.toml": "netwrk = []"})
    assert "Did you mean network?" in shepherd(project, "doctor", status=1).out
    blocked = {"SHEPHERD_LS_HOME": str(config_home() / "config.toml" / "stores")}
    assert "Set SHEPHERD_LS_HOME" in shepherd(project, "doctor", status=1, env=blocked).out
