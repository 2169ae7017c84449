"""Just enough of the shell's grammar to tell which program is given which word.

Nothing is expanded and nothing fails: bad syntax gives odd commands, which bash then refuses
anyway. Each character keeps its place in the original text, through any depth of quoting, so that
what is learnt about the script of a nested `sh -c` can be applied to the text that holds it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_REDIRECTION = re.compile(r"\d*(<<<|<<-?|<[>&]?|>[>&|]?)(?!\()|&>>?")
_SEPARATOR = re.compile(r"\|\||\|&?|[;&\n]")
_BLANK = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*")
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()]|\([^()]*\))*\)\)")
_SUBSTITUTION = re.compile(r"[$<>]\(|`")
_SINGLE = re.compile(r"'([^']*)'?|\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)
_PLAIN = re.compile(r"[\w/.,:=+-]+")
_PLAIN_IN_QUOTES = re.compile(r'[^"\\$`]+')
_DEEPEST = 40


@dataclass
class Word:
    """Text without its quotes."""

    text: str = ""
    places: list[int] = field(default_factory=list)
    """Where each character stands in the original."""
    inner: list[Command] = field(default_factory=list)
    """The commands whose output is part of the word."""

    def add(self, text: str, places: Sequence[int]) -> None:
        self.text += text
        self.places += places


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)
    """What its redirections name."""
    documents: list[Word] = field(default_factory=list)
    """Its here-documents and here-strings."""
    reader: Command | None = None
    """The next command of its pipeline."""


def parse(script: Word) -> list[Command]:
    return _Parser(script, 0).commands("")


class _Parser:
    def __init__(self, script: Word, depth: int) -> None:
        self._text, self._places, self._depth = script.text, script.places, depth
        self._at = 0
        self._awaited: list[tuple[Command, re.Pattern[str], bool]] = []
        """Here-documents that start on the next line: their end, and whether they are literal."""

    def commands(self, closer: str) -> list[Command]:
        found, open_groups = [Command()], 0
        while self._at < len(self._text):
            character = self._text[self._at]
            if self._take(_BLANK) or self._take(_ARITHMETIC):
                continue
            if character == closer and not open_groups:
                self._at += 1
                break
            if character in "()":
                self._at += 1
                open_groups = max(open_groups + (1 if character == "(" else -1), 0)
                found.append(Command())
            elif match := self._take(_REDIRECTION):
                self._redirect(found[-1], match[1] or "", closer)
            elif match := self._take(_SEPARATOR):
                found.append(Command())
                if match[0] in ("|", "|&"):
                    found[-2].reader = found[-1]
                elif match[0] == "\n":
                    self._read_documents()
            else:
                found[-1].words.append(self._word(closer))
        return found

    def _redirect(self, command: Command, operator: str, closer: str) -> None:
        self._take(_BLANK)
        start = self._at
        word = self._word(closer)
        if operator == "<<<":
            command.documents.append(word)
        elif operator.startswith("<<"):
            indent = r"\t*" if operator == "<<-" else ""
            end = re.compile(rf"^{indent}{re.escape(word.text)}(?:$|(?=\)))|\Z", re.MULTILINE)
            self._awaited.append((command, end, word.text != self._text[start : self._at]))
        else:
            command.files.append(word)

    def _read_documents(self) -> None:
        awaited, self._awaited = self._awaited, []
        for command, end, is_literal in awaited:
            match = end.search(self._text, self._at)
            assert match, "the end of the text always matches"
            body = Word()
            self._copy(body, self._at, match.start())
            if not is_literal:
                parser, body = _Parser(body, self._depth), Word()
                parser._expanded(body, "")
            command.documents.append(body)
            self._at = min(match.end() + self._text.startswith("\n", match.end()), len(self._text))

    def _word(self, closer: str) -> Word:
        word = Word()
        while self._at < len(self._text):
            character = self._text[self._at]
            if match := self._take(_SINGLE):
                self._copy(word, *match.span(match.lastindex or 0))
            elif character == '"':
                self._at += 1
                self._expanded(word, '"')
            elif character == closer:
                break
            elif not self._substitute(word):
                if character in " \t\n;&|()<>":
                    break
                self._step(word, _PLAIN, escaped=character == "\\")
        return word

    def _expanded(self, word: Word, quote: str) -> None:
        """The inside of double quotes, or of a here-document."""
        while self._at < len(self._text):
            if (character := self._text[self._at]) == quote:
                self._at += 1
                return
            if character in "<>" or not self._substitute(word):
                escapes = ("\\\\", "\\$", "\\`", "\\\n", f"\\{quote or '$'}")
                self._step(word, _PLAIN_IN_QUOTES, escaped=self._text.startswith(escapes, self._at))

    def _substitute(self, word: Word) -> bool:
        if self._take(_ARITHMETIC):
            return True
        if not (match := self._take(_SUBSTITUTION)):
            return False
        word.add("$", [self._places[match.start()]])
        if self._depth < _DEEPEST:
            self._depth += 1
            word.inner += self.commands("`" if match[0] == "`" else ")")
            self._depth -= 1
        return True

    def _step(self, word: Word, plain: re.Pattern[str], *, escaped: bool) -> None:
        """Take one character, and those after it that mean nothing to the shell."""
        self._at += escaped
        if not (escaped and self._text.startswith("\n", self._at)):
            self._copy(word, self._at, self._at + 1)
        self._at += 1
        if match := self._take(plain):
            self._copy(word, *match.span())

    def _copy(self, word: Word, start: int, end: int) -> None:
        word.add(self._text[start:end], self._places[start:end])

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match
