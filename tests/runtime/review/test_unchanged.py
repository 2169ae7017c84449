import operator
import random
from contextlib import suppress

from shepherd_ls.runtime.errors import ConflictError, UsageError
from shepherd_ls.runtime.layers import disk
from tests.kit.proposals import ids, numbered

TEXTS = [numbered(6), numbered(6, _1="new\n"), numbered(6, _1="mine\n"), "top\n" + numbered(6)]


def test_a_kept_review_is_what_a_new_process_would_give(desk, monkeypatch):
    monkeypatch.setattr(disk, "trusted", lambda stamp, _: stamp)  # The texts differ in size.
    paths, chance, buffers, kept = ["d/edited", "d/deleted", "e/added"], random.Random(1), {}, 0
    proposal = desk.propose(
        dict.fromkeys(paths[:2], TEXTS[0]), {paths[0]: TEXTS[1], paths[1]: None, paths[2]: TEXTS[1]}
    )
    acts = [
        lambda: desk.write({chance.choice(paths): chance.choice(TEXTS)}),
        lambda: (desk.root / chance.choice(paths)).unlink(missing_ok=True),
        lambda: buffers.update({chance.choice(paths): chance.choice(TEXTS)}),
        buffers.clear,
        lambda: proposal.accept(hunks=chance.choice(ids(proposal)), resolve="theirs"),
        lambda: proposal.discard(hunks=chance.choice(ids(proposal))),
        lambda: proposal.comment(chance.choice(ids(proposal)), "Hm."),
        proposal.undo,
    ]
    last = proposal.review(buffers)
    for _ in range(150):
        with suppress(ConflictError, UsageError):  # A random act may well be refused.
            chance.choice(acts)()
        now = proposal.review(buffers)
        assert now == desk.reopen(proposal.log.id).review(buffers)
        kept, last = kept + sum(map(operator.is_, now, last)), now
    assert kept > 20
