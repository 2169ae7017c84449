"""Following a file that the user moved, and only offering one that they may have."""

import pytest

from shepherd_ls.runtime.errors import ConflictError
from shepherd_ls.runtime.review.apply.messages import describe
from shepherd_ls.runtime.review.merge.files import FrozenFiles
from tests.kit.proposals import ids, numbered, states

EDITS = {"_1": "one\n", "_5": "five\n"}
BASE, ALIKE = numbered(10), numbered(10, _8="prod\n")


@pytest.fixture
def proposal(desk):
    proposal = desk.propose({"staging.yml": BASE}, {"staging.yml": numbered(10, **EDITS)})
    (desk.root / "staging.yml").unlink()
    return proposal


def test_a_look_alike_is_offered_and_written_only_on_request(desk, proposal):
    desk.write({"prod.yml": ALIKE})
    assert (states(proposal), proposal.files[0].guess) == (["conflict"] * 2, "prod.yml")
    with pytest.raises(ConflictError, match=r"deleted, or moved to prod\.yml.*--moved"):
        proposal.accept()
    assert desk.text("prod.yml") == ALIKE
    said = describe(proposal.accept(hunks=ids(proposal)[:1], moved=True))
    assert "in prod.yml" in said

    later = desk.reopen(proposal.log.id)
    assert (states(later), later.files[0].location) == (["accepted", "pending"], "prod.yml")
    later.accept()
    assert desk.text("prod.yml") == numbered(10, _8="prod\n", **EDITS)
    later.undo()
    assert "prod.yml" in describe(later.undo())
    assert desk.text("prod.yml") == ALIKE


def test_theirs_brings_the_file_back_and_leaves_the_look_alike(desk, proposal):
    desk.write({"prod.yml": ALIKE})
    proposal.accept(resolve="theirs")
    assert (desk.text("staging.yml"), desk.text("prod.yml")) == (numbered(10, **EDITS), ALIKE)


def test_undo_does_not_guess_either(desk, proposal):
    desk.write({"staging.yml": BASE})
    proposal.accept()
    (desk.root / "staging.yml").unlink()
    desk.write({"prod.yml": numbered(10, _8="prod\n", **EDITS)})
    with pytest.raises(ConflictError, match=r"moved to prod\.yml.*undo with --moved"):
        proposal.undo()
    proposal.undo(moved=True)
    assert desk.text("prod.yml") == ALIKE


def test_a_resume_drops_the_hunks_and_tells_the_agent_of_the_guess(desk, proposal):
    desk.write({"prod.yml": ALIKE})
    rebased = desk.resume(proposal)
    assert FrozenFiles(desk.layer_store, rebased.snapshot).read("prod.yml").data == ALIKE.encode()
    assert "deleted or moved to prod.yml" in rebased.report


@pytest.mark.parametrize(
    ("files", "location"),
    [
        ({"a.yml": BASE}, "a.yml"),
        ({"a.yml": f"mine\n{BASE}".replace("\n", "\r\n")}, "a.yml"),
        ({"a.yml": BASE, "conf/staging.yml": BASE}, "conf/staging.yml"),
        ({"a.yml": BASE, "b.yml": BASE}, None),
        ({"conf/staging.yml": ALIKE}, None),
    ],
)
def test_a_move_is_sure_when_one_file_holds_every_line(desk, proposal, files, location):
    desk.write(files)
    file = proposal.files[0]
    assert (file.location, file.state) == (
        (location, "pending") if location else ("staging.yml", "conflict")
    )
    assert (file.guess is None) == bool(location)


def test_a_file_that_was_seen_whole_is_followed_through_later_edits(desk, proposal):
    desk.write({"prod.yml": BASE})
    assert states(proposal) == ["pending"] * 2
    desk.write({"prod.yml": ALIKE})
    proposal.accept()
    assert desk.text("prod.yml") == numbered(10, _8="prod\n", **EDITS)
