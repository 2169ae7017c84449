"""Git's wildcards and ignore files, as regular expressions that cannot run away.

A plain translation of `*a*a*a*b` takes exponential time to fail. Here the text between two stars
is matched at its first possible place, in an atomic group: a later place could only leave less for
what follows. `**` does the same with whole folders. Like Git, all of this works on bytes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

_TOKEN = re.compile(
    rb"\*+|\\.|\[[!^]?+\]?+(?:\[:[^\]]*:\]|\\.|[^\]\\])*+\]|.",
    re.DOTALL,
)
_MEMBER = re.compile(rb"\[:([^\]]*):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x01-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_ANY = rb"[^/\0]"
"""One byte of a name. No name holds a NUL, so one at the end of a path marks it as a folder."""
_NAME_END = rb"(?![^/\0])"
_NEVER = rb"(?!)"


class _Rule(NamedTuple):
    ignores: bool
    whole_path: bool
    """A rule with no slash in it is held against the last name only."""
    regex: bytes


def matches(pattern: bytes, path: bytes, *, fold_case: bool = False) -> bool:
    """Whether a pattern covers the whole of a path."""
    return re.fullmatch(_translate(pattern), path, _flags(fold_case)) is not None


@lru_cache(maxsize=1024)
def ignore_file(text: str, fold_case: bool) -> Callable[[bytes, bool], bool | None]:
    """What the file's last matching rule says of a path and whether it is a folder, if any does."""
    lines = text.encode(errors="surrogateescape").split(b"\n")
    rules = [rule for line in reversed(lines) if (rule := _rule(line))]
    # Among neighbours that say the same the order does not matter, so one expression does for them.
    groups: list[tuple[bool, bool, Callable[[bytes, int], object]]] = []
    for ignores, alike in groupby(rules, lambda rule: rule.ignores):
        by_reach: dict[bool, list[bytes]] = {}
        for rule in alike:
            by_reach.setdefault(rule.whole_path, []).append(rule.regex)
        for whole_path, regexes in by_reach.items():
            match = re.compile(b"|".join(regexes), _flags(fold_case)).fullmatch
            groups.append((ignores, whole_path, match))

    def verdict(path: bytes, folder: bool) -> bool | None:
        path, name = path + b"\0" * folder, path.rfind(b"/") + 1
        for ignores, whole_path, match in groups:
            if match(path, 0 if whole_path else name):
                return ignores
        return None

    return verdict


def _flags(fold_case: bool) -> int:
    return re.DOTALL | (re.IGNORECASE if fold_case else 0)


def _rule(line: bytes) -> _Rule | None:
    line = line.removesuffix(b"\r").partition(b"\0")[0]
    pattern = line.rstrip(b" ")
    if (len(pattern) - len(pattern.rstrip(b"\\"))) % 2:  # The first of the spaces is quoted.
        pattern = line[: len(pattern) + 1]
    if not pattern or pattern.startswith(b"#"):
        return None
    ending = rb"\0" if pattern.endswith(b"/") else rb"\0?"
    body = pattern.removeprefix(b"!").removesuffix(b"/")
    return _Rule(pattern[:1] != b"!", b"/" in body, _translate(body.removeprefix(b"/")) + ending)


def _translate(pattern: bytes) -> bytes:
    names: list[list[bytes]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token in (b"/", rb"\/"):
            names.append([])
        else:
            names[-1].append(token)
    stretches = [b""]  # What lies between one `**` and the next.
    for count, tokens in enumerate(names, 1):
        is_deep = len(tokens) == 1 and tokens[0].startswith(b"**")
        if is_deep:
            stretches.append(b"")
        if count == len(names):
            stretches[-1] += _name([b"*"] if is_deep else tokens)
        elif not is_deep:
            stretches[-1] += _name(tokens) + b"/"
    return _joined(stretches, rb"(?:[^/]*+/)*")


def _name(tokens: list[bytes]) -> bytes:
    stretches = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            stretches.append(b"")
        else:
            stretches[-1] += _one_byte(token)
    regex = _joined(stretches, _ANY + b"*")
    return b"(?>%s%s)" % (regex, _NAME_END) if len(stretches) > 1 else regex


def _joined(stretches: list[bytes], gap: bytes) -> bytes:
    first, *rest = stretches
    middle = b"".join(b"(?>%s?%s)" % (gap, each) for each in rest[:-1])
    return first + middle + (gap + rest[-1] if rest else b"")


def _one_byte(token: bytes) -> bytes:
    if token in (b"[", b"\\"):  # Left open, which Git takes to match nothing.
        return _NEVER
    if token == b"?":
        return _ANY
    if not token.startswith(b"["):
        return re.escape(token[-1:])
    negated, members = token[1:2] in b"!^", b""
    for member in _MEMBER.finditer(token[1 + negated : -1]):
        name, low, high = member.groups()
        if name is None:
            members += rb"\x%02x-\x%02x" % (ord(low), ord(max(low, high or low)))
        elif name in _CLASSES:
            members += _CLASSES[name]
        else:
            return _NEVER
    return b"(?=%s)[%s%s]" % (_ANY, b"^" * negated, members)
