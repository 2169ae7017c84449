import random
import shutil
import subprocess

import pytest

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.patch.apply import apply_patch
from tests.kit.folders import commit_all, git, write
from tests.kit.proposals import link, numbered

BODY = "@@ -1,3 +1,3 @@\n a\n\n-b\n+B\n"
PATCH = "--- a/f\n+++ b/f\n" + BODY
MAIL = "From 1 Mon\nSubject: [PATCH] x\n\n- why\n---\n f | 2 +-\n\ndiff --git a/f b/f\n"
NEW = "--- /dev/null\n+++ {}\n@@ -0,0 +1 @@\n+x\n"


def applied(desk, patch):
    base = desk.today()
    snapshot = apply_patch(
        desk.layer_store, base, patch.encode() if isinstance(patch, str) else patch
    )
    return {f.path: f.new and f.new.data for f in Changeset(desk.layer_store, base, snapshot).files}


@pytest.mark.parametrize(
    "patch",
    [
        PATCH,
        PATCH.rstrip(),
        PATCH + "\n\n",
        "\ufeff" + PATCH,
        PATCH.replace("\n", "\r\n"),
        PATCH.replace("\n", "\r\n").encode("utf-16"),
        PATCH.replace("-1,3 +1,3", "-40,3 +40,3"),
        MAIL + PATCH + "-- \n2.39.5\n\n",
        f"```diff\n{PATCH}```\n",
        "diff --git f f\n--- f\n+++ f\n" + BODY,
        "--- f.orig\t2024-01-01 10:00:00\n+++ ./f\t2024-01-01 10:00:01\n" + BODY,
        "Index: f\n====\n--- f\t(revision 1)\n+++ f.new\t(working copy)\n" + BODY,
    ],
)
@pytest.mark.parametrize("saved", ["a\n\nb\n", "a\r\n\r\nb\r\n", "\ufeffa\n\nb\n", "0\na\n\nb\n"])
def test_a_patch_applies_however_it_and_the_file_were_saved(desk, patch, saved):
    desk.write({"f": saved})
    assert applied(desk, patch) == {"f": saved.replace("b", "B").encode()}


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("", "holds no changes"),
        (b"\0\xff\xfe" * 9, "holds no changes"),
        (BODY, "no `---`"),
        (PATCH.replace("-b", "-c"), "line 3 of the patch does not match"),
        (PATCH.replace("/f", "/g"), "no such file"),
        (PATCH.removesuffix("+B\n"), "do not add up"),
        (PATCH + "+more\n", "longer than its header"),
        (NEW.format("b/f"), "already exists"),
        (NEW.format("b/../x"), "outside the workspace"),
        (NEW.format("/x"), "outside the workspace"),
        (NEW.format("b/.git/hooks/x"), "in a Git folder"),
        (NEW.format("b/way/x"), "way is not a folder"),
        (NEW.format("b/n") + NEW.format("b/n/x"), "n is not a folder"),
        (NEW.format('"b/\\000"'), "no file can have that name"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "more than the patch deletes"),
        ("diff --git a/f b/f\nindex 1..2\nBinary files a/f and b/f differ\n", "--binary"),
        ("diff --git a/f b/f\nGIT binary patch\nliteral 3\nA000\n\n", "damaged"),
        ("diff --git a/f b/f\nindex 1..2 160000\n", "submodule"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(desk, patch, cause):
    desk.write({"f": "a\n\nb\n", "way": link("..")})
    with pytest.raises(UsageError, match=cause):
        applied(desk, patch)


@pytest.fixture
def series(desk, tmp_path):
    """Two commits as Git mails them, and the files that they give."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    blob, other = b"\0" + random.Random(0).randbytes(3000), tmp_path / "other"
    before = {"é 1": numbered(30), "blob": blob, "old": numbered(9, _0="x\n"), "empty": ""}
    desk.write(before)
    write(other, before)
    commit_all(other)
    after = {
        "é 1": numbered(31).encode(),
        "blob": blob + b"more",
        "r b/2 x": before["old"].encode(),
    }
    for files in ({"é 1": numbered(29)}, after):
        write(other, files)
        if files is after:
            git(other, "rm", "-q", "old", "empty")
        commit_all(other)
    return git(other, "format-patch", "--stdout", "-2").encode(), after | {"empty": None}


def test_a_series_from_git_applies_with_deltas_renames_and_quoted_names(desk, series):
    patch, after = series
    assert b"\ndelta " in patch
    assert applied(desk, patch) == after


def test_a_damaged_patch_applies_or_is_refused_but_never_crashes(desk, series):
    base, refused = desk.today(), 0
    for seed in range(300):
        rng, data = random.Random(seed), bytearray(series[0])
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 9, 60, 9999])] = rng.choice(
            [b"", b"\n", b"\0", b'"', b"9"]
        )
        try:
            apply_patch(desk.layer_store, base, bytes(data))
        except UsageError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 50


@pytest.mark.skipif(not shutil.which("diff"), reason="diff is not installed")
def test_a_recursive_diff_adds_and_deletes(desk, tmp_path):
    desk.write({"d/f": "a\n", "gone": "something else\n"})
    write(tmp_path / "work", {"d/f": "b", "d/new": "n\n"})
    command = ["diff", "-ruN", "project", "work"]
    patch = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout
    assert applied(desk, patch) == {"d/f": b"b", "d/new": b"n\n", "gone": None}
