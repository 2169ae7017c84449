import codecs

import pytest

from shepherd_ls.runtime.errors import ConflictError, UsageError
from shepherd_ls.runtime.workers.builtin.conversation import Conversation
from tests.kit.proposals import ids, link, numbered, states


@pytest.fixture
def proposal(desk):
    return desk.propose({"f": numbered(12)}, {"f": numbered(12, _1="one\n", _6="six\n")})


def test_an_amendment_is_what_gets_accepted_and_the_agent_is_told(desk, proposal):
    first, second = ids(proposal)
    proposal.comment(second, "Why?")

    done = proposal.amend("f", numbered(12, _1="one\n", _6="SIX\n"))

    assert ids(proposal) == [first, *done.hunks] and desk.text("f") == numbered(12)
    hunk = proposal.files[0].hunks[1]
    assert (hunk.step, hunk.comments) == (done.step, ("Why?",))
    assert "-six\\n    +SIX" in str(Conversation(proposal.log.chain()).messages[-1])
    proposal.accept()
    assert desk.text("f") == numbered(12, _1="one\n", _6="SIX\n")


def test_amendments_and_decisions_are_undone_in_turn(desk, proposal):
    before = proposal.files
    for word in ("a\n", "b\n"):
        proposal.amend("f", numbered(12, _1="one\n", _6=word))
    proposal.accept()

    assert [proposal.undo().kind for _ in range(3)] == ["accept", "amend", "amend"]

    assert desk.reopen(proposal.log.id).files == before
    with pytest.raises(UsageError, match="to undo"):
        proposal.undo()


def test_undoing_an_amendment_keeps_the_agents_later_work(desk, proposal):
    proposal.amend("f", numbered(12, _1="mine\n", _6="six\n"))
    desk.work(proposal, {"f": numbered(12, _1="mine\n", _6="later\n")})
    proposal.undo()
    assert [hunk.new for hunk in proposal.files[0].hunks] == [("one",), ("later",)]


def test_an_amendment_that_empties_the_proposal_can_be_undone(proposal):
    proposal.amend("f", numbered(12))
    assert proposal.files == []
    proposal.undo()
    assert states(proposal) == ["pending"] * 2


def test_an_editors_text_keeps_the_files_form_and_the_same_text_is_no_step(desk):
    proposal = desk.propose({"f": codecs.BOM_UTF8 + b"a\r\nb\r\n"}, {})
    desk.work(proposal, {"f": codecs.BOM_UTF8 + b"a\r\nc\r\n"})
    assert proposal.amend("f", "a\nc\n").step is None
    proposal.amend("f", "a\nd\n")
    proposal.accept()
    assert desk.read("f") == codecs.BOM_UTF8 + b"a\r\nd\r\n"


def test_what_cannot_be_amended_is_refused_and_leaves_no_step(desk, proposal):
    desk.work(proposal, {"l": link("f")})
    proposal.accept(hunks=ids(proposal)[0])
    desk.write({"f": numbered(12, _1="one\n", _10="mine\n")})
    was, head = proposal.preview("f").proposed.data.decode(), proposal.log.head()

    with pytest.raises(ConflictError, match="accepted hunk at line 2"):
        proposal.amend("f", was.replace("one", "1"), was=was)
    with pytest.raises(ConflictError, match="your own"):
        proposal.amend("f", was.replace("mine", "still mine"), was=was)
    with pytest.raises(UsageError, match="is a link"):
        proposal.amend("l", "text")
    with pytest.raises(UsageError, match="does not change"):
        proposal.amend("../elsewhere", "text")
    with proposal.log.own():
        with proposal.log.editing("running"):
            pass
        with pytest.raises(UsageError, match="still running"):
            proposal.amend("f", "text")
    assert proposal.log.head() == head


def test_comments_are_edited_and_removed(proposal):
    hunk = ids(proposal)[0]
    for text in "abc":
        proposal.comment(hunk, text)
    proposal.comment(hunk, "B", 1)
    proposal.comment(hunk, "", 0)
    assert proposal.files[0].hunks[0].comments == ("B", "c")
    with pytest.raises(UsageError, match="no such comment"):
        proposal.comment(hunk, "d", 2)


def test_an_empty_choice_decides_nothing(proposal):
    assert proposal.accept(hunks=[]).hunks == proposal.discard([]).hunks == ()
    assert states(proposal) == ["pending"] * 2
