"""What an editor with no plugin gets: diagnostics, code actions, lenses and hover."""

import re

import pytest
from lsprotocol import types

from tests.kit.folders import write
from tests.kit.lsp import HELIX, NEOVIM, TEXT_ONLY, VSCODE, until
from tests.kit.scripts import bash

pytestmark = pytest.mark.asyncio(loop_scope="session")

TASKS = '''import shepherd_ls as sp

@sp.task
def stamp(repo: sp.GitRepo) -> None:
    (repo.path / "VERSION").write_text("1\\n")

@sp.task
def bad(repo: sp.GitRepo, é) -> None:
    """No type."""
'''


def titles(offers):
    return [each["title"] for each in offers]


def argument(offer):
    return offer["command"]["arguments"][0]


def of_severity(editor, name, severity):
    return [each for each in editor.diagnostics(name) if each.severity == severity]


@pytest.mark.parametrize(
    ("behaviour", "width"), [(VSCODE, 4), (NEOVIM, 7), (TEXT_ONLY, 3)], ids=["16", "8", "32"]
)
async def test_a_hunk_is_a_hint_that_follows_typing(editor_like, project, behaviour, width):
    write(project, {"a.rs": "top\fform feed\né 😀\nend\n"})
    editor = await editor_like(behaviour)
    editor.open("a.rs")
    await editor.propose("sed -i 2s/^/x/ a.rs")

    (hint,) = await until(lambda: editor.diagnostics("a.rs"))
    assert hint.severity == types.DiagnosticSeverity.Hint
    assert hint.range == types.Range(types.Position(1, 0), types.Position(1, width))

    editor.type("a.rs", "new\n" + editor.text("a.rs"))
    assert {each["range"]["start"]["line"] for each in await editor.lenses("a.rs")} == {2}
    await until(lambda: editor.diagnostics("a.rs")[0].range.start.line == 2)
    await editor.pick("a.rs", 2, "Discard")
    await until(lambda: not editor.diagnostics("a.rs"))
    assert await editor.lenses("a.rs") == []


async def test_actions_go_from_the_hunk_to_the_file_to_the_proposal(editor, project):
    write(project, {"a.txt": "1\n2\n3\n4\n5\n", "b.txt": "1\n"})
    editor.open("a.txt")
    run = await editor.propose("sed -i s/[15]/x/ a.txt b.txt")

    offered = await editor.actions("a.txt", 4)

    assert [" ".join(each.split()[:2]) for each in titles(offered)] == [
        f"{verb} {what}" for what in ("hunk", "file", "proposal") for verb in ("Accept", "Discard")
    ]
    assert await editor.actions("a.txt", 2) == []
    assert await editor.actions("a.txt", 4, only=["source.organizeImports"]) == []
    await editor.execute(offered[0])
    assert editor.text("a.txt") == "1\n2\n3\n4\nx\n"
    await editor.pick("a.txt", 0, "Discard file")
    assert await editor.states(run) == ["discarded", "accepted", "pending"]
    await editor.pick("a.txt", 0, "Undo")
    await editor.execute((await editor.lenses("a.txt"))[0])
    assert await editor.states(run) == ["accepted", "accepted", "pending"]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("keeping mine", "mine\n2\n3\n4\n"),
        ("replacing mine", "x\n2\n3\n4\n"),
        ("markers", "<<<<<<<.*\nmine\n=======\nx\n>>>>>>>.*\n2\n3\n4\n"),
        ("clean hunks", "mine\n2\n3\nx\n"),
    ],
)
async def test_a_conflict_is_a_warning_with_ways_out(editor, project, choice, expected):
    write(project, {"a.txt": "1\n2\n3\n4\n"})
    editor.open("a.txt")
    await editor.propose("sed -i s/[14]/x/ a.txt")
    editor.type("a.txt", "mine\n2\n3\n4\n")
    await until(lambda: of_severity(editor, "a.txt", types.DiagnosticSeverity.Warning))

    offered = await editor.actions("a.txt", 0)
    await editor.execute(next(each for each in offered if choice in each["title"]))

    assert re.fullmatch(expected, editor.text("a.txt"))
    redo = next(each for each in offered if each["title"].startswith("Redo"))
    assert redo["command"]["command"] == "shepherd.resume"


async def test_an_agents_text_cannot_leave_the_hovers_fence(editor, project):
    write(project, {"a.md": "plain\n"})
    editor.open("a.md")
    await editor.propose(r"printf '````\n![x](http://example.invalid)\033[2J\r```\n' > a.md")

    first, *inside, last = (await editor.hover("a.md", 0)).split("\n")

    assert (first, last) == ("`````diff", "`````")
    assert inside[1:] == ["-plain", "+````", r"+![x](http://example.invalid)\x1b[2J\r```"]


async def test_files_with_no_document_are_found_and_settled_from_any_other(editor_like, project):
    write(project, {"open.txt": "here\n", "gone.txt": "bye\n"})
    editor = await editor_like(HELIX)
    editor.open("open.txt")
    run = await editor.propose(r"echo hello > new.txt; printf '\0' > logo.png; rm gone.txt")

    await until(lambda: any("new.txt" in each.message for each in editor.diagnostics("open.txt")))
    assert all(editor.diagnostics(name) for name in ("new.txt", "logo.png", "gone.txt"))
    assert "new binary file logo.png" in editor.client.messages[-1].message
    assert "+hello" in await editor.hover("open.txt", 0)

    await editor.pick("open.txt", 0, "Accept new binary file logo.png")
    await editor.pick("open.txt", 0, "Discard deletion of gone.txt")
    editor.open("new.txt")
    assert "+hello" in await editor.hover("new.txt", 0)
    await editor.pick("new.txt", 0, "Accept new file")
    editor.save_all()

    assert await editor.states(run) == ["discarded", "accepted", "accepted"]
    assert (project / "new.txt").read_text() == "hello\n"
    assert (project / "logo.png").read_bytes() == b"\0"
    await until(lambda: not editor.diagnostics("open.txt") and not editor.diagnostics("logo.png"))


async def test_a_tasks_file_gets_run_lenses_and_errors(editor, project):
    name = ".shepherd/tasks.py"
    write(project, {name: TASKS})
    editor.open(name)

    (error,) = await until(lambda: editor.diagnostics(name))
    assert (error.range.start.line, error.severity) == (7, types.DiagnosticSeverity.Error)
    lens = (await editor.lenses(name))[0]
    assert titles(await editor.actions(name, lens["range"]["start"]["line"])) == ["Run stamp"]

    run = await editor.finished(await editor.execute(lens))
    assert [each["path"] for each in run["files"]] == ["VERSION"], run["error"]
    editor.type(name, editor.text(name).replace("é", "é: str"))
    await until(lambda: not of_severity(editor, name, types.DiagnosticSeverity.Error))


async def test_a_diagnostic_a_selection_and_a_comment_each_start_a_task(editor, project):
    write(project, {"a.py": "x = '😀' + y\n# shepherd: add retries\n"})
    editor.open("a.py")
    span = types.Range(types.Position(0, 11), types.Position(0, 12))
    problem = types.Diagnostic(
        span, "y is undefined", types.DiagnosticSeverity.Error, source="lint"
    )

    (fix,) = await editor.actions("a.py", diagnostics=[problem])
    (comment,) = await editor.actions("a.py", 1)
    selected = await editor.actions("a.py", selection=((0, 4), (0, 8)))

    assert fix["title"] == "Fix with agent: y is undefined"
    assert "Run fix-tests on the selection" in titles(selected)
    assert not any("Run ask" in each for each in titles(selected))
    for offer, told in ((fix, "y is undefined"), (comment, "add retries"), (selected[0], "'😀'")):
        run = await editor.command("run", **argument(offer), script=[{"text": "Done."}])
        assert (await editor.finished(run))["status"] == "done"
        assert told in (await editor.request("trace", run=run["id"]))[0]["prompt"]


async def test_a_rich_client_draws_and_asks_for_itself(editor_like, project):
    write(project, {"a.txt": "one\ntwo\n"})
    editor = await editor_like(hints=False, lenses=False, hover=False, prompts=True)
    editor.open("a.txt")
    run = await editor.finished(await editor.command("run", script=[bash("echo 3 >> a.txt")]))
    await until(lambda: editor.heard("didChangeHunks"))

    assert await editor.lenses("a.txt") == []
    assert await editor.hover("a.txt", 1) is None
    assert (editor.diagnostics("a.txt"), editor.client.messages) == ([], [])

    offered = await editor.actions("a.txt", selection=((0, 0), (1, 3)))
    asks = [argument(each) for each in offered if each["command"]["command"] == "shepherd.ask"]
    assert {each["field"] for each in asks} == {"text", "prompt", "args"}
    ask = next(each for each in asks if each["field"] == "text")
    await editor.execute(
        {"command": ask["command"], "arguments": [ask["argument"] | {"text": "Why?"}]}
    )
    (file,) = (await editor.request("run", run=run["id"]))["files"]
    assert file["hunks"][0]["comments"] == ["Why?"]


async def test_a_guessed_move_is_offered_in_the_file_that_it_guesses(editor, project):
    write(project, {"staging.yml": "first\nsecond\nthird\nfourth\n"})
    run = await editor.propose("sed -i s/first/x/ staging.yml")
    (project / "staging.yml").unlink()
    assert await editor.states(run) == ["conflict"]
    write(project, {"prod.yml": "first\nsecond\nthird\nmine\n"})
    editor.open("prod.yml")
    await editor.pick("prod.yml", 0, "Accept the changes to staging.yml here")
    assert editor.text("prod.yml") == "x\nsecond\nthird\nmine\n"
