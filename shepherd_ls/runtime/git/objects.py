"""Git objects that came out of a jail, checked before any of them reaches the user's repository.

Each is named here by its own hash, whatever the sender called it. Commits and trees are parsed by
the strict rules of `git fsck`, so that checking the branch out cannot write into `.git` or outside
the work tree, and every object that one names must be sent along or be the user's already.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shepherd_ls.runtime.layers.ignore import is_git

_HEADER = re.compile(rb"[0-9a-f]{40} (commit|tree|blob) (\d{1,10})\n")
_PERSON = rb"[^<>\n\0]* <[^<>\n\0]*> (?:0|[1-9]\d{0,17}) [+-]\d{4}\n"
_COMMIT = re.compile(
    rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*)author %b" % _PERSON
    + rb"committer %b(?:[^\n\0]+\n)*(?:\n[^\0]*)?" % _PERSON
)
_ENTRY = re.compile(rb"(100644|100755|120000|40000|160000) ([^/\0]+)\0(.{20})", re.DOTALL)


class Unsound(Exception):
    """An object that Git would not have made, or would be harmed by. It says why, as a clause."""


class Object(NamedTuple):
    kind: str
    data: bytes


def read_batch(stream: bytes) -> dict[str, Object]:
    """The output of `git cat-file --batch`, by the true id of each object."""
    objects, at = {}, 0
    while at < len(stream):
        if not (header := _HEADER.match(stream, at)):
            raise Unsound("an object cannot be read")
        at = header.end() + int(header[2]) + 1
        data = stream[header.end() : at - 1]
        name = hashlib.sha1(b"%b %d\0%b" % (header[1], len(data), data), usedforsecurity=False)
        objects[name.hexdigest()] = Object(header[1].decode(), data)
    return objects


def needed(tip: str, sent: dict[str, Object], has: Callable[[str, str], bool]) -> list[Object]:
    """The sent objects that a commit needs. `has` says if the user holds an id, of some kind."""
    found: list[Object] = []
    pending, seen = [(tip, "commit")], set[tuple[str, str]]()
    while pending:
        if (link := pending.pop()) in seen:
            continue
        seen.add(link)
        name, kind = link
        if (it := sent.get(name)) and it.kind == kind:
            found.append(it)
            pending += _links(name, it)
        elif not has(name, kind):
            raise Unsound(f"the {kind} {name:.7} is missing or damaged")
    return found


def _links(name: str, it: Object) -> Iterator[tuple[str, str]]:
    if it.kind == "commit":
        if not (match := _COMMIT.fullmatch(it.data)):
            raise Unsound(f"the commit {name:.7} is malformed")
        yield match[1].decode(), "tree"
        yield from ((parent.decode(), "commit") for parent in match[2].split()[1::2])
    elif it.kind == "tree":
        yield from _tree_links(name, it.data)


def _tree_links(tree: str, data: bytes) -> Iterator[tuple[str, str]]:
    at, last, names = 0, b"", set()
    while at < len(data):
        if not (entry := _ENTRY.match(data, at)):
            raise Unsound(f"the tree {tree:.7} is malformed")
        mode, name, target = entry.groups()
        order = name + b"/" * (mode == b"40000")
        if name in names or order <= last or not any(target):
            raise Unsound(f"the tree {tree:.7} is malformed")
        text = name.decode(errors="replace")
        # Windows also splits a path at a backslash.
        escapes = any(part in (".", "..") or is_git(part) for part in text.split("\\"))
        if escapes or (mode == b"120000" and text.lower() == ".gitmodules"):
            raise Unsound(f"a commit holds the path {text!r}")
        if mode != b"160000":  # A submodule's commit lies in another repository.
            yield target.hex(), "tree" if mode == b"40000" else "blob"
        at, last = entry.end(), order
        names.add(name)
