"""The fuzzer's seeds, and every input with which it has found a fault."""

import pytest

from fuzz.__main__ import FOUND
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_withstands_what_once_broke_it(name, tmp_path):
    check = TARGETS[name].prepare(tmp_path.resolve())
    for data in (*TARGETS[name].seeds, *(path.read_bytes() for path in FOUND.glob(f"{name}-*"))):
        check(data)


def test_every_finding_belongs_to_a_target():
    assert {path.name.partition("-")[0] for path in FOUND.iterdir()} <= TARGETS.keys()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("shell", b"\0/\0\0\0\0" + b"declare -a x" * 300_000 + b"\0end"),
        ("shell", b"\0/\0\0\0[1] Running" + b" & (wd: " * 300_000 + b"\0\0end"),
        ("patch", b"From a " + b"00:00:00 " * 300_000),
        ("patch", b"diff --git " + b' "a' * 300_000),
        ("patch", b"--- a" + b" " * 3_000_000 + b"b\n+++ a\n@@ -1 +1 @@\n"),
    ],
    ids=["declarations", "jobs", "envelope", "quotes", "spaces"],
)
def test_input_larger_than_the_fuzzers_takes_no_square_of_time(name, data, tmp_path):
    """Each of these would run for far longer than a test may."""
    TARGETS[name].prepare(tmp_path.resolve())(data)
