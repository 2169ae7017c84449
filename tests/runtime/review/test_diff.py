"""A diff that is made without libgit2 is the one that libgit2 makes."""

import random

import pytest

from shepherd_ls.runtime.review.hunks.diff import by_libgit2, only_edit, split_lines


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
