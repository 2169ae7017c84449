"""Which block of code each line is in, told from indentation alone.

A line's *scope* is the headings above it, outermost first: the class, the function, the `if`. Two
lines that read `return 0;` are the same line only if their scopes agree. No language is parsed, so
in text without indentation every scope is empty.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from shepherd_ls.runtime.review.hunks.diff import Lines

Scope = tuple[bytes, ...]

_FRAME = re.compile(rb"[{})\]]|</|(?:end|fi|done|esac)\b")
"""Starts a line that belongs to a heading although it is indented no further."""
_SECTION = re.compile(rb"\[[^,]+\]\s*")
"""An INI or TOML heading, whose block is not indented."""
_OPENERS = (b"{", b"(", b"[", b":")


@dataclass
class _Heading:
    depth: int
    inner: Scope
    is_open: bool


def depth(line: bytes) -> int | None:
    """None for a blank line, and for `#` lines, which stand at the margin in any block."""
    text = line.lstrip()
    if not text or line.startswith(b"#"):
        return None
    return -1 if _SECTION.fullmatch(line) else len(line) - len(text)


def name(heading: bytes) -> list[bytes]:
    """What a heading keeps when its details change: the word before a `(`, or else two words."""
    return re.findall(rb"\w+(?=\()", heading)[:1] or re.findall(rb"\w+", heading)[:2]


def scopes(lines: Lines) -> list[Scope]:
    """Each line's scope. A line with no depth has that of the line after it."""
    found: list[Scope] = []
    stack: list[_Heading] = []
    for count, line in enumerate(lines, 1):
        if (indent := depth(line)) is None:
            continue
        text = line.strip()
        while stack and stack[-1].depth > indent:
            stack.pop()
        sibling = stack.pop() if stack and stack[-1].depth == indent else None
        if sibling and _FRAME.match(text) and (sibling.is_open or text == b"{"):
            scope, sibling.is_open = sibling.inner, True
            if text.startswith(b")") or text.endswith(_OPENERS):
                stack.append(sibling)
        else:
            scope = stack[-1].inner if stack else ()
            if stack:
                stack[-1].is_open = True
            stack.append(_Heading(indent, (*scope, text), text.endswith(_OPENERS)))
        found += [scope] * (count - len(found))
    return found + [()] * (len(lines) - len(found))


def stays_in_scope(was: Lines, now: Lines, below: Lines) -> bool:
    """Whether the lines `below` are in the same block once `was`, just above them, is `now`."""
    inner = next((indent for line in below if (indent := depth(line)) is not None), -1)

    def outer(lines: Lines) -> list[bytes]:
        return [x for x in lines if (indent := depth(x)) is not None and indent < inner]

    if outer(was) == outer(now):
        return True
    # An edited heading is still the heading of its block.
    edited = all(lines and outer(lines) == [lines[-1]] for lines in (was, now))
    return edited and depth(was[-1]) == depth(now[-1])
