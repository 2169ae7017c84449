"""A shell that lives in the trace: each command is a new bash, started from recorded state."""

from __future__ import annotations

import os
import re
import string
import sys
from typing import NamedTuple

_NAMES = " ".join(f"${{!{letter}@}}" for letter in string.ascii_letters + "_")
# The bash of macOS lists declarations only by name, which is much slower.
_LIST = f"case $BASH_VERSION in 3.*) declare -p {_NAMES};; *) declare -p;; esac"
_OWN = re.compile(
    "BASH(_.*|OPTS|PID)?|COMP_WORDBREAKS|DIRSTACK|EPOCH(REALTIME|SECONDS)|EUID|FUNCNAME|GROUPS"
    "|HISTCMD|HOSTNAME|HOSTTYPE|IFS|LINENO|MACHTYPE|OPTERR|OPTIND|OSTYPE|PIPESTATUS|PPID|PS4|PWD"
    "|RANDOM|SECONDS|SHELL|SHELLOPTS|SHLVL|SRANDOM|UID|_|__sp_.*"
)
# A line of `declare -p`. Older versions of bash leave newlines inside its quotes.
_DECLARATION = re.compile(
    r"declare -\S+ (\w+)"
    r"""(?:"(?:[^"\\]++|\\.)*+"|\$'(?:[^'\\]++|\\.)*+'|'[^']*+'|\\.|[^\n])*+(?:\n|\Z)""",
    re.DOTALL,
)
_PIDS = re.compile(r"\A([0-9]{1,9}) |\n ++([0-9]{1,9}) .*\| ")
# One line, so that bash numbers the command's own lines in its errors. The state is saved after the
# command and again on exit, since the command may either call `exit` or set its own trap.
_WRAPPER = " ".join(
    f"""
    {{ {_LIST}; printf '\\0'; }} >&3; exec 197>&3 3>&-;
    IFS= read -rd '' __sp_state; IFS= read -rd '' __sp_command; exec </dev/null;
    __sp_save() {{
        set +euxv; unset -f __sp_save; local IFS=' ';
        printf '%s\\0' "$PWD";
        shopt -p extglob globstar nullglob dotglob; umask -p; declare -f; declare -Fx; alias -p;
        printf '\\0'; LC_ALL=C jobs -rl; printf '\\0'; LC_ALL=C jobs -r; printf '\\0';
        unset __sp_ __sp_state __sp_command; {_LIST}; printf '\\0end';
    }};
    shopt -s expand_aliases; eval "$__sp_state" 2>/dev/null;
    trap '{{ __sp_save >&197; }} 2>/dev/null' EXIT;
    eval "$__sp_command";
    {{ __sp_status=$?; __sp_save >&197; exit $__sp_status; }} 2>/dev/null
    """.split()
)

# Apple's bash 3.2 ignores $TMPDIR for a here-document and writes it in the working folder, which
# may be read-only. An editor's PATH often lacks the folders in which a newer one is installed.
_NEWER_ON_MACOS = ("/opt/homebrew/bin/bash", "/usr/local/bin/bash", "/opt/local/bin/bash")
PROGRAM = next(
    (path for path in _NEWER_ON_MACOS if sys.platform == "darwin" and os.access(path, os.X_OK)),
    "bash",
)
# The wrapper comes on standard input, where neither `ps` nor `pkill -f` sees it.
BASH = (PROGRAM, "--noprofile", "--norc", "-c", 'read -rd "" __sp_; eval "$__sp_"')


def feed(state: str, command: str) -> bytes:
    """The input on which `BASH` runs the command in that state."""
    return os.fsencode(f"{_WRAPPER}\0{state}\0{command}\0")


class Saved(NamedTuple):
    """What a shell said of itself as it ended."""

    script: str
    """Brings back its folder, variables, functions and aliases."""
    jobs: dict[int, str]
    """The command behind each process that it left running with `&`."""


def parse(channel: bytes) -> Saved | None:
    """None if the shell was killed or replaced before it could save."""
    parts = os.fsdecode(channel).split("\0")
    if len(parts) != 7 or parts[-1] != "end":
        return None
    first, cwd, definitions, with_pids, commands, last, _ = parts
    given, variables = _variables(first), _variables(last)
    lines = [f"cd -- {quote(cwd)}\n"]
    # What the jail sets stays out: it may be secret, or differ in a later process.
    lines += (line for name, line in variables.items() if given.get(name) != line)
    lines += (f"unset {quote(name)}\n" for name in given if name not in variables)
    return Saved("".join(lines) + definitions, _jobs(with_pids, commands))


def folder_of(script: str) -> str | None:
    """The folder that a saved state goes back to."""
    found = re.match(r"cd -- '((?:[^']|'\\'')*)'\n", script)
    return found[1].replace("'\\''", "'") if found else None


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _variables(listing: str) -> dict[str, str]:
    return {m[1]: m[0] for m in _DECLARATION.finditer(listing) if not _OWN.fullmatch(m[1])}


def _jobs(with_pids: str, commands: str) -> dict[int, str]:
    def by_number(listing: str) -> dict[str, str]:
        pieces = re.split(r"^\[(\d+)\][+-]? +", listing, flags=re.MULTILINE)
        return dict(zip(pieces[1::2], pieces[2::2], strict=True))

    jobs = {}
    pids = by_number(with_pids)
    for number, text in by_number(commands).items():
        # The command wrote this, so no pattern here may take more than one pass to fail.
        ending = r" & +\(wd: .*" if text.rstrip().endswith(")") else " &"
        if match := re.fullmatch(f"Running ++(.*){ending}", text.rstrip(), re.DOTALL):
            for first, later in _PIDS.findall(pids.get(number, "")):
                jobs[int(first or later)] = match[1]
    return jobs
