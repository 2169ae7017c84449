"""Made-up source files, full of repeated lines, in which every line has an identity.

A `File` lists every line that anyone has written, in order. A *version* is the set of those that
are present, so the right result of any merge is known without a diff.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple


class Language(NamedTuple):
    heading: str
    opening: tuple[str, ...]
    closing: tuple[str, ...]
    indent: str
    statement: str
    block: tuple[str, ...]
    """The lines before and after an inner block, if the language has them."""


LANGUAGES = {
    "C": Language("int {}({})", ("{",), ("\treturn 0;", "}", ""), "\t", "{}();", ("if (x) {", "}")),
    "Go": Language("func {}({}) {{", (), ("}", ""), "\t", "{}()", ("if err != nil {", "}")),
    "Python": Language("def {}({}):", (), ("", ""), "    ", "{}()", ("if x:",)),
    "INI": Language("[{}{}]", (), ("",), "", "{} = on", ()),
}
_CALLS = ("lock", "flush", "check", "log", "unlock")


@dataclass(eq=False)
class Line:
    text: str
    function: str
    role: str
    """`heading`, `statement`, `block` (which opens one), `opening` or `closing`."""
    block: Line | None = None


Version = frozenset[Line]


class Change(NamedTuple):
    removed: Version
    added: Version

    def on(self, version: Version) -> Version:
        return version - self.removed | self.added


class File:
    def __init__(self, rng: Random, language: Language) -> None:
        self._rng, self._language, self._numbers = rng, language, count()
        self.lines = [line for _ in range(rng.randint(2, 5)) for line in self._function(0.1)]

    def listed(self, version: Version) -> list[Line]:
        return [line for line in self.lines if line in version]

    def text(self, version: Version) -> bytes:
        return "".join(f"{line.text}\n" for line in self.lines if line in version).encode()

    def change(self, version: Version) -> Change:
        """One thing that a person might do: write, edit or delete a line, a block or a function."""
        rng, lines = self._rng, self.listed(version)
        headings = [line for line in lines if line.role == "heading"]
        body = [line for line in lines if line.role in ("statement", "block")]
        nothing: Version = frozenset()
        roll = rng.random()
        if roll < 0.2 or not body:
            before = rng.choice([*headings, None])
            return Change(nothing, self._insert(self._function(0.1), before))
        if roll < 0.32:
            name = rng.choice(headings).function
            return Change(frozenset(line for line in lines if line.function == name), nothing)
        if roll < 0.38:
            old = rng.choice(headings)
            text = self._language.heading.format(old.function, f" arg{next(self._numbers)}")
            return Change(frozenset([old]), self._insert([Line(text, old.function, old.role)], old))
        old = rng.choice(body)
        whole = [line for line in lines if old in (line, line.block)]
        if roll < 0.55 and any(x.block is old.block for x in body if x not in whole):
            return Change(frozenset(whole), nothing)
        new = self._statement(old.function, old.block, 0.5)
        if roll < 0.7:
            return Change(frozenset(whole), self._insert(new, old))
        below = lines[lines.index(whole[-1]) + 1]
        return Change(nothing, self._insert(new, rng.choice([old, below]), old))

    def _insert(self, new: list[Line], before: Line | None, near: Line | None = None) -> Version:
        at = self.lines.index(before) if before else len(self.lines)
        # Lines that this author cannot see may lie in between, such as a heading's other wording.
        while before and not near and at and new[0].role == self.lines[at - 1].role == "heading":
            at -= 1
        while near and self.lines[at - 1].function != near.function:
            at -= 1
        while near and near.block and near.block not in (x := self.lines[at - 1], x.block):
            at -= 1
        while near and before is not near and self.lines[at - 1].role == "closing":
            if self.lines[at - 1].block is not near.block:
                break
            at -= 1
        self.lines[at:at] = new
        return frozenset(new)

    def _function(self, novelty: float) -> list[Line]:
        language, name = self._language, f"fn{next(self._numbers)}"
        lines = [Line(language.heading.format(name, ""), name, "heading")]
        lines += [Line(text, name, "opening") for text in language.opening]
        for _ in range(self._rng.randint(1, 4)):
            lines += self._statement(name, None, novelty)
        return lines + [Line(text, name, "closing") for text in language.closing]

    def _statement(self, function: str, block: Line | None, novelty: float) -> list[Line]:
        rng, language = self._rng, self._language
        indent = language.indent * (2 if block else 1)
        if language.block and not block and rng.random() < 0.15:
            first, *rest = (indent + text for text in language.block)
            opener = Line(first, function, "block")
            closers = (Line(text, function, "closing", opener) for text in rest)
            return [opener, *self._statement(function, opener, novelty), *closers]
        call = f"step{next(self._numbers)}" if rng.random() < novelty else rng.choice(_CALLS)
        return [Line(indent + language.statement.format(call), function, "statement", block)]
