"""Tools that read and edit files: commands in the jail, with no more rights than `bash`."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.review.hunks.text import Codec
from shepherd_ls.runtime.tools.bash import report
from shepherd_ls.runtime.tools.nearest import nearest
from shepherd_ls.runtime.tools.refusals import hiding, on_paths
from shepherd_ls.runtime.tools.tool import Mistake, Refusal, Result, Tool
from shepherd_ls.runtime.trace.images import image_block, is_image

LARGEST = 16 << 20
_LINE = 2000
_FOLDER, _ABSENT = 90, 91
_READ = f"""
if [ -d "$1" ]; then ls -Ap -- "$1"; exit {_FOLDER}; fi
[ -f "$1" ] || exit {_ABSENT}
head -c {LARGEST + 1} -- "$1" >&3
"""
_WRITE = 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"'
_MOVE = """
if [ -e "$2" ] || [ -L "$2" ]; then printf '%s already exists.\\n' "$2"; exit 1; fi
mkdir -p -- "$(dirname -- "$2")" && mv -- "$1" "$2"
"""


def sh(jail: Jail, watch: Watch, script: str, *args: str, stdin: bytes = b"") -> Outcome:
    if any("\0" in each for each in args):
        raise Mistake("A path cannot hold a NUL character.")
    return jail.run(["/bin/sh", "-c", script, "sh", *args], stdin, replace(watch, on_output=None))


def refuse_hidden(jail: Jail, path: str) -> None:
    """The jail would show it as empty or absent, which is not the truth about the user's file."""
    located = jail.snapshot.locate(os.path.relpath(jail.root / path, jail.root))
    entry = jail.layer_store.entry(*located) if located else None
    if (cause := hiding(jail, path)) and not (entry and entry.size):  # Else the run made its own.
        raise Refusal(cause)


def _read(jail: Jail, watch: Watch, path: str) -> Outcome:
    refuse_hidden(jail, path)
    return sh(jail, watch, _READ, path)


def _ended(jail: Jail, watch: Watch, outcome: Outcome, done: str, *paths: str) -> Result:
    if outcome.exit_code:
        return on_paths(jail, report(outcome, watch.timeout), paths)
    return Result(done)


def _text(outcome: Outcome, path: str) -> tuple[str, Codec]:
    if outcome.exit_code == _ABSENT:
        raise Mistake(f"There is no file {path}. Relative paths start at the project's root.")
    if outcome.exit_code:
        raise Mistake(
            f"{path} is a folder." if outcome.exit_code == _FOLDER else readable(outcome.output)
        )
    if len(outcome.channel) > LARGEST:
        raise Mistake(f"{path} is too large for this tool. Use `bash`.")
    codec = Codec.detect(outcome.channel)
    text = codec.decode(outcome.channel)
    if "\0" in text:
        raise Mistake(f"{path} is a binary file of {len(outcome.channel):,} bytes.")
    return text, codec


def _write(jail: Jail, watch: Watch, path: str, text: str, codec: Codec, done: str) -> Result:
    try:
        data = codec.encode(text)
    except UnicodeError as error:
        raise Mistake(f"The encoding of {path} cannot hold that text: {error}") from error
    outcome = sh(jail, watch, _WRITE, path, stdin=data)
    return _ended(jail, watch, outcome, done, path)


def _numbered(lines: list[str], first: int, last: int, budget: int) -> str:
    shown: list[str] = []
    for number in range(first, last + 1):
        line = lines[number - 1]
        if len(line) > _LINE:
            line = f"{line[:_LINE]} [... {len(line) - _LINE:,} characters cut]"
        budget -= len(line) + 8
        if budget < 0 and shown:
            shown.append(f"[Cut at line {number} of {len(lines)}. Go on with start_line={number}.]")
            break
        shown.append(f"{number:6}\t{line}")
    return "\n".join(shown)


def _lines(text: str) -> list[str]:
    return re.split("\r?\n", text.removesuffix("\n").removesuffix("\r")) if text else []


def _with_endings(text: str, like: str) -> str:
    """Models write LF; a file that uses CRLF keeps it."""
    mostly_crlf = like.count("\r\n") * 2 > like.count("\n")
    return re.sub("\r?\n", "\r\n", text) if mostly_crlf else text


def _view(jail: Jail, watch: Watch, path: str, start_line: int = 1, end_line: int = 0) -> Result:
    outcome = _read(jail, watch, path)
    if is_image(outcome.channel):
        try:
            return Result(f"{path} is an image.", images=(image_block(outcome.channel, path),))
        except UsageError as unfit:
            raise Mistake(str(unfit)) from unfit
    if outcome.exit_code == _FOLDER:
        return Result(readable(outcome.output) or "(an empty folder)")
    lines = _lines(_text(replace(outcome, channel=jail.backend.outward(outcome.channel)), path)[0])
    first, last = max(start_line, 1), min(end_line, len(lines)) if end_line > 0 else len(lines)
    if lines and first > last:
        raise Mistake(f"{path} has lines 1 to {len(lines)}.")
    return Result(_numbered(lines, first, last, watch.limit) or "(an empty file)")


def _matching(text: str) -> str:
    return "\r?\n".join(map(re.escape, re.split("\r?\n", text)))


def _near_miss(text: str, old: str) -> str:
    lines, wanted = _lines(text), _lines(old)
    if not (place := nearest(lines, wanted)):
        return "Nothing there is like it. View the file and copy the text, spaces included."
    spacing = "".join(lines[place.start : place.stop]).split() == "".join(wanted).split()
    how = ", which differs only in white space" if spacing else ""
    return f"The nearest text{how}:\n{_numbered(lines, place.start + 1, place.stop, 4000)}"


def _replace(
    jail: Jail, watch: Watch, path: str, old: str, new: str, everywhere: bool = False
) -> Result:
    if not old:
        raise Mistake("`old` is empty. To write a whole file, use `create`.")
    text, codec = _text(_read(jail, watch, path), path)
    pattern = _matching(old)
    if not re.search(pattern, text):  # `view` shows the paths of a work folder as the user's.
        pattern = _matching(jail.backend.inward(old.encode()).decode(errors="replace"))
    starts = [match.start() for match in re.finditer(pattern, text)]
    places = [text.count("\n", 0, start) + 1 for start in starts[:10]]
    if not places:
        raise Mistake(f"`old` is not in {path}. {_near_miss(text, old)}")
    if len(places) > 1 and not everywhere:
        raise Mistake(
            f"`old` occurs {len(starts)} times in {path}, at lines {str(places)[1:-1]}. "
            "Add lines around it to make it unique, or set `everywhere`."
        )
    usual = _with_endings(new, text)
    changed = re.sub(pattern, lambda m: _with_endings(new, m[0]) if "\n" in m[0] else usual, text)
    lines = _lines(changed)
    last = min(places[0] + new.count("\n") + 2, len(lines))
    excerpt = _numbered(lines, max(places[0] - 2, 1), last, 2000)
    excerpt = os.fsdecode(jail.backend.outward(os.fsencode(excerpt)))
    count = "" if len(starts) == 1 else f" in {len(starts)} places"
    return _write(jail, watch, path, changed, codec, f"Edited {path}{count}:\n{excerpt}")


def _create(jail: Jail, watch: Watch, path: str, content: str) -> Result:
    try:
        (old, codec), verb = _text(sh(jail, watch, _READ, path), path), "Rewrote"
    except Mistake:
        old, codec, verb = "", Codec.detect(b""), "Created"
    return _write(jail, watch, path, _with_endings(content, old), codec, f"{verb} {path}.")


def _move(jail: Jail, watch: Watch, source: str, destination: str) -> Result:
    outcome = sh(jail, watch, _MOVE, source, destination)
    return _ended(jail, watch, outcome, f"Moved {source} to {destination}.", source, destination)


_PATH = ("string", "Absolute, or relative to the project's root.")
FILE_TOOLS = (
    Tool(
        "view",
        "Show a text file with line numbers, or a PNG, JPEG, GIF or WebP image, or list a folder.",
        {
            "path": _PATH,
            "start_line": ("integer", "The first line to show, counted from 1."),
            "end_line": ("integer", "The last line to show."),
        },
        ("path",),
        _view,
    ),
    Tool(
        "replace",
        "Replace exact text in a file. The file keeps its encoding and line endings.",
        {
            "path": _PATH,
            "old": ("string", "The text as it is now, without line numbers. It must be unique."),
            "new": ("string", "What takes its place."),
            "everywhere": ("boolean", "Replace every occurrence."),
        },
        ("path", "old", "new"),
        _replace,
    ),
    Tool(
        "create",
        "Write a whole file, making its folders as needed. For part of a file, use `replace`.",
        {"path": _PATH, "content": ("string", "The file's whole text.")},
        ("path", "content"),
        _create,
    ),
    Tool(
        "move",
        "Move or rename a file or folder. It never overwrites.",
        {"source": _PATH, "destination": _PATH},
        ("source", "destination"),
        _move,
    ),
)
