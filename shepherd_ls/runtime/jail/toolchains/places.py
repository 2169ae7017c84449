"""Working out where a path of the table lies for this user."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple


class Place(NamedTuple):
    source: str
    """Where the user keeps it."""
    target: str
    """Where a tool in the jail looks for it."""
    variable: tuple[str, str] | None = None
    """The name and value that the jail needs for that, if the user moved it."""


def locate(template: str, variables: Mapping[str, str], home: str) -> Place:
    """The jail has no XDG variables: they would send every other tool to a folder that is absent.

    So what they moved is named by its tool's own variable, or else shown in its usual place.
    """
    source, usual = expand(template, variables, home), expand(template, {}, home)
    name, _, rest = split(template)
    if source == usual or not name or name.startswith("XDG_"):
        return Place(source, usual)
    return Place(source, source, (name, source.removesuffix(rest)))


def expand(template: str, variables: Mapping[str, str], home: str) -> str:
    names = _names(template)
    if variables.keys().isdisjoint(names):  # Every cell asks for dozens, and few are ever moved.
        return _usual(template, home)
    return _expanded(template, variables, home)


@lru_cache(maxsize=1024)
def _usual(template: str, home: str) -> str:
    return _expanded(template, {}, home)


def _expanded(template: str, variables: Mapping[str, str], home: str) -> str:
    name, default, rest = split(template)
    if name:
        value = variables.get(name, "").partition(":")[0]  # Of a list, tools write to the first.
        if not value.startswith(("/", "~/")):
            value = _expanded(default, variables, home)
        rest = value + rest
    return os.path.normpath(home + rest[1:] if rest.startswith("~") else rest)


@cache
def _names(template: str) -> tuple[str, ...]:
    name, default, _ = split(template)
    return (name, *_names(default)) if name else ()


@cache
def split(template: str) -> tuple[str, str, str]:
    """The three parts of `${NAME:-default}rest`. A plain path has only the last."""
    if not template.startswith("${"):
        return "", "", template
    inner, _, rest = template[2:].rpartition("}")
    name, _, default = inner.partition(":-")
    return name, default, rest
