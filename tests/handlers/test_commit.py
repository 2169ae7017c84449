"""Git work through the protocol."""

import pytest
from pygls.exceptions import JsonRpcException

from tests.kit.folders import commit_all, git, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture
def repo(project):
    write(project, {"a.txt": "1\n2\n3\n4\n5\n", "requirements.txt": ""})
    commit_all(project)
    git(project, "config", "user.name", "Ada")
    git(project, "config", "user.email", "ada@example.invalid")
    return project


async def test_unsaved_typing_stays_out_of_the_commit_and_syncing_is_advised(editor, repo):
    editor.open("a.txt")
    run = await editor.propose("sed -i s/1/agent/ a.txt; echo six >requirements.txt")
    editor.type("a.txt", "1\n2\n3\n4\nmine\n")
    result = await editor.command("accept", run=run["id"], commit=True, message="Mine")
    assert result["committed"]["id"] == git(repo, "rev-parse", "HEAD").strip()
    assert git(repo, "show", "HEAD:a.txt") == "agent\n2\n3\n4\n5\n"
    assert editor.text("a.txt") == "agent\n2\n3\n4\nmine\n"
    assert result["sync"] == ["pip install -r requirements.txt"]
    assert any("pip install" in each.message for each in editor.client.messages)


async def test_a_runs_commits_are_listed_and_exported(editor, repo):
    run = await editor.propose("git commit -q --allow-empty -m Theirs")
    assert run["git"][0]["commits"][0]["subject"] == run["commit_message"] == "Theirs"
    assert await editor.command("exportCommits", run=run["id"], branch="out") == {"branch": "out"}
    assert git(repo, "log", "-1", "--format=%s %an", "out") == "Theirs Ada\n"
    with pytest.raises(JsonRpcException, match="exists already"):
        await editor.command("exportCommits", run=run["id"], branch="out")
