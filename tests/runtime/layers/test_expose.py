"""The `expose` setting lets runs read the ignored secrets that it names, and no others."""

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime import trust
from tests.kit.folders import fingerprint, write
from tests.kit.scripts import outputs, play, proposed

SECRETS = {".env": "top\n", ".env.prod": "prod\n", "web/.env": "web\n", "secrets/db": "db\n"}
READ = ["sh", "-c", f"cat {' '.join(SECRETS)} 2>/dev/null"]


@pytest.fixture(autouse=True)
def secrets(project):
    write(project, SECRETS | {".gitignore": ".env*\nsecrets/\n"})


def readable(project):
    with sp.open(project) as ws:
        return ws.exec(READ).trace[-1].output.split()


@pytest.mark.parametrize(
    ("expose", "seen"),
    [
        ([], []),
        ([".env"], ["top"]),
        (["**/.env"], ["top", "web"]),
        (["./.env.*", "secrets/"], ["prod", "db"]),
    ],
)
def test_only_the_named_secrets_can_be_read(project, backend, configure, expose, seen):
    configure(expose=expose)
    assert readable(project) == seen


def test_a_project_needs_consent_to_expose_its_secrets(project):
    write(project, {".shepherd/config.toml": 'expose = [".env"]'})
    with pytest.raises(sp.UsageError, match=r"sets expose, .* only with your consent"):
        readable(project)
    trust.grant(project)
    assert readable(project) == ["top"]


def test_an_exposed_secret_is_neither_changed_nor_proposed(ws, project, backend, configure):
    configure(expose=[".env"])
    before = fingerprint(project)
    run = play(ws, "echo more >>.env; : >.gitignore", "cat .env")
    assert outputs(run)[1] == "top\nmore\n"
    assert proposed(run) == {".gitignore": "modified"}
    assert run.to_json()["left_out_paths"] == [".env"]
    assert fingerprint(project) == before


def test_an_older_run_follows_the_setting_as_it_is(ws, backend, configure):
    run = play(ws, "true")
    configure(expose=[".env"])
    later = play(ws, "touch a")
    assert run.try_(READ).output == later.try_(READ).output == b"top\n"
    configure(expose=[])
    assert run.try_(READ).output == later.try_(READ).output == b""


def test_a_tasks_hidden_path_stays_hidden(ws, backend, configure):
    @sp.task
    def look(repo: sp.May[sp.GitRepo, sp.Hidden(".env")]) -> str:
        """Look."""

    configure(expose=["**/.env"])
    assert play(ws, "true", task=look).try_(READ).output == b"web\n"


@pytest.mark.parametrize("path", ["/etc/secret", "../.env", "~/.aws", "", "."])
def test_a_path_that_is_not_inside_the_workspace_is_refused(project, configure, path):
    configure(expose=[path])
    with pytest.raises(sp.UsageError, match="expose should name paths inside the workspace"):
        readable(project)
