"""Calls by themselves. The guest runs as a plain process here; the CLI's tests run it jailed."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal

import pytest
from pydantic import BaseModel

import shepherd_ls as sp
from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.tasks.call import Call, Misfit, prepare
from tests.kit.folders import write

TASKS = '''
from __future__ import annotations
import os, sys
from dataclasses import dataclass
from typing import Literal
import shepherd_ls as sp

@dataclass
class Bug:
    file: str
    line: int

@sp.task
def plain(repo: sp.GitRepo, n: int, on: bool = False, tags: list[str] = [],
          mode: Literal["a", "b"] = "a", text: str = "") -> list[int]:
    """Count."""

@sp.task
def two(docs: sp.May[sp.GitRepo, sp.ReadOnly],
        code: sp.May[sp.GitRepo, sp.Writable("tests"), sp.Hidden("keys")]) -> str:
    """Test."""

@sp.task
def find(repo: sp.GitRepo, like: Bug, limit: int = 2 * 3) -> list[Bug]:
    """Find."""

@sp.task
def stamp(repo: sp.GitRepo, bug: Bug, how: str = "well") -> Bug:
    print("stamping")
    os.chdir("/")
    (repo.path / "STAMP").write_text(bug.file)
    if how == "raise":
        raise KeyError("oops")
    if how == "exit":
        sys.exit(7)
    return "no bug" if how == "misfit" else Bug(bug.file, bug.line + 1)

@sp.task
def online(repo: sp.May[sp.GitRepo, sp.Network("example.org")]) -> str:
    """Fetch."""

@sp.task
def sibling(lib: sp.May[sp.GitRepo, sp.Folder("../lib")]) -> str:
    """Port."""

@sp.task
def watch(worker: sp.Task, rule: str) -> None:
    """Keep the worker to `rule`."""
'''
BUG = '{"file": "a.py", "line": 1}'


@pytest.fixture
def root(project):
    write(project, {".shepherd/tasks.py": TASKS, "docs/a": "", "code/tests/a": "", "../lib/a": ""})
    return project


def executor(folder):
    def execute(argv, stdin):
        channel = folder.parent / "channel"
        done = subprocess.run(
            ["sh", "-c", 'exec "$@" 3>"$0" 2>&1', channel, *argv],
            input=stdin,
            stdout=subprocess.PIPE,
            cwd=folder,
            check=False,
        )
        return SimpleNamespace(
            output=done.stdout, exit_code=done.returncode, channel=channel.read_bytes()
        )

    return execute


def never(argv, stdin):
    raise AssertionError("nothing here needs the task imported")


def stored(call):
    return Call.from_json(json.loads(json.dumps(call.to_json())))


def test_built_in_tasks_need_no_import(project):
    call = prepare(project, None, prompt="Fix\nit").checked(never)
    assert (call.name, call.title, call.policy) == ("edit", "Fix it", Policy())
    assert call.check_result("Done.", never) == "Done."
    assert prepare(project, "ask", prompt="Why?").policy.writable == ()
    assert "only the fast" in prepare(project, "fix_tests", prompt="only the fast").prompt


def test_strings_from_a_command_line_become_typed_values(root):
    args = {"n": "3", "on": "true", "tags": '["x"]', "text": "3"}
    call = prepare(root, "plain", args=args).checked(never)
    assert call.args == {"n": 3, "on": True, "tags": ["x"], "text": "3"}
    assert stored(call) == call


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("nope", {}, "Use one of plain, two"),
        ("fix the bug", {}, "--prompt"),
        ("ask", {}, "--prompt TEXT"),
        ("plain", {}, "--arg n=VALUE"),
        ("plain", {"args": {"n": "x"}}, "should be int"),
        ("plain", {"args": {"n": True}}, "should be int"),
        ("plain", {"args": {"n": 1, "mode": "c"}}, "'a' or 'b'"),
        ("plain", {"args": {"n": 1, "m": 1}}, "no argument 'm'"),
        ("plain", {"args": {"n": 1, "repo": "."}}, "--bind"),
        ("plain", {"args": ["n"]}, "map names"),
        ("stamp", {"args": {"bug": BUG}, "prompt": "x"}, "has a body"),
        ("two", {"bindings": {"other": "."}}, "Use docs, code"),
        ("two", {"bindings": {"docs": "missing"}}, "not a folder"),
        ("two", {"bindings": {"docs": "code/tests"}}, "both read-only and writable"),
        ("two", {"bindings": {"docs": "~"}}, "home folder"),
        ("two", {"bindings": {"docs": "/"}}, "home folder"),
        ("two", {"bindings": {"docs": ".."}}, "holds the workspace"),
        ("two", {"bindings": {"docs": "~/stores"}}, "the store"),
        ("watch", {"args": {"rule": "x"}}, "--arg worker=TASK"),
    ],
)
def test_a_bad_call_gets_one_line_with_the_cure(root, home, task, options, words):
    (home / "stores").mkdir()
    with pytest.raises(UsageError) as caught:
        prepare(root, task, **options)
    assert words in str(caught.value) and "\n" not in str(caught.value)


def test_grants_become_the_policy(root):
    assert prepare(root, "two").policy == Policy(("code/tests",), ("code", "docs"), ("code/keys",))
    (root / "link").symlink_to("../lib")
    assert prepare(root, "two", bindings={"docs": "link"}).policy.areas == (".", "../lib")


def test_a_writable_path_cannot_be_a_link_out_of_its_folder(root):
    shutil.rmtree(root / "code/tests")
    (root / "code/tests").symlink_to("../../lib")
    with pytest.raises(UsageError, match="link that leaves"):
        prepare(root, "two")


@pytest.mark.parametrize(
    ("task", "hosts", "areas"),
    [
        ("online", ("example.org",), (".",)),
        ("sibling", (), (".", "../lib")),
        ("two", (), (".", "../lib")),
    ],
)
def test_a_project_reaches_out_only_with_consent(root, task, hosts, areas):
    shutil.rmtree(root / "docs")
    (root / "docs").symlink_to("../lib")
    with pytest.raises(UsageError, match="shepherd-ls trust"):
        prepare(root, task)
    trust.grant(root)
    policy = prepare(root, task).policy
    assert (policy.hosts, policy.areas) == (hosts, areas)
    write(root, {".shepherd/tasks.py": TASKS + "# changed"})
    with pytest.raises(UsageError, match="shepherd-ls trust"):
        prepare(root, task)


def test_the_users_own_tasks_need_no_consent(project):
    write(config_home(), {"tasks.py": TASKS})
    assert prepare(project, "online").policy.hosts == ("example.org",)


def test_the_first_message_is_the_same_wherever_the_workspace_is(root):
    copy = shutil.copytree(root, root.with_name("copy"))
    one = prepare(root, "plain", args={"n": 1, "on": True}).prompt
    assert one == prepare(copy, "plain", args={"on": "yes", "n": "1"}).prompt
    assert '"type": "array"' in one
    assert "`code/tests`" in prepare(root, "two", bindings={"code": root / "code"}).prompt


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2]",
        "See [a] and [9]:\n```json\n[1,\n 2]\n```\nBye.",
        "I found [3] at first, then [1, 2].",
    ],
)
def test_a_result_is_found_in_a_fence_or_after_prose(root, text):
    assert prepare(root, "plain", args={"n": 1}).check_result(text, never) == [1, 2]


@pytest.mark.parametrize("text", ["", "none found", '["a"]', '{"lines": [1]}', "[[1], [2]"])
def test_a_result_that_does_not_fit_is_explained_to_the_agent(root, text):
    with pytest.raises(Misfit, match=r'list\[int\].*"type": "array"'):
        prepare(root, "plain", args={"n": 1}).check_result(text, never)


def test_a_files_own_types_are_checked_by_the_guest(root):
    execute = executor(root)
    call = stored(prepare(root, "find", args={"like": BUG}).checked(execute))
    assert (call.args, call.defaults) == ({"like": json.loads(BUG)}, {"limit": 6})
    assert '"required": ["file", "line"]' in call.prompt
    assert call.check_result(f"Here: [{BUG}]", execute) == [json.loads(BUG)]
    with pytest.raises(Misfit, match=r"0\.line: Field required"):
        call.check_result('[{"file": "a"}]', execute)
    with pytest.raises(UsageError, match="argument like does not fit: line"):
        prepare(root, "find", args={"like": {"file": "a"}}).checked(execute)


def test_a_body_runs_as_it_was_read_wherever_the_workspace_lies(root):
    call = stored(prepare(root, "stamp", args={"bug": BUG}).checked(executor(root)))
    elsewhere = root.with_name("elsewhere")
    elsewhere.mkdir()
    outcome = call.run_body(executor(elsewhere))
    assert outcome == ("stamping\n", 0, {"file": "a.py", "line": 2}, None)
    assert (elsewhere / "STAMP").read_text() == "a.py" and not (root / "STAMP").exists()


@pytest.mark.parametrize(
    ("how", "status", "words"),
    [("raise", 1, "KeyError: 'oops'"), ("exit", 7, "status 7"), ("misfit", 1, "not return Bug")],
)
def test_a_failing_body_says_why(root, how, status, words):
    call = prepare(root, "stamp", args={"bug": json.loads(BUG), "how": how})
    outcome = call.run_body(executor(root))
    assert outcome.exit_code == status and words in outcome.error
    assert ('raise KeyError("oops")' in outcome.output) == (how == "raise")


def test_a_file_that_fails_on_import_is_one_line(root):
    write(root, {".shepherd/tasks.py": TASKS + "import missing_thing"})
    with pytest.raises(UsageError, match="Cannot load task find: ModuleNotFoundError"):
        prepare(root, "find", args={"like": BUG}).checked(executor(root))


class Report(BaseModel):
    items: list[Item]


@dataclass
class Item:
    name: str


def test_a_local_function_travels_with_its_types_and_imports(project):
    @dataclass
    class Order:
        count: int

    suffix = "!"

    @sp.task
    def make(repo: sp.GitRepo, order: Order, mode: Literal["a", "b"] = "a") -> Report:
        write(repo.path, {"made": mode})
        return Report(items=[Item(mode + suffix)] * order.count)

    call = stored(prepare(project, make, args={"order": Order(2)}).checked(never))
    outcome = call.run_body(executor(project))
    assert outcome.error is None, outcome.output
    assert make.result_from_json(outcome.result) == Report(items=[Item("a!")] * 2)
    assert (project / "made").read_text() == "a"


def test_a_task_typed_into_an_interpreter_is_told_from_a_contract(project):
    program = """
import json, pathlib, shepherd_ls as sp
from shepherd_ls.runtime.tasks.call import prepare
@sp.task
def contract(repo: sp.GitRepo) -> str: "Do."
@sp.task
def body(repo: sp.GitRepo) -> int: return 6 * 7
print(json.dumps([prepare(pathlib.Path.cwd(), task).to_json() for task in (contract, body)]))
"""
    output = subprocess.check_output([sys.executable], input=program.encode(), cwd=project)
    contract, body = map(Call.from_json, json.loads(output))
    assert not contract.has_body
    assert body.run_body(executor(project)).result == 42


def test_what_cannot_be_sent_to_the_jail_is_refused(project):
    lock = threading.Lock()

    @sp.task
    def locked() -> None:
        lock.acquire()

    with pytest.raises(UsageError, match="cannot be sent"):
        prepare(project, locked)


def test_an_overseer_hands_on_what_is_not_its_own(root):
    args = {"worker": "two", "rule": "No new files.", "n": "1"}
    call = prepare(root, "watch", prompt="Hurry.", args=args, bindings={"docs": "code"})
    assert (call.oversees, call.worker_args) == ("two", {"n": "1", "prompt": "Hurry."})
    assert call.worker_bindings == {"docs": "code"}
    assert "No new files." in call.prompt and "Hurry." not in call.prompt


def test_a_users_task_brings_its_neighbours(project):
    source = "import shepherd_ls as sp\nfrom words import WORD\n@sp.task\ndef say(): return WORD"
    write(config_home(), {"tasks.py": source, "words.py": "WORD = 'hi'"})
    assert prepare(project, "say").run_body(executor(project)).result == "hi"


def test_an_imported_grant_grants_nothing(project):
    source = "import shepherd_ls as sp\nfrom mine import Repo\n@sp.task\ndef f(r: Repo): 'Do.'"
    alias = "from shepherd_ls import GitRepo as Repo"
    write(project, {".shepherd/tasks.py": source, "mine.py": alias})
    call = prepare(project, "f", args={"r": "."})
    assert call.policy.writable == ()
    with pytest.raises(UsageError, match="hides a grant"):
        call.checked(executor(project))


def test_a_stored_call_with_a_field_of_a_later_release_is_read(root):
    call = prepare(root, "two")
    assert Call.from_json(call.to_json() | {"later": 1}) == call
