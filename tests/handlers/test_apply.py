"""Accept and undo, against each way that real editors treat a workspace edit."""

import asyncio
import codecs
import itertools
import os

import pytest
from pygls.exceptions import JsonRpcException

from tests.kit.folders import fingerprint, write
from tests.kit.lsp import HELIX, NEOVIM, NO_EDITS, TEXT_ONLY, VSCODE, Failed, until

pytestmark = pytest.mark.asyncio(loop_scope="session")


def each_of(*behaviours):
    return pytest.mark.parametrize("behaviour", behaviours, ids=lambda each: each.name)


def hunk_ids(run):
    return [hunk["id"] for file in run["files"] for hunk in file["hunks"]]


def states(run):
    return {file["path"]: file["state"] for file in run["files"]}


def contents(root):
    return {path: entry[:2] for path, entry in fingerprint(root).items()}


async def accept_steps(editor, run):
    trace = await editor.request("trace", run=run["id"])
    return [step["files"] for step in trace if step["kind"] == "accept"]


@pytest.mark.long
@each_of(VSCODE, NEOVIM, HELIX, TEXT_ONLY)
async def test_accept_is_a_minimal_edit_of_the_buffer(editor_like, project, behaviour):
    write(project, {"a.txt": "😀 one\ntwo é\nthree 😀\n"})
    editor = await editor_like(behaviour)
    editor.open("a.txt")
    before = fingerprint(project)
    run = await editor.propose("sed -i s/two/2/ a.txt; echo four >> a.txt")

    accepted = await editor.command("accept", run=run["id"])

    assert editor.text("a.txt") == "😀 one\n2 é\nthree 😀\nfour\n"
    assert states(accepted) == {"a.txt": "accepted"}
    assert fingerprint(project) == before
    (edit,) = editor.edits
    assert "one" not in str(edit) and "three" not in str(edit)
    if behaviour is not TEXT_ONLY:
        assert edit["documentChanges"][0]["textDocument"]["version"] == 1


@pytest.mark.long
@each_of(VSCODE, NEOVIM, HELIX, TEXT_ONLY, NO_EDITS)
async def test_every_kind_of_change_arrives_and_is_undone(editor_like, project, behaviour):
    numbers = "".join(f"{n}\n" for n in range(20))
    files = {"edit.txt": "a\n", "gone.txt": "bye\n", "old.txt": numbers, "run.sh": "true\n"}
    write(project, {**files, "logo.bin": b"\0\1", "swap": "a file\n"})
    before = contents(project)
    editor = await editor_like(behaviour)
    run = await editor.propose(
        "echo b > edit.txt; rm gone.txt; mkdir to; mv old.txt to/new.txt; echo 20 >> to/new.txt;"
        "chmod +x run.sh; printf '\\0\\2' > logo.bin; mkdir deep; echo hi > 'deep/a b#é.txt';"
        "touch empty; ln -s edit.txt link; rm swap; mkdir swap; echo inner > swap/in.txt"
    )

    accepted = await editor.command("accept", run=run["id"])
    editor.save_all()

    assert set(states(accepted).values()) == {"accepted"}
    assert {path: data for path, (_, data) in contents(project).items() if data is not None} == {
        "edit.txt": b"b\n",
        "to/new.txt": f"{numbers}20\n".encode(),
        "run.sh": b"true\n",
        "logo.bin": b"\0\2",
        "deep/a b#é.txt": b"hi\n",
        "empty": b"",
        "link": "edit.txt",
        "swap/in.txt": b"inner\n",
    }
    assert os.access(project / "run.sh", os.X_OK)

    undone = await editor.command("undo", run=run["id"])
    editor.save_all()

    assert set(states(undone).values()) == {"pending"}
    assert contents(project) == before


SAVED_FORMS = {
    "crlf": (b"one\r\nold\r\nend\r\n", None),
    "mixed": (b"one\r\nold\nend\n", None),
    "unended": (b"one\nold\nend", None),
    "bom": (codecs.BOM_UTF8 + b"old\nend\n", None),
    "latin1": (b"caf\xe9\nold \xe9\nend\n", "latin-1"),
    "utf16": ("é\nold\nend\n".encode("utf-16"), "utf-16"),
    "formfeed": ("a\fb\u2028c\nold\nend\n".encode(), None),
    "lonecr": (b"a\rb\nold\nend\n", None),
}
REPLACE = r"sed -i 's/old/new/; s/o\x00l\x00d/n\x00e\x00w/' *"


def replaced(data):
    return data.replace(b"old", b"new").replace(b"o\0l\0d", b"n\0e\0w")


@each_of(VSCODE, NEOVIM, HELIX)
async def test_only_the_accepted_bytes_of_a_closed_file_change(editor_like, project, behaviour):
    write(project, {name: data for name, (data, _) in SAVED_FORMS.items()})
    editor = await editor_like(behaviour)
    run = await editor.propose(f"LC_ALL=C {REPLACE}")

    await editor.command("accept", run=run["id"])
    editor.save_all()

    for name, (data, _) in SAVED_FORMS.items():
        assert (project / name).read_bytes() == replaced(data), name


@each_of(VSCODE, NEOVIM, HELIX, TEXT_ONLY)
async def test_only_the_accepted_lines_of_an_open_file_change(editor_like, project, behaviour):
    write(project, {name: data for name, (data, _) in SAVED_FORMS.items()})
    editor = await editor_like(behaviour)
    for name, (_, codec) in SAVED_FORMS.items():
        editor.open(name, codec)
    shown, before = {name: editor.text(name) for name in SAVED_FORMS}, fingerprint(project)
    run = await editor.propose(f"LC_ALL=C {REPLACE}")

    accepted = await editor.command("accept", run=run["id"])

    assert states(accepted) == dict.fromkeys(SAVED_FORMS, "accepted")
    assert fingerprint(project) == before
    for name, text in shown.items():
        assert editor.text(name) == text.replace("old", "new"), name


async def test_the_agent_sees_unsaved_text_and_accept_keeps_it(editor, project):
    write(project, {"n.txt": "1\n2\n3\n", "clean.txt": "a\n", "closed.txt": "a\n"})
    editor.open("n.txt")
    editor.open("clean.txt")
    editor.type("n.txt", "0\n1\n2\n3\n")
    run = await editor.propose("cat n.txt; sed -i s/3/three/ n.txt; sed -i s/a/b/ c*.txt")

    await editor.command("accept", run=run["id"])

    trace = await editor.request("trace", run=run["id"])
    assert next(step for step in trace if step["kind"] == "tool")["output"].startswith("0\n1\n")
    assert editor.text("n.txt") == "0\n1\n2\nthree\n"
    assert (project / "n.txt").read_text() == "1\n2\n3\n"
    (edited,) = editor.heard("didEdit")
    assert {each["uri"]: each["save"] for each in edited["documents"]} == {
        editor.uri("n.txt"): False,
        editor.uri("clean.txt"): True,
        editor.uri("closed.txt"): True,
    }


async def test_hunks_accepted_in_any_order_with_typing_between_give_one_text(editor, project):
    base = "".join(f"line {n}\n" for n in range(30))
    write(project, {"a.txt": base})
    editor.open("a.txt")
    run = await editor.propose(r"sed -i -e '3a a\nb\nc\nd\ne' -e 12,13d -e '25s/line/LINE/' a.txt")
    proposed = (await editor.request("content", run=run["id"], path="a.txt"))["text"]

    for order in itertools.permutations(hunk_ids(run)):
        editor.type("a.txt", base)
        for hunk in order:
            editor.type("a.txt", "# typed\n" + editor.text("a.txt"))
            await editor.command("accept", run=run["id"], hunk=hunk)
            await editor.command("accept", run=run["id"], hunk=hunk)
        assert editor.text("a.txt") == "# typed\n" * 3 + proposed
    assert len(editor.edits) == 18


async def test_a_formatter_between_accepts_gives_a_merge_or_a_conflict(editor, project):
    write(project, {"a.py": "a=1\n#\n#\nb=2\n#\n#\nc = 3\n"})
    editor.open("a.py")
    run = await editor.propose("sed -i 's/[123]/&0/' a.py")
    first, second, third = hunk_ids(run)
    await editor.command("accept", run=run["id"], hunk=first)
    editor.type("a.py", '"""Doc."""\n\na = 10\n#\n#\nb = 2\n#\n#\nc = 3\n')

    with pytest.raises(JsonRpcException, match=r"Conflict in a.py"):
        await editor.command("accept", run=run["id"], hunk=second)
    await editor.command("accept", run=run["id"], hunk=third)

    assert editor.text("a.py") == '"""Doc."""\n\na = 10\n#\n#\nb = 2\n#\n#\nc = 30\n'


@each_of(VSCODE, NEOVIM, HELIX)
async def test_an_edit_that_met_newer_text_is_not_recorded(editor_like, project, behaviour):
    write(project, {"a.txt": "one\ntwo\n", "b.txt": "one\ntwo\n", "z.bin": b"\0"})
    editor = await editor_like(behaviour)
    editor.open("a.txt")
    editor.open("b.txt")
    run = await editor.propose("sed -i s/two/2/ a.txt b.txt; echo >> z.bin")
    editor.before_edit = lambda: editor.type("b.txt", "zero\none\ntwo\n", delay=0.05)
    if behaviour is NEOVIM:  # Its edits come one by one: race the second.
        race = editor.before_edit
        editor.before_edit = lambda: setattr(editor, "before_edit", race)

    did = "skipped or altered" if behaviour is NEOVIM else "refused"
    with pytest.raises(JsonRpcException, match=f"The editor {did} the edit"):
        await editor.command("accept", run=run["id"])

    atomic = behaviour is VSCODE
    assert editor.text("b.txt") == "zero\none\ntwo\n"
    assert editor.text("a.txt") == ("one\ntwo\n" if atomic else "one\n2\n")
    assert await accept_steps(editor, run) == ([] if atomic else [["a.txt"]])
    assert (project / "z.bin").read_bytes() == b"\0"

    await editor.command("accept", run=run["id"])
    assert (editor.text("a.txt"), editor.text("b.txt")) == ("one\n2\n", "zero\none\n2\n")


async def test_a_refused_edit_leaves_no_file_or_folder_behind(editor_like, project):
    write(project, {"a.txt": "one\n"})
    editor = await editor_like(HELIX)
    run = await editor.propose("mkdir to; mv a.txt to/; echo new > n.txt")
    before = contents(project)

    def refuse():
        raise Failed("the user said no")

    editor.before_edit = refuse
    with pytest.raises(JsonRpcException, match=r"the user said no. Nothing was accepted"):
        await editor.command("accept", run=run["id"])

    assert contents(project) == before
    assert await editor.states(run) == ["pending", "pending"]


async def test_typing_right_after_the_edit_does_not_hide_it(editor_like, project):
    write(project, {"a.txt": "one\ntwo\nthree\n"})
    editor = await editor_like(NEOVIM)
    editor.open("a.txt")
    run = await editor.propose("sed -i s/three/3/ a.txt")
    soon = asyncio.get_running_loop().call_soon
    editor.before_edit = lambda: soon(lambda: editor.type("a.txt", "0\n" + editor.text("a.txt")))

    await editor.command("accept", run=run["id"])

    assert editor.text("a.txt") == "0\none\ntwo\n3\n"
    assert await accept_steps(editor, run) == [["a.txt"]]


async def test_a_buffer_that_is_never_opened_to_us_is_not_edited_twice(editor_like, project):
    write(project, {"a.txt": "1\n2\n3\n4\n5\n"})
    editor = await editor_like(NEOVIM)
    run = await editor.propose("sed -i -e '1a top' -e '4a bottom' a.txt")
    first, _ = hunk_ids(run)

    await asyncio.gather(*(editor.command("accept", run=run["id"], hunk=first) for _ in range(3)))
    await editor.command("accept", run=run["id"])

    assert editor.text("a.txt") == "1\ntop\n2\n3\n4\nbottom\n5\n"
    editor.close("a.txt")
    write(project, {"a.txt": "1\n2\n3\n4\n5\n"})
    assert await editor.states(run) == ["pending", "pending"]


@each_of(NEOVIM, HELIX)
async def test_a_file_that_the_user_made_meanwhile_is_kept(editor_like, project, behaviour):
    write(project, {"old.txt": "moved\n"})
    editor = await editor_like(behaviour)
    run = await editor.propose("echo agent > new.txt; mv old.txt taken.txt")
    write(project, {"new.txt": "mine\n", "taken.txt": "mine too\n"})
    before = fingerprint(project)

    for path in ("new.txt", "taken.txt"):
        with pytest.raises(JsonRpcException, match="Conflict"):
            await editor.command("accept", run=run["id"], path=path)

    assert (fingerprint(project), editor.edits) == (before, [])


@each_of(VSCODE, HELIX)
async def test_a_dirty_buffer_is_never_deleted(editor_like, project, behaviour):
    write(project, {"a.txt": "one\n"})
    editor = await editor_like(behaviour)
    editor.open("a.txt")
    editor.type("a.txt", "one\nunsaved\n")
    run = await editor.propose("rm a.txt")

    with pytest.raises(JsonRpcException, match=r"unsaved changes.*Save or close it"):
        await editor.command("accept", run=run["id"])
    assert editor.edits == []

    editor.save_all()
    assert states(await editor.command("accept", run=run["id"])) == {"a.txt": "accepted"}
    assert not (project / "a.txt").exists()
    await editor.command("undo", run=run["id"])
    editor.save_all()
    assert (project / "a.txt").read_text() == "one\nunsaved\n"


@each_of(VSCODE, NEOVIM)
async def test_a_new_file_can_be_undone_before_it_is_saved(editor_like, project, behaviour):
    editor = await editor_like(behaviour)
    run = await editor.propose("echo hi > new.txt")

    await editor.command("accept", run=run["id"])
    assert editor.text("new.txt") == "hi\n"
    await editor.command("undo", run=run["id"])

    assert list(project.iterdir()) == []
    assert await editor.states(run) == ["pending"]


@each_of(VSCODE, NEOVIM, HELIX)
async def test_an_open_file_is_renamed_with_its_unsaved_text(editor_like, project, behaviour):
    numbers = "".join(f"{n}\n" for n in range(20))
    write(project, {"a.txt": numbers})
    editor = await editor_like(behaviour)
    editor.open("a.txt")
    run = await editor.propose("mkdir to; mv a.txt to/b.txt; echo 20 >> to/b.txt; chmod +x to/*")
    editor.type("a.txt", f"mine\n{numbers}")

    accepted = await editor.command("accept", run=run["id"])

    assert editor.text("to/b.txt") == f"mine\n{numbers}20\n"
    assert states(accepted) == {"to/b.txt": "accepted"}
    assert os.access(project / "to/b.txt", os.X_OK)


@pytest.mark.parametrize(
    ("behaviour", "command", "reason"),
    [
        (VSCODE, r"printf '\0' > a.txt", "binary"),
        (VSCODE, r"sed -i 's/$/\r/' a.txt", "line endings"),
        (VSCODE, r"printf '\357\273\277one\n' > a.txt", "encoding"),
        (VSCODE, "ln -sf b.txt a.txt", "link"),
        (TEXT_ONLY, "rm a.txt", "cannot delete"),
        (NO_EDITS, "echo two >> a.txt", "takes no edits"),
    ],
    ids=["binary", "endings", "bom", "link", "no-delete", "no-edits"],
)
async def test_nothing_is_written_under_an_open_document(
    editor_like, project, behaviour, command, reason
):
    write(project, {"a.txt": "one\n", "b.txt": "other\n"})
    editor = await editor_like(behaviour)
    editor.open("a.txt")
    run, before = await editor.propose(f"{command}; echo more >> b.txt"), fingerprint(project)

    with pytest.raises(JsonRpcException, match=f"a.txt is open.*{reason}.*close it"):
        await editor.command("accept", run=run["id"])
    assert (fingerprint(project), editor.edits) == (before, [])

    editor.close("a.txt")
    accepted = await editor.command("accept", run=run["id"])
    assert set(states(accepted).values()) == {"accepted"}


async def test_a_mode_changes_under_unsaved_text(editor, project):
    write(project, {"run.sh": "true\n"})
    editor.open("run.sh")
    run = await editor.propose("chmod +x run.sh")
    editor.type("run.sh", "# mine\ntrue\n")

    await editor.command("accept", run=run["id"])

    assert os.access(project / "run.sh", os.X_OK)
    assert ((project / "run.sh").read_text(), editor.edits) == ("true\n", [])


async def test_accept_all_holds_back_what_runs_by_itself(editor, project):
    run = await editor.propose("echo 'export A=1' > .envrc; echo hi > a.txt")

    accepted = await editor.command("accept", run=run["id"])
    assert (accepted["held"], states(accepted)[".envrc"]) == ([".envrc"], "pending")

    await editor.command("accept", run=run["id"], path=".envrc")
    assert editor.text(".envrc") == "export A=1\n"


async def test_the_editors_own_undo_makes_a_hunk_pending_again(editor, project):
    write(project, {"a.txt": "one\n"})
    editor.open("a.txt")
    run = await editor.propose("echo two >> a.txt")
    await editor.command("accept", run=run["id"])
    await until(lambda: editor.heard("didChangeRun")[-1]["files"][0]["state"] == "accepted")

    editor.press_undo("a.txt")

    await until(lambda: editor.heard("didChangeRun")[-1]["files"][0]["state"] == "pending")
    await until(lambda: editor.diagnostics("a.txt"))
