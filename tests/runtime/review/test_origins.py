import random

import pytest

from tests.kit.proposals import numbered, script
from tests.kit.scripts import bash, play


def steps(proposal):
    return [(hunk.kind, hunk.step) for file in proposal.files for hunk in file.hunks]


@pytest.mark.parametrize("seed", range(12))
def test_a_hunk_belongs_to_the_last_step_that_changed_its_lines(desk, seed):
    """Each step rewrites or deletes one of the places, which lie four lines apart."""
    chance, places, made = random.Random(seed), {}, {}
    proposal = desk.propose({"f": numbered(24)}, {})
    for turn in range(8):
        place = chance.randrange(0, 24, 4)
        text = "".join(f"turn {turn} {n}\n" for n in range(chance.randrange(4)))
        if places.get(f"_{place}") != text:
            places[f"_{place}"] = text
            made[place] = desk.work(proposal, {"f": numbered(24, **places)}).n
    expected = [("text", made[place]) for place in sorted(made)]
    assert steps(desk.reopen(proposal.log.id)) == expected


def test_a_hunk_keeps_its_step_through_a_rename_and_a_follow_up(desk):
    proposal = desk.propose({"f": numbered(20)}, {"f": numbered(20, _9="agent\n")})
    desk.work(proposal, {"f": None, "g": numbered(20, _9="agent\n")})
    desk.write({"f": "mine\n" * 3 + numbered(20)})
    desk.resume(proposal)
    desk.work(proposal, {"g": script("mine\n" * 3 + numbered(20, _9="agent\n"))})
    assert steps(proposal) == [("rename", 2), ("mode", 4), ("text", 1)]


@pytest.mark.parametrize(
    ("old", "new", "label"),
    [
        ("a\r\nb\r\n", "a\nb\n", "line endings CRLF to LF"),
        ("a\n", "a", "final newline removed"),
        ("a\n", "\ufeffa\n", "byte order mark added"),
        ("a\n", "\ta \n", "whitespace only"),
        ("a\r\n", "b\r\n", ""),
    ],
)
def test_what_a_diff_does_not_show_is_labelled(desk, old, new, label):
    assert desk.propose({"f": old}, {"f": new}).files[0].hunks[0].label == label


def test_words_from_another_turn_are_marked_as_such(ws):
    run = play(ws, "touch a", {"text": "Now b.", **bash("touch b")}, "touch c")
    whys = [file.hunks[0].why for file in run.proposal.files]
    assert whys == ["Said later: Now b.", "Now b.", "Said earlier: Now b."]
