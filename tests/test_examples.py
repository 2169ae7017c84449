import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
EXPECTED = {
    "undo_database_write.py": [
        "After the run: [('north',), ('south',)]",
        "After a revert to its first call: [('north',)]",
        "After a discard: []",
    ],
    "hold_mail.py": [
        "Held: a mail to everyone@example.invalid. Delivered so far: []",
        "Held: a mail to team@example.invalid. Delivered so far: []",
        "Delivered, also after a replay: ['team@example.invalid']",
    ],
    "guard_the_tests.py": [
        "Step 5 reverted: `python3 -B test_stats.py` passed before the last call and fails after it:",  # noqa: E501
        "+    return sum(values) / max(len(values), 1)",
    ],
    "pair.py": [
        "Without a supervisor: the changes conflict.",
        "As a pair: done, and both tests pass.",
        "+    return cents + tax - rebate",
    ],
}


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_does_what_it_says(name):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if line in EXPECTED[name]] == EXPECTED[name]
