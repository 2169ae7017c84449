"""Finding the patches in what `git format-patch` or a mail program wrote, as `git am` does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

_START = re.compile(
    rb"(?m)^(?:From \S++ .{0,80}\d\d:\d\d:\d\d.{0,80} \d{4}\r?$"
    rb"|commit [0-9a-f]{7}.*+\n(?:Author|Merge): )"
)
"""A mail's envelope, or a commit in the output of `git log`."""
_HEADERS = re.compile(rb"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)+\r?\n")
_ENCODED = re.compile(
    rb"(?im)^content-(?:transfer-encoding:\s*(?:quoted-printable|base64)|type:\s*multipart/)"
)
_PATCH = re.compile(rb"(?m)^(?:diff -|Index: |--- \S|---\s*$)")


def commits(data: bytes) -> Iterator[bytes]:
    """Each commit's patch, or the whole text if it is no series.

    A commit message may quote anything, so its lines are left blank. The others keep their numbers.
    """
    starts = [found.start() for found in _START.finditer(data) if found.start()]
    for start, end in pairwise([0, *starts, len(data)]):
        mail = data[start:end]
        headers = _HEADERS.match(mail)
        if headers and re.search(rb"(?im)^subject:", headers[0]):
            if _ENCODED.search(headers[0]):
                mail = _decoded(mail)
            at = found.start() if (found := _PATCH.search(mail)) else len(mail)
            mail = b"\n" * mail.count(b"\n", 0, at) + mail[at:]
        yield mail


def _decoded(mail: bytes) -> bytes:
    import email

    bodies = (part.get_payload(decode=True) for part in email.message_from_bytes(mail).walk())
    return b"\n".join(body for body in bodies if isinstance(body, bytes))
