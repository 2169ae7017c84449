"""Seeded properties of the merge. Most run on one file in memory, so they can run by the 1000."""

import random
import shutil
import subprocess
from collections import Counter

import pytest

from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.hunks.diff import _compare, diff
from shepherd_ls.runtime.review.hunks.text import from_buffer, split_lines
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files, FrozenFiles
from shepherd_ls.runtime.review.patch.apply import apply_patch
from tests.kit.proposals import ids, states

REPEATED = [b"a\n", b"a\n", b"b\n", b"\n", b"}\n", b"c\r\n", b"\xe9\f\n"]
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def repeated(rng):
    return lambda: rng.choice(REPEATED)


def unique(author):
    counter = iter(range(10**6))
    return lambda: b"%b %d\n" % (author, next(counter))


def mutate(rng, data, line, edits=4):
    lines = split_lines(data if data.endswith(b"\n") or not data else data + b"\n")
    for _ in range(rng.randint(1, edits)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randint(0, 2)] = [line() for _ in range(rng.randint(0, 3))]
    return b"".join(lines)


def versions(rng, base_line, agent_line):
    base = b"".join(base_line() for _ in range(rng.randint(0, 25)))
    texts = base, mutate(rng, base, agent_line)
    return [text.removesuffix(b"\n") if rng.random() < 0.15 else text for text in texts]


def stand(change, data, accepted=()):
    return FileStatus(change, Files({"f": Content(data)}), accepted)


def switch(change, data, accepted, hunks, side, resolve=None):
    edit = stand(change, data, accepted).switch(hunks, side, resolve)
    return edit.after.data if edit else data


def test_any_order_gives_the_proposed_bytes_and_any_order_back_the_base():
    for seed in range(1500):
        rng = random.Random(seed)
        base, proposed = versions(rng, repeated(rng), repeated(rng))
        change = FileChange("f", None, Content(base), Content(proposed))
        hunks, accepted, data = [hunk.id for hunk in change.hunks], set(), base
        for hunk in rng.sample(hunks, len(hunks)):
            assert stand(change, data, accepted).spots[hunk].side == "old", seed
            data = switch(change, data, accepted, [hunk], "new")
            accepted.add(hunk)
        assert data == proposed, seed
        for hunk in rng.sample(hunks, len(hunks)):
            data = switch(change, data, accepted, [hunk], "old")
            accepted.remove(hunk)
        assert data == base, seed


@pytest.mark.long
@pytest.mark.parametrize("resolve", [None, "markers"])
def test_no_line_of_the_users_is_lost_doubled_or_reordered(resolve):
    merged = 0
    for seed in range(1500):
        rng = random.Random(seed)
        shared = repeated(rng) if seed % 2 else unique(b"base")
        base, proposed = versions(rng, shared, shared if seed % 2 else unique(b"agent"))
        change = FileChange("f", None, Content(base), Content(proposed))
        data, accepted, typed = base, set(), unique(b"user")
        for hunk in rng.sample(change.hunks, len(change.hunks)):
            data = mutate(rng, data, typed, edits=2)
            data = data.removesuffix(b"\n") if rng.random() < 0.1 else data
            if not stand(change, data, accepted).can_switch(hunk, resolve):
                continue
            after = switch(change, data, accepted, [hunk.id], "new", resolve)
            mine = [[x for x in text.splitlines() if b"user" in x] for text in (data, after)]
            assert mine[0] == mine[1], seed
            lost = Counter(data.splitlines()) - Counter(after.splitlines())
            assert lost <= Counter(b"".join(hunk.old).splitlines()), seed
            data, merged = after, merged + 1
            accepted.add(hunk.id)
    assert merged > 1500


@pytest.mark.long
@needs_git
@pytest.mark.parametrize("alphabet", ["unique", "repeated"])
def test_a_merge_that_is_clean_in_git_gives_the_same_text(tmp_path, alphabet):
    """Among repeated lines Git also merges by guessing, and there a conflict is right too."""
    clean = 0
    for seed in range(400):
        rng = random.Random(seed)
        line = unique(b"line") if alphabet == "unique" else repeated(rng)
        base, proposed = versions(rng, line, line)
        change = FileChange("f", None, Content(base), Content(proposed))
        hunks = [hunk.id for hunk in change.hunks]
        # Some users have made part of the agent's change themselves.
        shared = [hunk for hunk in hunks if alphabet == "unique" and rng.random() < 0.2]
        today = mutate(rng, switch(change, base, (), shared, "new"), line, edits=2)
        for name, data in {"today": today, "base": base, "proposed": proposed}.items():
            (tmp_path / name).write_bytes(data)
        command = ["git", "merge-file", "-p", "today", "base", "proposed"]
        git = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        is_placed = all(spot.side for spot in stand(change, today).spots.values())
        if git.returncode == 0 and (is_placed or alphabet == "unique"):
            clean += 1
            assert is_placed, seed
            assert switch(change, today, (), hunks, "new") == git.stdout, seed
    assert clean > 100


def test_diffing_a_long_text_in_parts_gives_the_edits_of_the_whole():
    for seed in range(40):
        rng = random.Random(seed)
        line = unique(b"line")
        old = b"".join(line() if rng.random() < 0.8 else b"\n" for _ in range(4000))
        new = mutate(rng, old, line, edits=6)
        assert diff(split_lines(old), split_lines(new)) == _compare(old, new), seed


def test_an_editors_undo_is_seen_through_typing_far_away():
    for seed in range(600):
        rng = random.Random(seed)
        base, proposed = versions(rng, repeated(rng), repeated(rng))
        top = b"one\ntwo\nthree\n"
        change = FileChange("f", None, Content(top + base), Content(top + proposed))
        for hunk in change.hunks:
            spots = stand(change, b"typed\n" + top + base, {hunk.id}).spots
            assert {spot.side for spot in spots.values()} == {"old"}, seed


@pytest.mark.long
@pytest.mark.parametrize("resolve", ["clean", "theirs", "markers"])
def test_accept_then_undo_gives_the_users_bytes(desk, resolve):
    rng = random.Random(resolve)
    pairs = {f"f{n}": versions(rng, repeated(rng), repeated(rng)) for n in range(150)}
    proposal = desk.propose(*({name: pair[i] for name, pair in pairs.items()} for i in (0, 1)))
    mine = {name: mutate(rng, pair[0], repeated(rng)) for name, pair in pairs.items()}
    desk.write(mine)
    before = states(proposal)
    assert before.count("conflict") > 30 and before.count("pending") > 30
    chosen = [hunk for hunk in ids(proposal) if rng.random() < 0.7]
    assert len(proposal.accept(hunks=chosen, resolve=resolve).edits) > 50
    proposal.undo()
    assert {name: desk.read(name) for name in mine} == mine
    assert states(proposal) == before


@needs_git
def test_patches_round_trip_through_git_apply_and_import(desk):
    rng = random.Random(0)
    pairs = {f"f{n}": versions(rng, repeated(rng), repeated(rng)) for n in range(200)}
    before, after = ({name: pair[i] for name, pair in pairs.items()} for i in (0, 1))
    patch = desk.propose(before, after).patch()
    imported = FrozenFiles(desk.layer_store, apply_patch(desk.layer_store, desk.today(), patch))
    assert {name: imported.read(name).data for name in after} == after
    subprocess.run(["git", "apply"], input=patch, cwd=desk.root, check=True, capture_output=True)
    assert {name: desk.read(name) for name in after} == after


def test_typing_in_an_editor_changes_only_the_typed_line():
    for seed in range(500):
        rng = random.Random(seed)
        lines = [b"%d%b" % (n, rng.choice(REPEATED)) for n in range(rng.randint(2, 12))]
        disk = b"".join(lines)
        shown = disk.decode(*rng.choice([["latin-1"], ["utf-8", "replace"]])).split("\n")[:-1]
        shown = [line.removesuffix("\r") + "\n" for line in shown]
        assert from_buffer(disk, "".join(shown)) == disk, seed
        at = rng.randrange(len(lines))
        result = split_lines(from_buffer(disk, "".join([*shown[:at], "new\n", *shown[at:]])))
        assert result.pop(at).rstrip() == b"new"
        assert result == lines, seed
