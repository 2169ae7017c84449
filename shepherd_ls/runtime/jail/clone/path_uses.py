"""What a command does with each path that it names.

`/tmp/upload` is a file to `ls`, a pattern to `grep`, text to `echo`, and any of these inside
`python -c`. The shell's own commands and the usual text filters are known here. For any other
program, a word that is just a path is taken for a file, and a longer one for an inline program.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from shepherd_ls.runtime.jail.clone.shell_syntax import Command, Word, parse


class Use(Enum):
    FILE = auto()
    TEXT = auto()
    """A pattern, a message, or text on its way into a file."""
    PROGRAM = auto()
    """Either: only the program that reads it can tell."""


class _Filter(NamedTuple):
    """A program whose first operand is a pattern or a script. Each field matches options."""

    script: str
    """Those whose value stands in for that operand."""
    script_file: str = r"-[A-Za-z]*f|--file"
    skipped: str = "(?!)"
    """Others that are followed by a value."""
    pairs: str = "(?!)"
    """Those that are followed by a name and a text."""


_SEARCH_OPTIONS = r"--((in|ex)clude(-dir)?|((after|before)-)?context|max-(count|depth)|i?glob|type)"
_GREP = _Filter(r"-[A-Za-z]*e|--regexp", skipped=rf"-[A-Za-z]*[ABCmdD]|{_SEARCH_OPTIONS}")
_AWK = _Filter(r"-e|--source", skipped="-[Fv]")
_FILTERS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep"), _GREP),
    **dict.fromkeys(("awk", "gawk", "mawk"), _AWK),
    "rg": _GREP._replace(
        script_file="-f|--file|--files", skipped=rf"-[A-Za-z]*[ABCmdgtTjM]|{_SEARCH_OPTIONS}"
    ),
    "sed": _Filter(r"-[nrEsuz]*e|--expression", r"-[nrEsuz]*f|--file"),
    "jq": _Filter("(?!)", "-f|--from-file", pairs="--arg(json)?"),
}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_PRINTERS = {"echo", "printf"}
_CONVEYORS = {"cat", "tee", "gzip", "xz", "bzip2", "zstd", "base64", "dd", "patch", "git"}
_CONVEYORS |= {"sort", "uniq", "tr", "cut", "head", "tail", "wc", "diff", "cmp", *_FILTERS}
"""To these, standard input is text."""
_ARCHIVERS = {"tar", "zip", "pax", "7z"}
"""They open a path, and also write it down where it cannot be respelled."""
_DECLARERS = {"export", "declare", "local", "readonly", "typeset"}
_TESTS = {"[", "[[", "test"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"}
_WRAPPERS = {"env", "sudo", "command", "builtin", "exec", "nice", "nohup", "setsid", "stdbuf"}
_WRAPPERS |= {"timeout", "xargs", "find"}
_KNOWN = {*_FILTERS, *_SHELLS, *_PRINTERS, *_CONVEYORS, "eval"}
_MESSAGE_OPTION = re.compile(r"-[a-z]*m|-[SG]|--message|--grep")
_ASSIGNMENT = re.compile(r"(\w+)(?:\[[^]]*\])?\+?=")
_PROSE = re.compile(r"""[\s()'"|;<>]""")
_SENTENCE = re.compile(r"[^\s/$-][^\s/]*\s")
_OPERATOR = re.compile(r"(?:[sym]|tr)[^\w=/.-]")
"""As in Perl's `s#/tmp/a#/tmp/b#`, which has none of the marks of other code."""
_FILE_IN_SCRIPT = re.compile(r'(?:[<>]\s*"|(?<![A-Za-z])[rw] +)(?=/)')
_DEEPEST = 8


def uses_in_scripts(scripts: Iterable[Word], starts: Collection[int]) -> dict[int, Use]:
    """`starts`: the places at which a path begins. One that is in no word is in a comment."""
    reading = _Reading(starts)
    for script in scripts:
        reading.script(script)
    return reading.result()


def uses_in_words(words: list[Word], starts: Collection[int]) -> dict[int, Use]:
    reading = _Reading(starts)
    reading.command(Command(words))
    return reading.result()


class _Reading:
    def __init__(self, starts: Collection[int]) -> None:
        self._uses = dict.fromkeys(starts, Use.TEXT)
        self._values: list[tuple[str, Word]] = []
        self._variables: dict[str, set[Use]] = {}
        self._depth = 0

    def result(self) -> dict[int, Use]:
        """A variable's value is a file, unless the command uses the variable as text."""
        for name, value in self._values:
            uses = self._variables.get(name, set())
            if Use.TEXT in uses:
                self._mark(value, Use.TEXT if uses == {Use.TEXT} else Use.PROGRAM)
        return self._uses

    def script(self, script: Word) -> None:
        if self._depth > _DEEPEST:
            self._mark(script, Use.PROGRAM)
            return
        self._depth += 1
        for command in parse(script):
            self.command(command)
        self._depth -= 1

    def command(self, command: Command) -> None:
        for word in (*command.words, *command.files, *command.documents):
            for inner in word.inner:
                self.command(inner)
        for word in command.files:
            self._mark(word, Use.FILE)
        before, name, arguments = _split(command.words)
        for word in before:
            if not self._assign(word):
                self._operand(word)
        for document in command.documents:
            self._feed(document, command)
        if name in _PRINTERS:
            for word in arguments:
                self._feed(word, command.reader)
        else:
            self._arguments(name, arguments)

    def _arguments(self, name: str, arguments: list[Word]) -> None:
        texts = [word.text for word in arguments]
        code = _shell_code(name, arguments)
        special = list(_texts(name, arguments))
        for word in arguments:
            if word is code:
                self.script(word)
            elif any(word is each for each in special):
                self._mark(word, Use.TEXT)
                for match in _FILE_IN_SCRIPT.finditer(word.text) if name in _FILTERS else ():
                    self._mark(Word("", [word.places[match.end()]]), Use.PROGRAM)
            elif name in _ARCHIVERS or "--parents" in texts:
                self._mark(word, Use.PROGRAM)
            elif not (name in _DECLARERS and self._assign(word)):
                self._operand(word)
        if name == "for" and texts:
            self._values += ((texts[0], word) for word in arguments[2:])

    def _feed(self, text: Word, reader: Command | None) -> None:
        """Follow text down its pipeline, to the first program that may do more than pass it on."""
        while reader and _split(reader.words)[1] in _CONVEYORS and not _takes_names(reader):
            reader = reader.reader
        if reader is None:
            self._mark(text, Use.TEXT)
        elif _split(reader.words)[1:] in [(shell, []) for shell in _SHELLS]:
            self.script(text)
        else:
            self._mark(text, Use.PROGRAM)

    def _assign(self, word: Word) -> bool:
        if match := _ASSIGNMENT.match(word.text):
            is_prose = _SENTENCE.match(word.text, match.end())
            self._mark(word, Use.PROGRAM if is_prose else Use.FILE)
            self._values.append((match[1], word))
        return match is not None

    def _operand(self, word: Word) -> None:
        """It is a file if no prose or code comes before the path, as in `--out=/tmp/my file`."""
        first = next((n for n, place in enumerate(word.places) if place in self._uses), 0)
        is_code = _PROSE.search(word.text, 0, first) or _OPERATOR.match(word.text, 0, first)
        self._mark(word, Use.PROGRAM if is_code else Use.FILE)

    def _mark(self, word: Word, use: Use) -> None:
        self._uses.update((place, use) for place in word.places if place in self._uses)
        for name in re.findall(r"\$\{?(\w+)", word.text):
            self._variables.setdefault(name, set()).add(use)


def _split(words: list[Word]) -> tuple[list[Word], str, list[Word]]:
    """The words up to the program that does the work, its name, and its arguments."""
    names = [word.text.rpartition("/")[2] for word in words]
    leads = [word.text in _KEYWORDS or bool(_ASSIGNMENT.match(word.text)) for word in words]
    if all(leads):
        return words, "", []
    at = leads.index(False)
    if names[at] in _WRAPPERS:
        at = next((n for n in range(at, len(words)) if words[n].text in _KNOWN), at)
    if names[at] == "git" and "grep" in names[at : at + 4]:
        at = names.index("grep", at)
    return words[: at + 1], names[at], words[at + 1 :]


def _takes_names(command: Command) -> bool:
    return any(word.text == "xargs" for word in command.words)


def _shell_code(name: str, arguments: list[Word]) -> Word | None:
    if name in ("eval", "trap") and arguments:
        return arguments[0]
    for option, word in pairwise(arguments) if name in _SHELLS else ():
        if re.fullmatch(r"-[a-z]*c[a-z]*", option.text):
            return word
    return None


def _texts(name: str, arguments: list[Word]) -> Iterator[Word]:
    """The arguments that this program never takes for a file."""
    if name in _FILTERS:
        yield from _patterns(_FILTERS[name], arguments)
    for at, word in enumerate(arguments):
        if name == "git" and (option := _MESSAGE_OPTION.match(word.text)):
            yield from arguments[at + (option[0] == word.text) :][:1]
        elif name in _TESTS and word.text in ("=", "==", "!=", "=~"):
            sides = arguments[max(at - 1, 0) : at + 2]
            readers = {_split(each.words)[1] for side in sides for each in side.inner}
            if readers & _CONVEYORS:  # What a file says is compared, not where something is.
                yield from sides


def _patterns(program: _Filter, arguments: list[Word]) -> Iterator[Word]:
    operands: list[Word] = []
    given = False
    rest = iter(arguments)
    for word in rest:
        option = match[0] if (match := re.match("-[A-Za-z-]*", word.text)) else ""
        joined = option != word.text
        if word.text == "--":
            operands += rest
        elif not option:
            operands += [word] if word.text else []  # BSD's `sed -i ''`.
        elif re.fullmatch(program.script, option):
            given = True
            yield word if joined else next(rest, word)
        elif re.fullmatch(program.script_file, option):
            given = True
        elif re.fullmatch(program.pairs, option):
            yield from (next(rest, word), next(rest, word))
        elif re.fullmatch(program.skipped, option) and not joined:
            next(rest, None)
    if not given:
        yield from operands[:1]
