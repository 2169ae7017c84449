"""Workspaces, and what other processes do to them."""

import asyncio
import os

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

import shepherd_ls as sp
from shepherd_ls.runtime.errors import ConflictError
from tests.kit.folders import fingerprint, write
from tests.kit.lsp import NEOVIM, editing, until
from tests.kit.scripts import bash

pytestmark = pytest.mark.asyncio(loop_scope="session")


def in_a_terminal(root, command):
    with sp.open(root) as workspace:
        return workspace.exec(["sh", "-c", command]).id


def last_heard(editor, run):
    return next((each for each in editor.heard("didChangeRun")[::-1] if each["id"] == run), {})


async def test_edits_reach_the_right_one_of_two_folders(editor, project):
    other = project.with_name("other")
    for root in (project, other):
        write(root, {"src/main.py": "pass\n"})
        editor.open(root / "src/main.py")
    editor.add_folder(other)
    first = await editor.propose("echo first > src/main.py")
    second = await editor.propose("echo second > src/main.py", folder=other.as_uri())

    await editor.pick(other / "src/main.py", 0, "Accept")

    assert (editor.text("src/main.py"), editor.text(other / "src/main.py")) == (
        "pass\n",
        "second\n",
    )
    assert [each["id"] for each in await editor.request("runs")] == [second["id"], first["id"]]
    editor.press_undo(other / "src/main.py")
    await until(lambda: editor.diagnostics(other / "src/main.py"))
    editor.close(other / "src/main.py")
    editor.remove_folder(other)
    await until(lambda: not editor.diagnostics(other / "src/main.py"))
    assert [each["id"] for each in await editor.request("runs")] == [first["id"]]


async def test_a_folder_opened_through_a_link_keeps_its_spelling(editor_like, project):
    write(project, {"open.txt": "a\n", "closed.txt": "a\n"})
    link = project.with_name("a link")
    link.symlink_to(project)
    editor = await editor_like(root=link)
    editor.open("open.txt")
    run = await editor.propose("sed -i s/a/b/ *.txt; echo new > new.txt")

    assert run["folder"] == link.as_uri()
    assert [each["uri"] for each in run["files"]] == [editor.uri(f["path"]) for f in run["files"]]
    await until(lambda: editor.diagnostics("closed.txt") and editor.diagnostics("open.txt"))
    await editor.command("accept", run=run["id"])
    assert [editor.text(each["path"]) for each in run["files"]] == ["b\n", "new\n", "b\n"]


async def test_a_sibling_repositorys_file_is_reviewed_too(editor, project):
    write(project.parent, {"lib/a.txt": "old\n", "project/.shepherd/tasks.py": SIBLING_TASK})
    editor.open("../lib/a.txt")
    editor.type("../lib/a.txt", "unsaved\nold\n")
    bindings = {"app": ".", "lib": "../lib"}
    run = await editor.propose("sed -i s/old/new/ ../lib/a.txt", task="both", bindings=bindings)

    await editor.pick("../lib/a.txt", 1, "Accept")

    assert [each["path"] for each in run["files"]] == ["../lib/a.txt"]
    assert editor.text("../lib/a.txt") == "unsaved\nnew\n"


async def test_unsaved_text_is_kept_in_a_bound_folder_that_lies_further_off(editor_like, project):
    files = {"lib/a.txt": "old\n", "apps/web/.shepherd/tasks.py": SIBLING_TASK}
    write(project, files)
    editor = await editor_like(root=project / "apps/web")
    bindings = {"app": ".", "lib": "../../lib"}
    run = await editor.propose("sed -i s/old/new/ ../../lib/a.txt", task="both", bindings=bindings)
    editor.open("../../lib/a.txt")
    editor.type("../../lib/a.txt", "unsaved\nold\n")

    await editor.command("accept", run=run["id"])

    assert editor.text("../../lib/a.txt") == "unsaved\nnew\n"


SIBLING_TASK = '''import shepherd_ls as sp

@sp.task
def both(app: sp.GitRepo, lib: sp.GitRepo) -> str:
    """Change the library."""
'''


async def test_a_terminals_run_above_the_open_folder_shows_up(editor_like, project):
    write(project, {".shepherd/config.toml": "", "src/a.txt": "old\n"})
    editor = await editor_like(root=project / "src")
    editor.open("a.txt")

    await asyncio.to_thread(in_a_terminal, project, "echo new > src/a.txt")

    await until(lambda: editor.diagnostics("a.txt"))
    await editor.pick("a.txt", 0, "Accept")
    assert editor.text("a.txt") == "new\n"


async def test_a_change_on_disk_to_a_closed_file_is_noticed(editor, project):
    write(project, {"a.txt": "old\n"})
    run = await editor.propose("echo new > a.txt")
    await until(lambda: editor.diagnostics("a.txt"))

    write(project, {"a.txt": "mine\n"})

    await until(lambda: last_heard(editor, run["id"])["files"][0]["state"] == "conflict")
    warning = types.DiagnosticSeverity.Warning
    await until(lambda: editor.diagnostics("a.txt")[0].severity == warning)


async def test_a_terminal_cannot_accept_under_unsaved_text(editor, project):
    write(project, {"a.txt": "1\n2\n3\n"})
    editor.open("a.txt")
    run = await editor.propose("sed -i s/3/x/ a.txt")
    editor.type("a.txt", "0\n1\n2\n3\n")
    await until(lambda: any(each["version"] == 2 for each in editor.heard("didChangeHunks")))

    with sp.open(project) as workspace:
        proposal = workspace.get(run["id"]).proposal
        with pytest.raises(ConflictError, match="unsaved"):
            proposal.accept()
        editor.close("a.txt")
        await until(lambda: proposal.files[0].state == "pending")
        proposal.accept()

    await until(lambda: last_heard(editor, run["id"])["files"][0]["state"] == "accepted")


async def test_with_no_folder_nothing_is_stored_until_a_terminal_starts_a_run(project, home):
    write(project, {"src/a.txt": "old\n"})
    before = fingerprint(project.parent), fingerprint(home)
    async with editing(project, NEOVIM, folders=[]) as editor:
        with pytest.raises(JsonRpcException, match="No folder is open"):
            await editor.command("run", prompt="Go")
        editor.open("src/a.txt")
        editor.type("src/a.txt", "top\nold\n")
        assert await editor.actions("src/a.txt") == await editor.lenses("src/a.txt") == []
        assert await editor.client.protocol.send_request_async("shepherd/runs") == []
        assert "edit" in [each["name"] for each in await editor.request("tasks")]
        assert (fingerprint(project.parent), fingerprint(home)) == before

        run = await asyncio.to_thread(in_a_terminal, project, "echo end >> src/a.txt")

        await until(lambda: last_heard(editor, run).get("status") == "done")
        await until(lambda: editor.diagnostics("src/a.txt"))


@pytest.mark.long
@pytest.mark.parametrize(("end", "status"), [("hang up", "stopped"), ("die", "interrupted")])
async def test_another_editor_sees_how_a_servers_run_ended(editor, project, end, status):
    async with editing(project) as owner:
        run = (await owner.command("run", prompt="Wait", script=[bash("sleep 600")]))["id"]
        await until(lambda: last_heard(editor, run).get("status") == "running")
        server = owner.client._server
        if end == "die":
            os.kill(server.pid, 9)
        else:
            server.stdin.close()
        await server.wait()

    await until(lambda: last_heard(editor, run)["status"] == status)


@pytest.mark.parametrize(("choice", "sent"), [("Approve", ["ann"]), ("Deny", [])])
async def test_a_waiting_run_is_answered_with_a_code_action(editor, project, choice, sent):
    write(project, {"a.txt": "text\n"})
    editor.open("a.txt")
    mails = []

    @sp.irreversible
    def mail(to: str) -> str:
        """Send a mail."""
        mails.append(to)
        return "sent"

    with sp.open(project) as workspace:
        provider = sp.Scripted([{"tool": "mail", "input": {"to": "ann"}}])
        run = workspace.start(prompt="Mail", provider=provider, effects=[mail], attended=True)
        (warning,) = await until(lambda: editor.diagnostics("a.txt"))
        assert '"to": "ann"' in warning.message and '"to": "ann"' in await editor.hover("a.txt", 0)

        await editor.pick("a.txt", 0, choice)
        await asyncio.to_thread(run.wait)

    assert mails == sent
    await until(lambda: not editor.diagnostics("a.txt"))
