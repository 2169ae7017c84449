"""Each shortcut of a diff gives what the long way gives."""

import random
from itertools import product

import pytest

from shepherd_ls.runtime.review.hunks.diff import by_libgit2, only_edit, split_lines
from shepherd_ls.runtime.review.hunks.lines import common_ends, lines_of


@pytest.mark.parametrize("patient", [False, True])
def test_an_edit_that_leaves_no_choice_is_gits_own(patient):
    rng, found = random.Random(1), 0

    def text(kinds, most):
        lines = [b"\n", b"}\n", b"  a\n", b"\0\r\n", *(b"%d\n" % n for n in range(60))]
        return b"".join(rng.choices(lines[:kinds], k=rng.randrange(most)))

    for _ in range(3000):
        head, tail = (text(rng.choice((2, 4, 20)), rng.choice((2, 6, 60))) for _ in range(2))
        old, new = (
            (head + text(64, rng.choice((2, 12))) + tail).removesuffix(
                rng.choice((b"", b"", b"\n"))
            )
            for _ in range(2)
        )
        if edit := only_edit(split_lines(old), split_lines(new)):
            found += 1
            assert (edit,) == by_libgit2(old, new, patient=patient), (old, new)
    assert found > 500


def test_whole_texts_share_the_ends_that_their_lines_share():
    texts = [b"".join(each) for n in range(6) for each in product((b"a", b"\n"), repeat=n)]
    for old, new in product([*texts, b"b\na\n", b"ba\n"], repeat=2):
        by_lines = common_ends(split_lines(old), split_lines(new))
        assert common_ends(lines_of(old), lines_of(new)) == by_lines, (old, new)
