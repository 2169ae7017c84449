"""Which of Git's settings a jail may have, and writing them as a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from shepherd_ls.runtime.layers.gitfiles.config import Entry

_CREDENTIAL = (
    r"(credential|sendemail|imap)\..*"
    r"|(?!alias\.).*\.[^.]*(token|secret|passw(or)?d|passphrase|api-?key|access-?key)[^.]*"
    r"|.*\.(pass|auth|extraheader|cookiefile|(proxy)?ssl(cert|key)|askpass|sshcommand)"
)
_CREDENTIAL_IN_TEXT = (
    r"(?i:authorization: *\S|(token|password|secret|api[_-]?key)[=:] *[^\s$\"'])"
    r"|\b(gh[pousr]_|github_pat_|glpat-)\w{8}"
)
_WEB_USER = r"(?i)\b((?:https?|ftps?|socks\w*)://)[^/\s]*@"
_PASSWORD = r"(://[^/\s:@]*):[^/\s]*@"
# These would lead past the jail's proxy, wait for a person, or read files that are not there.
_UNUSABLE = (
    r"include(if)?\..*|(http|remote)\.(.*\.)?proxy|core\.gitproxy|sequence\.editor|trace2\..*"
    r"|log\.showsignature|merge\.verifysignatures|url\.(ssh://|[^/]*@[^/]*:).*\.insteadof"
)


def without_credentials(entries: Iterable[Entry]) -> list[Entry]:
    bare = ((_without_login(key), value and _without_login(value)) for key, value in entries)
    return [
        (key, value)
        for key, value in bare
        if not (re.fullmatch(_CREDENTIAL, key) or re.search(_CREDENTIAL_IN_TEXT, f"{key} {value}"))
    ]


def usable(entries: Iterable[Entry]) -> list[Entry]:
    return [each for each in without_credentials(entries) if not re.fullmatch(_UNUSABLE, each[0])]


def render(entries: Iterable[Entry]) -> bytes:
    lines, last = [], ""
    for key, value in entries:
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        header = f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]"
        if header != last:
            lines.append(last := header)
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _without_login(text: str) -> str:
    """On the web a token may stand in the place of the user's name; `ssh://git@` must stay."""
    return re.sub(_PASSWORD, r"\1@", re.sub(_WEB_USER, r"\1", text))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
