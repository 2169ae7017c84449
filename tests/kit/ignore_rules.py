"""Random ignore rules, and what real Git makes of them."""

import os
import subprocess

NAMES = ["a.py", "b.txt", "README.md", "ab", "a b ", "[x]", "é", "#!", "-", "a\\*"]
PATHS = [
    f"{top}{inner}{name}"
    for top in ("", "data/", "src/")
    for inner in ("", "sub/", "sub/data/")
    for name in NAMES
]
_COMMON = ["*", "**", "data", "src", "sub", "*.py", "a*", "README.md", "*.*", "s*"]
_ODD_WORDS = r"""
    ? ?? *** a**b **.py *a*b* [a-c]* [!a]* [^a-r]* []-]* [[]x] \[x] [x [z-a]* [a-]* [\]\[]* [/a]b
    [[:upper:]]* [[:alpha:][:punct:]] [[:nope:]]* [[:a]b \#! #! *\! é [é] a\\\* a\* \a\b * DATA .
    readme.MD [+--] [a-b-d]* a?b? \
"""
_ODD = [*_ODD_WORDS.split(), "a b ", "a b\\ ", "a b\\  ", " ab", ""]


def random_rules(chance, most=4):
    """The text of an ignore file."""
    lines = []
    for _ in range(chance.randint(0, most)):
        names = [
            chance.choice(_ODD if chance.random() < 0.4 else _COMMON)
            for _ in range(chance.choice([1, 1, 1, 2, 2, 3]))
        ]
        start = chance.choice(["", "", "!"]) + chance.choice(["", "", "", "/"])
        lines.append(start + "/".join(names) + chance.choice(["", "", "", "", "/", " "]))
    return chance.choice(["\n", "\r\n"]).join(lines) + chance.choice(["\n", ""])


def untracked(folder, *options):
    """The files that `git status` lists as new."""
    command = ["git", *options, "status", "--porcelain", "-z", "--untracked-files=all"]
    listed = os.fsdecode(subprocess.check_output(command, cwd=folder)).split("\0")
    return {line[3:] for line in listed if line.startswith("?? ")}
