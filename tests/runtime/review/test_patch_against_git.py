"""An imported patch gives the files that `git apply` or `git am` gives."""

import base64
import os
import quopri
import random
import shutil
import subprocess

import pytest

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.review.merge.files import FrozenFiles
from shepherd_ls.runtime.review.patch.apply import apply_patch
from tests.kit.folders import commit_all, git, write
from tests.kit.proposals import numbered

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")

NAMES = ["a", "b", "z", "d/e", "t\tab", "sp ace", "end ", "é", 'q"\\', "at 1970-01-01 00:00"]
MESSAGES = [
    "Plain",
    "Quote a hunk\n\n@@ -1 +1 @@\n-line 0\n+other\n",
    "Quote a diff\n\n    diff --git a/a b/a\n    --- a/a\n    +++ b/a\n    @@ -1 +1 @@\n",
    "Say more\n\nBinary files a and b differ\nFrom here on, less.\n",
]


def tree(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(p.relative_to(root)): (p.read_bytes(), os.access(p, os.X_OK)) for p in files}


def assert_same_as_git(desk, patch, command="apply", may_refuse=False):
    """Has Git apply the patch, and imports it onto the files as they were."""
    names, base = set(tree(desk.root)), desk.today()
    try:
        git(desk.root, command, input=patch.decode())
    except subprocess.CalledProcessError:
        assert may_refuse
        with pytest.raises(UsageError, match="already exists"):
            apply_patch(desk.layer_store, base, patch)
        return
    files = FrozenFiles(desk.layer_store, apply_patch(desk.layer_store, base, patch))
    theirs = tree(desk.root)
    ours = {name: files.read(name) for name in {*names, *theirs, *NAMES}}
    assert {name: (x.data, x.executable) for name, x in ours.items() if x} == theirs


def output(root, *args):
    return subprocess.run(["git", *args], cwd=root, check=True, capture_output=True).stdout


def shuffle(rng, root):
    """Edit, copy, rename, swap, add and delete a few files."""
    for _ in range(rng.randint(2, 5)):
        one, other = root / rng.choice(sorted(tree(root))), root / rng.choice(NAMES)
        other.parent.mkdir(exist_ok=True)
        data, action = (
            one.read_bytes(),
            rng.choice(["copy", "rename", "swap", "add", "edit", "mode"]),
        )
        lines = data.splitlines(keepends=True)
        lines.insert(rng.randint(0, len(lines)), b"x = %d\n" % rng.randrange(999))
        if action == "swap" and other.exists():
            one.write_bytes(other.read_bytes())
            other.write_bytes(data)
        elif action == "rename":
            one.rename(other)
        elif action == "add":
            other.write_text(text(rng))
        elif action == "mode":
            one.chmod(0o755)
        else:
            if action == "copy":
                other.write_bytes(data)
            one.write_bytes(b"".join(lines))


def text(rng):
    word = rng.randrange(10**9)
    return "".join(
        f"{word} and line {n} of a file long enough to be rewritten\n" for n in range(12)
    )


@pytest.fixture
def start(desk):
    def start(files):
        desk.write(files)
        commit_all(desk.root)
        return git(desk.root, "rev-parse", "HEAD").strip()

    return start


@pytest.mark.parametrize("seed", range(8))
def test_random_commits(desk, start, seed):
    rng = random.Random(seed)
    first = start({name: text(rng) for name in rng.sample(NAMES, 6)})
    for message in rng.sample(MESSAGES, 3):
        shuffle(rng, desk.root)
        git(desk.root, "add", "-A")
        git(desk.root, "commit", "-qm", message, "--allow-empty")
    finding = rng.choice([["-C"], ["-C", "-C"], ["-B", "-M"], ["--no-renames"]])
    finding += rng.choice([[], ["--src-prefix=old/", "--dst-prefix=new/"]])
    attach = rng.choice([[], ["--attach"]])
    patches = {
        "apply": output(desk.root, "diff", *finding, first),
        "am": output(desk.root, "format-patch", "--stdout", *finding, *attach, first),
    }
    for command, patch in patches.items():
        git(desk.root, "reset", "-q", "--hard", first)
        git(desk.root, "clean", "-qfd")
        # With -B, Git may write a rename onto a file that stays, which it then refuses itself.
        assert_same_as_git(desk, patch, command, may_refuse="-B" in finding)


def test_a_copy_starts_from_the_file_before_its_edit(desk, start):
    start({"a": numbered(20)})
    write(desk.root, {"a": numbered(20, _3="edit\n"), "b": numbered(20)})
    git(desk.root, "add", "-A")
    patch = output(desk.root, "diff", "-C", "HEAD")
    assert b"copy from a" in patch
    git(desk.root, "reset", "-q", "--hard")
    assert_same_as_git(desk, patch)


BODY = b"@@ -1 +1 @@\n-x = 1\n+x = 2\n"


@pytest.mark.parametrize("name", ["t\tab", "end ", "at 2024-01-01 10:00 on"])
def test_a_plain_patch_keeps_all_of_a_name_before_its_date(desk, start, name):
    start({name: "x = 1\n", "t": "x = 1\n", "end": "x = 1\n", "at": "x = 1\n"})
    line = f"/{name}\t2024-01-01 10:00:00.000000000 +0000\n".encode()
    assert_same_as_git(desk, b"--- a" + line + b"+++ b" + line + BODY)


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [(b"quoted-printable", quopri.encodestring), (b"base64", base64.encodebytes)],
)
def test_a_mailers_encoding_is_taken_off(desk, start, encoding, encode):
    start({"a": "x = 1\n"})
    headers = b"From: Test <test@example.invalid>\nSubject: x\nContent-Transfer-Encoding: %b\n\n"
    assert_same_as_git(desk, headers % encoding + encode(b"---\n--- a/a\n+++ b/a\n" + BODY), "am")


def test_a_hunk_that_ends_the_file_goes_to_its_end(desk, start):
    start({"a": "top\n}\n\nmore\n}\n"})
    assert_same_as_git(desk, b"--- a/a\n+++ b/a\n@@ -2 +2,2 @@\n }\n+last\n")


def test_a_log_is_taken_commit_by_commit(desk, start):
    first = start({"a": numbered(20)})
    write(desk.root, {"a": numbered(20, _3="edit\n")})
    commit_all(desk.root)
    git(desk.root, "mv", "a", "b")
    commit_all(desk.root)
    patch = output(desk.root, "log", "-p", "--reverse", f"{first}..")
    git(desk.root, "reset", "-q", "--hard", first)
    files = FrozenFiles(desk.layer_store, apply_patch(desk.layer_store, desk.today(), patch))
    assert (files.read("a"), files.read("b").data.decode()) == (None, numbered(20, _3="edit\n"))


def test_a_binary_patch_from_a_sha256_repository_is_taken(desk, tmp_path):
    old, source = {"edited": b"\0old", "gone": b"\0gone"}, tmp_path / "source"
    write(source, old)
    git(source, "init", "-q", "--object-format=sha256")
    commit_all(source)
    write(source, {"edited": b"\0new", "added": b"\0added"})
    (source / "gone").unlink()
    git(source, "add", "-A")
    desk.write(old)
    patch = git(source, "diff", "--cached", "--binary").encode()
    files = FrozenFiles(desk.layer_store, apply_patch(desk.layer_store, desk.today(), patch))
    found = [each and each.data for each in map(files.read, ("added", "edited", "gone"))]
    assert found == [b"\0added", b"\0new", None]
