"""One limit on how deeply JSON and TOML from outside may nest.

Python's own limit depends on how deep the stack already is. A value that just passed it on the way
into the store could fail on every way out.
"""

from __future__ import annotations

DEEPEST = 100
TOO_DEEP = f"nests more than {DEEPEST} levels deep"


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(DEEPEST + 1):
        # By identity, so that a Python value which holds itself twice does not double each time.
        holders = {id(each): each for each in level if isinstance(each, dict | list | tuple)}
        if not holders:
            return False
        level = [
            inner
            for each in holders.values()
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
    return True
