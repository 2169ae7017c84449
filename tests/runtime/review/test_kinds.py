"""Every kind of change and of text: accepted, undone, and carried by a patch."""

import os
import shutil
import subprocess

import pytest

from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.merge.files import FrozenFiles
from shepherd_ls.runtime.review.patch.apply import apply_patch
from shepherd_ls.runtime.review.patch.write import write_patch
from tests.kit.folders import fingerprint
from tests.kit.proposals import content, ids, link, numbered, script, states

LONG = numbered(20)
NAMES = ["sp ace", 'q"uote', "back\\slash", "tab\t", "new\nline", "é😀", "-dash", "r b/2 x", " "]
NAMES.append(os.fsdecode(b"latin\xe9"))


def wide(text, encoding="utf-16-le"):
    return ("\ufeff" + text).encode(encoding)


def edit(old, new):
    return {"f": old}, {"f": new}, ["text", "text"]


KINDS = {
    "add": ({}, {"d/e/f": "x\n"}, ["file"]),
    "add empty": ({}, {"f": ""}, ["file"]),
    "add script": ({}, {"f": script("x")}, ["file"]),
    "delete": ({"f": "x\n"}, {"f": None}, ["file"]),
    "delete private": ({"f": Content(b"x\n", 0o600)}, {"f": None}, ["file"]),
    "delete empty": ({"f": ""}, {"f": None}, ["file"]),
    "delete folder": ({"d/e/f": "x\n", "d/g": "y\n"}, {"d": None}, ["file", "file"]),
    "empty out": ({"f": "x\n"}, {"f": ""}, ["text"]),
    "fill": ({"f": ""}, {"f": "x"}, ["text"]),
    "rename": ({"f": LONG}, {"f": None, "d/g": LONG}, ["rename"]),
    "rename by case": ({"f": "x\n"}, {"f": None, "F": "y\n"}, ["rename", "text"]),
    "rename with edits": (
        {"f": LONG},
        {"f": None, "g": script(numbered(20, _2="x\n", _9=""))},
        ["rename", "mode", "text", "text"],
    ),
    "binary": ({"f": b"\0\1" * 99}, {"f": bytes(range(256))}, ["file"]),
    "add binary": ({}, {"f": b"\0"}, ["file"]),
    "delete binary": ({"f": b"\0"}, {"f": None}, ["file"]),
    "mode": ({"f": "x\n"}, {"f": script("x\n")}, ["mode"]),
    "odd mode": ({"f": Content(b"x\n", 0o744)}, {"f": "x\n"}, ["mode"]),
    "add link": ({}, {"f": link("g")}, ["file"]),
    "retarget link": ({"f": link("g")}, {"f": link("h")}, ["file"]),
    "rename link": ({"f": link("g")}, {"f": None, "h": link("g")}, ["rename"]),
    "file to link": ({"f": "x\n"}, {"f": link("g")}, ["file"]),
    "link to file": ({"f": link("g")}, {"f": script("x\n")}, ["file"]),
    "file to folder": ({"f": "x\n"}, {"f": None, "f/g": "y\n"}, ["file", "file"]),
    "link to folder": ({"f": link("g")}, {"f": None, "f/g": "y\n"}, ["file", "file"]),
    "folder to file": ({"f/g/h": "x\n", "f/i": "z\n"}, {"f": "y\n"}, ["file"] * 3),
    "file into its own folder": ({"f": LONG}, {"f": None, "f/f": LONG}, ["rename"]),
    "file out of its own folder": ({"f/f": LONG}, {"f": LONG}, ["rename"]),
    "odd names": (dict.fromkeys(NAMES, "x\n"), dict.fromkeys(NAMES, "y\n"), ["text"] * 10),
    "odd empty files": ({}, dict.fromkeys(NAMES, ""), ["file"] * 10),
    "odd renames": (
        {name: f"{n}\n" for n, name in enumerate(NAMES)},
        dict.fromkeys([*NAMES, "r b"]) | {f"to {name}": f"{n}\n" for n, name in enumerate(NAMES)},
        ["rename"] * 10,
    ),
    "crlf": edit("a\r\nb\r\nc\r\n", "A\r\nb\r\nC\r\n"),
    "mixed": edit("a\r\nb\nc\rd\n", "A\nb\nC\rd\r\n"),
    "bom": edit("\ufeffa\nb\nc\n", "\ufeff0\na\nb\nC\n"),
    "bom dropped": edit("\ufeffa\nb\nc\n", "a\nb\nC\n"),
    "no final newline": edit("a\nb\nc", "A\nb\nc\nd"),
    "final newline dropped": edit("a\nb\nc\n", "A\nb\nc"),
    "latin-1": edit(b"\xe9\n\xe8\nc\n", b"\xc9\n\xe8\n\xe7\n"),
    "utf-16": edit(wide("a\r\n\u0a0a\r\nc"), wide("😀\r\n\u0a0a\r\nC")),
    "utf-16-be": edit(wide("a\nb\nc\n", "utf-16-be"), wide("A\nb\nC\n", "utf-16-be")),
    "recoded": ({"f": wide("a\n")}, {"f": "a\n"}, ["file"]),
    "form feed": edit("a\fb\u2028\n\f\n😀\n", "a\fB\u2028\n\f\n😎\n"),
    "patch-like": edit("-- a\nb\n@@ -1 +1 @@\n", "++ a\nb\ndiff --git a/x b/x\n"),
}
every_kind = pytest.mark.parametrize(("before", "after", "kinds"), KINDS.values(), ids=KINDS)


def leaves(root):
    """Each file's content and executable bit."""
    return {
        path: (os.fsencode(data), bool(mode & 0o100), isinstance(data, str))
        for path, (mode, data, _) in fingerprint(root).items()
        if data is not None
    }


def expected(after):
    contents = {path: content(value) for path, value in after.items() if value is not None}
    return {path: (c.data, bool(c.mode & 0o100), c.link) for path, c in contents.items()}


@pytest.mark.long
@every_kind
def test_accept_gives_the_proposed_files_and_undo_the_original(desk, before, after, kinds):
    proposal = desk.propose(before, after)
    original = fingerprint(desk.root, times=False)
    assert [hunk.kind for file in proposal.files for hunk in file.hunks] == kinds
    assert set(states(proposal)) == {"pending"}
    proposal.accept()
    assert leaves(desk.root) == expected(after)
    assert all(any(os.scandir(p)) for p in desk.root.rglob("*") if p.is_dir())
    assert set(states(proposal)) == {"accepted"}
    proposal.undo()
    assert fingerprint(desk.root, times=False) == original
    assert set(states(proposal)) == {"pending"}


@pytest.mark.long
@every_kind
@pytest.mark.parametrize("order", [1, -1])
def test_hunks_go_in_and_out_one_at_a_time(desk, before, after, kinds, order):
    proposal = desk.propose(before, after)
    history = []
    for hunk in ids(proposal)[::order]:
        seen = fingerprint(desk.root, times=False)
        if proposal.accept(hunks=[hunk]).hunks:
            history.append(seen)
    assert leaves(desk.root) == expected(after)
    for seen in reversed(history):
        proposal.undo()
        assert fingerprint(desk.root, times=False) == seen


@every_kind
def test_git_applies_the_patch(desk, before, after, kinds):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    patch = desk.propose(before, after).patch()
    done = subprocess.run(
        ["git", "apply"], input=patch, cwd=desk.root, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert leaves(desk.root) == expected(after)


@every_kind
def test_importing_the_patch_gives_the_same_proposal(desk, before, after, kinds):
    patch = desk.propose(before, after).patch()
    base = desk.today()
    imported = apply_patch(desk.layer_store, base, patch)
    assert write_patch(desk.layer_store, base, imported) == patch
    for path, value in after.items():
        if value is not None:
            assert FrozenFiles(desk.layer_store, imported).read(path).data == content(value).data
