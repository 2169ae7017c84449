"""What the user was looking at when they spoke."""

from __future__ import annotations

import re
from dataclasses import asdict

from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.parse import parse
from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.documents import path_of, real
from shepherd_ls.handlers.state.folder import Folder

_SEVERITIES = {1: "error", 2: "warning", 3: "information", 4: "hint"}
_LONGEST = 20_000


def with_paths(folder: Folder, given: arguments.Context) -> Json:
    """The client's context, with paths in place of URIs."""

    def name(uri: str | None) -> str | None:
        """None for a file that lies neither in the workspace nor beside it."""
        path = path_of(uri) if uri else None
        is_near = path and real(path).is_relative_to(folder.root.parent)
        return folder.relative(real(path)) if path and is_near else None

    context: Json = {}
    if path := given.path or name(given.uri):
        context["path"] = path
    if given.selection:
        context["selection"] = asdict(given.selection)
    for raw in given.diagnostics or ():
        problem = parse(arguments.Problem, raw, "A diagnostic")
        level = problem.severity
        fields = {
            "path": problem.path or name(problem.uri) or path or "",
            "line": problem.line,
            "message": problem.message,
            "severity": _SEVERITIES.get(level) if isinstance(level, int) else level,
            "source": problem.source,
        }
        known = {key: value for key, value in fields.items() if value is not None}
        context.setdefault("diagnostics", []).append(known)
    return context


def quoted(context: Json) -> str:
    """The selection and the problems, as Markdown to put after a later message."""
    parts = [""]
    if selection := context.get("selection"):
        text = selection["text"][:_LONGEST].rstrip("\n")
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
        place = f"{context.get('path', '')}:{selection['start_line']}-{selection['end_line']}"
        parts.append(f"{place}\n{fence}\n{text}\n{fence}")
    if problems := context.get("diagnostics"):
        lines = (f"- {it['path']}:{it['line']}: {it['message'][:1000]}" for it in problems[:50])
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
