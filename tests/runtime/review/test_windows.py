"""Looking only near the user's edits finds the windows that a look at the whole file finds."""

import random

import pytest

from shepherd_ls.runtime.review.hunks import pairing
from shepherd_ls.runtime.review.hunks.pairing import Census, windows, windows_around


@pytest.mark.parametrize("longest", [8, 2000])
def test_the_windows_around_some_spans_are_those_among_all(longest, monkeypatch):
    monkeypatch.setattr(pairing, "_WINDOW", longest)
    rng = random.Random(1)
    for _ in range(1000):
        rare = rng.random()
        lines = [b"x%d\n" % (n if rng.random() < rare else -1) for n in range(100)]
        starts = (rng.randrange(100) for _ in range(rng.randint(2, 12)))
        spans = sorted((at, min(at + rng.choice((0, 1, 2, 15)), 100)) for at in starts)
        wanted, census = sorted(rng.sample(range(len(spans)), 2)), Census(lines)
        found = list(windows_around(lines, spans, census, wanted))
        assert found == [each for each in windows(lines, spans, census) if each in found]
        assert all(any(each.first <= n < each.last for each in found) for n in wanted)
