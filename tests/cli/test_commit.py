"""`accept --commit`, and what an accept says about syncing."""

from tests.kit.cli import shepherd
from tests.kit.folders import commit_all, git, write

IDENTITY = {".gitconfig": "[user]\nname = Ada\nemail = ada@example.invalid\n"}


def test_a_refused_commit_shows_the_hook_and_can_be_made_later(project, home, ws):
    write(home, IDENTITY)
    write(project, {"pyproject.toml": "[project]\n", "uv.lock": ""})
    commit_all(project)
    write(project, {".git/hooks/pre-commit": "#!/bin/sh\necho 'lint: one'; echo two; exit 1\n"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    run = ws.run(command=["sh", "-c", "echo 'dependencies = []' >>pyproject.toml"])

    refused = shepherd(project, "accept", run.id, "--commit", status=2)
    assert "Accepted 1 hunk" in refused.out and "workspace: uv sync\n" in refused.out
    assert "lint: one\ntwo\n" in refused.err and "stay accepted" in refused.err
    made = shepherd(project, "accept", run.id, "--commit", "--no-verify", "-m", "-x", "--json").json
    assert git(project, "log", "-1", "--format=%H %s") == f"{made['committed']['id']} -x\n"
    assert made["sync"] == []


def test_accepting_a_manifest_says_how_to_sync_and_discarding_it_does_not(project, ws):
    write(project, {"web/package.json": "{}\n"})
    first, second = (ws.run(command=["sh", "-c", "echo >>web/package.json"]) for _ in range(2))
    assert "sync" not in shepherd(project, "discard", first.id).out
    assert "(cd web && npm install)\n" in shepherd(project, "accept", second.id).out
