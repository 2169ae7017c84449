"""Accepting and committing from Neovim."""

from tests.kit.folders import commit_all, git, write


def test_a_commit_takes_the_proposal_and_leaves_unsaved_typing(nvim, project):
    write(project, {"a.txt": "1\n2\n3\n4\n5\n", "requirements.txt": ""})
    commit_all(project)
    git(project, "config", "user.name", "Ada")
    git(project, "config", "user.email", "ada@example.invalid")
    nvim.command("edit a.txt")
    words = {"text": "Done.\n\n```commit\nUse six\n\nIt is needed.\n```"}
    script = nvim.script("sed -i s/1/agent/ a.txt; echo six >requirements.txt", words)
    nvim.finishes(f"Shepherd run {script} use six")
    nvim.keys("Gccmine<Esc>")

    nvim.answer("Depend on six")
    nvim.do("Shepherd commit", says="on main: “Depend on six”")
    nvim.hears("To sync, run in the workspace: pip install -r requirements.txt")
    assert git(project, "log", "-1", "--format=%B") == "Depend on six\n\nIt is needed.\n\n"
    assert git(project, "show", "HEAD:a.txt") == "agent\n2\n3\n4\n5\n"
    assert nvim.lines == ["agent", "2", "3", "4", "mine"]
