import os
from pathlib import Path

import pytest

from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.tasks.discovery import find_tasks, is_tasks_file, parse_tasks
from tests.kit.folders import write

HEAD = "import shepherd_ls as sp\n"


def source(signature, head=HEAD, name="work"):
    return f'{head}\n@sp.task\ndef {name}({signature}) -> str:\n    """Do it, café."""\n'


def only(text):
    (info,) = parse_tasks(text, Path("tasks.py"))
    return info


def test_a_signature_is_shown_with_its_grants_expanded():
    head = HEAD + (
        "from typing import Literal, Optional\n"
        "HOSTS = ['example.org', 'registries']\n"
        "Docs = sp.May[sp.GitRepo, sp.ReadOnly, sp.Hidden('drafts/')]\n"
    )
    info = only(
        source(
            'docs: Docs, lib: \'sp.May[sp.GitRepo, sp.Writable("tests"), sp.Network(*HOSTS),'
            " sp.Folder(\"../lib\")]', issue: int, mode: Literal['a', 'b'] = 'a', *,"
            " tags: Optional[list[str]] = None",
            head,
        )
    )
    shown = info.to_json()
    assert (shown["name"], shown["line"], shown["problems"]) == ("work", 6, [])
    assert (shown["has_body"], shown["returns"]) == (False, "str")
    assert [list(each.values()) for each in shown["parameters"]] == [
        ["issue", "int", True, None, None],
        ["mode", "Literal['a', 'b']", False, "a", ["a", "b"]],
        ["tags", "Optional[list[str]]", False, None, None],
    ]
    assert [list(each.values()) for each in shown["grants"]] == [
        ["docs", "docs", "read-only", [], ["drafts"], []],
        ["lib", "../lib", "read-only", ["tests"], [], ["example.org", "registries"]],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "from shepherd_ls import *\n@task\ndef f(r: May[GitRepo, ReadOnly]): 'Do.'",
        "from shepherd_ls import task as t, GitRepo as G, ReadOnly as R\nimport typing\n"
        "@t\nasync def f(r: typing.Annotated[G, R]): 'Do.'",
        "import shepherd_ls\nA = shepherd_ls.May[shepherd_ls.GitRepo, shepherd_ls.ReadOnly]\n"
        "B = A\n@shepherd_ls.task\ndef f(r: B):\n 'Do.'\n raise NotImplementedError",
    ],
)
def test_every_spelling_gives_the_same_grant(text):
    info = only(text)
    assert (info.problems, info.has_body, info.grants["r"].writable) == ([], False, ())


@pytest.mark.parametrize(
    ("signature", "more", "words"),
    [
        ("repo", "", "has no type"),
        ("*rest: str", "", "named parameters"),
        ("r: sp.May[sp.GitRepo, pick()]", "", "without running"),
        ("r: sp.May[sp.GitRepo, sp.Writable(os.environ['X'])]", "import os", "without running"),
        ("r: sp.May[sp.GitRepo, G]", "G = sp.ReadOnly\nif x:\n G = sp.ReadWrite", "without run"),
        ("r: sp.May[sp.GitRepo, G]", "G = H\nH = G", "without running"),
        ("r: sp.May[sp.GitRepo, sp.ReadOnly, sp.ReadWrite]", "", "contradict"),
        ("r: sp.May[sp.GitRepo, sp.Writable('../x')]", "", "leaves"),
        ("r: sp.May[sp.GitRepo, sp.Hidden('*.pem')]", "", "pattern"),
        ("r: sp.May[sp.GitRepo, sp.Hidden]", "", "at least one"),
        ("r: sp.May[sp.GitRepo, sp.Network('http://x/')]", "", "not a host"),
        ("r: list[sp.GitRepo]", "", "by itself"),
        ("r: sp.May[str, sp.ReadOnly]", "", "by itself"),
        ("r: GitRepo", "", "Import GitRepo"),
        ("r: G", "G = sp.GitRepo\nG = str", "more than once"),
        ("n: int = 'many'", "", "does not fit int"),
        ("a: sp.Task, b: sp.Task", "", "oversees one"),
    ],
)
def test_what_cannot_be_read_is_a_problem_and_not_a_guess(signature, more, words):
    info = only(source(signature, HEAD + more + "\n"))
    ((line, _, message),) = info.problems
    assert words in message and line == info.line


def test_a_problem_points_at_its_character():
    text = source("é: str, other")
    ((line, column, _),) = only(text).problems
    assert text.split("\n")[line][column:].startswith("other")


def test_finding_runs_nothing_and_one_broken_file_hides_no_other(project):
    trap = f"open({str(project / 'ran')!r}, 'w')\n"
    write(project / ".shepherd", {"tasks.py": source("", HEAD + trap), "tasks/bad.py": "def ("})
    os.mkfifo(project / ".shepherd/tasks/pipe.py")
    write(config_home(), {"tasks/mine.py": source("", name="mine"), "tasks.py": source("")})
    assert [(info.name, info.origin, bool(info.problems)) for info in find_tasks(project)] == [
        ("work", "project", False),
        ("bad.py", "project", True),
        ("pipe.py", "project", True),
        ("mine", "user", False),
        ("edit", "builtin", False),
        ("fix-tests", "builtin", False),
        ("ask", "builtin", False),
    ]
    assert not (project / "ran").exists()


def test_a_name_in_two_files_is_a_problem(project):
    write(project / ".shepherd", {"tasks.py": source(""), "tasks/more.py": source("")})
    assert "more.py defines work too" in find_tasks(project)[0].problems[0].message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_reads_the_same_however_it_was_saved(project, encoding):
    text = source("n: int", f"# coding: {encoding}\n{HEAD}")
    write(project, {".shepherd/tasks.py": text.replace("\n", "\r\n").encode(encoding)})
    info = find_tasks(project)[0]
    assert (info.doc, info.line, info.problems) == ("Do it, café.", 4, [])


def test_only_the_known_places_hold_tasks(project):
    for path in (
        ".shepherd/tasks.py",
        project / ".shepherd/tasks/a.py",
        config_home() / "tasks.py",
    ):
        assert is_tasks_file(project, path)
    for path in ("tasks.py", ".shepherd/host.py", ".shepherd/tasks/a.txt", "x/.shepherd/tasks.py"):
        assert not is_tasks_file(project, path)
