"""The `search` tool.

The host picks the files, from the snapshot's manifests and by the rules that decide a proposal. The
jail reads and matches them, so a pattern that runs away costs one command. Perl does that part: its
syntax is the one that models write, and unlike grep it can decode each file as `view` does.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from importlib.resources import files

from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.layers.gitfiles.wildcards import matches
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.tools.bash import report
from shepherd_ls.runtime.tools.files import LARGEST, refuse_hidden, sh
from shepherd_ls.runtime.tools.tool import Mistake, Result, Tool

_NO_PERL = 90
_PERL = f'command -v perl >/dev/null || exit {_NO_PERL}; PERL_BADLANG=0 exec perl -C0 -e "$@"'
_GREP = """
echo | grep -qP "" 2>/dev/null && s=P || s=E
IFS= read -r pattern; xargs -0 grep -nIH$s "$@" -e "$pattern" -- | cut -c1-400
echo "[Perl is not installed, so only UTF-8 text was searched.]"
"""
_FIND = 'find -H "$1" -mindepth 1 -name .git -prune -o -type f -print0 >&3'
_MOST_CONTEXT = 50


def _search(
    jail: Jail,
    watch: Watch,
    pattern: str = "",
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    context: int = 0,
    ignored: bool = False,
) -> Result:
    if "\0" in pattern + path:
        raise Mistake("A pattern or a path cannot hold a NUL character.")
    pattern = pattern.removesuffix("\n")
    if "\n" in pattern:
        raise Mistake("A pattern matches within one line. Search for one, and ask for `context`.")
    refuse_hidden(jail, path)
    folder = os.path.relpath(jail.root / path, jail.root)
    paths = [] if ignored else sorted(_own_files(jail, folder))
    if not paths and (ignored or folder != "."):
        paths = _all_files(jail, watch, posixpath.normpath(path))
    if glob:
        paths = _matching(paths, glob, posixpath.normpath(path), folder)
    if not paths:
        return Result(f"No matches: no file there fits {glob}." if glob else "No matches.")
    if not pattern:
        return Result(_listing(paths, watch.limit))
    names = b"".join(jail.backend.inward(os.fsencode(each)) + b"\0" for each in paths)
    context = min(max(context, 0), _MOST_CONTEXT)
    script = files(__package__).joinpath("search.pl").read_text()
    options = map(str, (context, int(ignore_case), watch.limit * 3 // 4, LARGEST))
    outcome = sh(jail, watch, _PERL, script, *options, stdin=pattern.encode() + b"\0" + names)
    if outcome.exit_code == _NO_PERL:
        flags = ["-i"] * ignore_case + [f"-C{context}"] * bool(context)
        outcome = sh(jail, watch, _GREP, *flags, stdin=pattern.encode() + b"\n" + names)
    result = report(outcome, watch.timeout)
    return result._replace(output=result.output or "No matches.")


def _own_files(jail: Jail, folder: str) -> Iterator[str]:
    """The files below a folder that Git would track or offer to."""
    if not (located := jail.snapshot.locate(folder)):
        return
    tree, inner = located
    frozen, scope = set(jail.base.tree(tree.area).layers), Scope(jail.layer_store, jail.base, tree)
    for entry in jail.layer_store.walk(tree, inner):
        if entry.kind != "file":
            continue
        if entry.layer in frozen:
            is_own = not entry.ignored
        else:
            path = entry.path
            is_own = not (scope.is_cache(path) or scope.is_foreign(path) or scope.is_ignored(path))
        if is_own:
            yield tree.outer(entry.path)


def _all_files(jail: Jail, watch: Watch, path: str) -> list[str]:
    script = f'if [ -f "$1" ]; then printf "%s\\0" "$1" >&3; else {_FIND}; fi'
    outcome = sh(jail, watch, script, f"./{path}" if path.startswith("-") else path)
    if outcome.timed_out or (outcome.exit_code and not outcome.channel):
        raise Mistake(report(outcome, watch.timeout).output)
    names = os.fsdecode(jail.backend.outward(outcome.channel)).split("\0")[:-1]
    return sorted(name.removeprefix("./") for name in names)


def _matching(paths: list[str], glob: str, *folders: str) -> list[str]:
    """A glob with a slash starts at the root or at the searched folder; any other is for names."""
    import bracex

    wanted = not glob.startswith("!")
    try:
        globs = bracex.expand(glob.removeprefix("!"), keep_escapes=True, limit=100)
    except bracex.ExpansionLimitException as error:
        raise Mistake("The braces of `glob` have over 100 forms. Use `*` for some.") from error
    forms = []
    for each in globs:
        if "/" not in each:
            forms.append(f"**/{each}")
            continue
        rooted = each.removeprefix("./").removeprefix("/") + "**" * each.endswith("/")
        forms += {each, rooted, *(f"{top}/{rooted}" for top in folders)}
    patterns = list(map(os.fsencode, forms))
    return [p for p in paths if any(matches(each, os.fsencode(p)) for each in patterns) == wanted]


def _listing(paths: list[str], room: int) -> str:
    shown = []
    for number, path in enumerate(paths):
        if (room := room - len(path) - 1) < 0:
            shown.append(f"[{len(paths) - number:,} more files. Narrow the search.]")
            break
        shown.append(path)
    return readable(os.fsencode("\n".join(shown) + "\n"))


SEARCH = Tool(
    "search",
    "Find the lines that match a regular expression, as path:line:text. With no pattern, list the "
    "files instead. It covers the project's own files, new ones included, in any encoding. What "
    "Git ignores is passed over, unless `path` names it or `ignored` is set.",
    {
        "pattern": ("string", "A regular expression in Perl's syntax, for one line."),
        "path": ("string", "A file or folder. The default is the whole project."),
        "glob": ("string", "Only such files: *.py, *.{yml,yaml}, src/**/test_*; or not: !*.md."),
        "ignore_case": ("boolean", "Match either case."),
        "context": ("integer", "How many lines to show before and after each match."),
        "ignored": ("boolean", "Also search installed packages and other ignored files."),
    },
    (),
    _search,
)
