import random

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.apply.three_way import merged
from shepherd_ls.runtime.review.hunks import lines
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange
from tests.kit.folders import write

LARGE = "".join(f"line {n:14}\n" for n in range(60_000))


def edited(dice, text):
    text = list(text)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(text) + 1)
        text[at : at + dice.randrange(3)] = [any_line(dice) for _ in range(dice.randrange(3))]
    return text


def any_line(dice):
    return dice.choice([b"}\n", b"\n", b"    return 0\n", *[b"x = %d\n" % dice.randrange(200)] * 3])


@pytest.mark.parametrize("searches", [0, 100])
def test_a_text_kept_as_a_buffer_is_cut_and_merged_like_a_list(monkeypatch, searches):
    def outcomes():
        dice, found = random.Random(1), []
        for _ in range(150):
            base = [any_line(dice) for _ in range(60)]
            texts = [b"".join(each) for each in (base, edited(dice, base), edited(dice, base))]
            old, new, mine = (
                Content(text[: -1 if dice.random() < 0.2 else None]) for text in texts
            )
            hunks = [(h.id, h.edit, h.shown) for h in FileChange("f", None, old, new).hunks]
            found.append((hunks, merged("f", old, new, mine)))
        return found

    expected = outcomes()
    for name, value in {"LONG": 1, "_FEW": 3, "_SEARCHES": searches, "_texts": {}}.items():
        monkeypatch.setattr(lines, name, value)
    assert isinstance(lines.lines_of(b"a\n"), lines.LongText)
    assert outcomes() == expected
    assert 30 < sum(result is not None for _, result in expected) < 150


def test_a_settled_run_on_a_large_file_is_listed_without_reading_it(ws, project, monkeypatch):
    write(project, {"large": LARGE})
    run = ws.exec(["sed", "-i", "500s/line/changed/", "large"])
    run.proposal.discard()
    listed = run.to_json()
    with monkeypatch.context() as patch, sp.open(project) as later:
        patch.setattr(LayerStore, "read", None)
        assert later.get(run.id).to_json() == listed
    (kept,) = (ws.store.path / "cuts").iterdir()
    for stored in (kept.read_bytes(), kept.read_bytes()[:-9]):  # Whole, and torn by a crash.
        kept.write_bytes(stored)
        with sp.open(project) as later:
            proposal = later.get(run.id).proposal
            proposal.accept(hunks=[listed["files"][0]["hunks"][0]["id"]])
            assert (project / "large").read_text().count("changed") == 1
            proposal.undo()
            assert (project / "large").read_text() == LARGE
