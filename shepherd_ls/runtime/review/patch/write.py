"""Writing the difference of two snapshots as a Git patch."""

from __future__ import annotations

import base64
import os
import zlib
from collections.abc import Iterator

from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff, split_lines
from shepherd_ls.runtime.review.patch.syntax import ESCAPES

_CONTEXT = 3


def write_patch(
    layer_store: LayerStore, before: Snapshot, after: Snapshot, origin: Snapshot | None = None
) -> bytes:
    """`origin` holds the user's files, when `before` is itself a step of a run."""
    return render_patch(Changeset(layer_store, before, after, origin=origin))


def render_patch(changeset: Changeset) -> bytes:
    parts: list[bytes] = []
    for file in changeset.files:
        if file.old and file.new and file.old.link != file.new.link:
            parts += _section(file.source, file.source, file.old, None)
            parts += _section(file.path, file.path, None, file.new)
        else:
            parts += _section(file.source, file.path, file.old, file.new)
    return b"".join(parts)


def unified(old: Lines, new: Lines, context: int = _CONTEXT) -> Iterator[bytes]:
    """The lines of a unified diff, without the file names."""
    groups: list[list[Edit]] = []
    for edit in diff(old, new):
        if groups and edit.start - groups[-1][-1].end <= 2 * context:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(context, first.start), min(context, len(old) - last.end)
        at = first.start - lead
        yield b"@@ -%b +%b @@\n" % (
            _range(at, last.end + trail),
            _range(first.new_start - lead, last.new_end + trail),
        )
        for edit in group:
            yield from _signed(b" ", old[at : edit.start])
            yield from _signed(b"-", old[edit.start : edit.end])
            yield from _signed(b"+", new[edit.new_start : edit.new_end])
            at = edit.end
        yield from _signed(b" ", old[at : at + trail])


def _section(source: str, target: str, old: Content | None, new: Content | None) -> Iterator[bytes]:
    a, b = _quoted(f"a/{source}"), _quoted(f"b/{target}")
    yield b"diff --git %b %b\n" % (a, b)
    mode = b""
    if old is None or new is None:
        yield b"%b file mode %b\n" % (b"deleted" if old else b"new", _mode(old or new))
    elif old.executable != new.executable:
        yield b"old mode %b\nnew mode %b\n" % (_mode(old), _mode(new))
    else:
        mode = b" " + _mode(old)
    if source != target:
        yield b"rename from %b\nrename to %b\n" % (_quoted(source), _quoted(target))
    if old and new and old.data == new.data:
        return
    before, after = (side.data if side else b"" for side in (old, new))
    binary = b"\0" in before or b"\0" in after
    digits = 40 if binary else 12  # Git checks a binary file by its whole id.
    ids = (side.git_id()[:digits] if side else b"0" * digits for side in (old, new))
    yield b"index %b%b\n" % (b"..".join(ids), mode)
    if binary:
        yield b"GIT binary patch\n"
        yield from _literal(after)
        yield from _literal(before)
    elif before or after:
        for sign, name in ((b"---", old and a), (b"+++", new and b)):
            yield b"%b %b%b\n" % (sign, name or b"/dev/null", b"\t" * (b" " in (name or b"")))
        yield from unified(split_lines(before), split_lines(after))


def _mode(content: Content | None) -> bytes:
    assert content
    return b"120000" if content.link else b"100755" if content.executable else b"100644"


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name)
    if name.isprintable() and ESCAPES.keys().isdisjoint(raw) and name == name.strip():
        return raw
    return b'"%b"' % b"".join(
        b"\\%c" % ESCAPES[c] if c in ESCAPES else b"%c" % c if 32 <= c < 127 else b"\\%03o" % c
        for c in raw
    )


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _signed(sign: bytes, lines: Lines) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _literal(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = len(chunk) + (ord("A") - 1 if len(chunk) <= 26 else ord("a") - 27)
        yield b"%c%b\n" % (length, base64.b85encode(chunk, pad=True))
    yield b"\n"
