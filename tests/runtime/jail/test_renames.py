"""A folder can be renamed by any program, whichever layer holds it."""

import sys

import pytest

import shepherd_ls as sp
from tests.kit.folders import commit_all, fingerprint, write
from tests.kit.scripts import outputs, play, proposed, script
from tests.runtime.jail.test_behaviour import need, succeeded

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it tries Linux's system calls"),
    pytest.mark.usefixtures("backend"),
]
LISTING = "cd {} && find . -printf '%p %y %m %T@ %l\\n' | sort && grep -rs '' . | sort; cd ~-"
RENAME = """
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
failed = libc.renameat2(-100, sys.argv[1].encode(), -100, sys.argv[2].encode(), int(sys.argv[3]))
print(errno.errorcode[ctypes.get_errno()] if failed else "moved")
"""
NO_REPLACE, EXCHANGE = 1, 2


def rename(source, target, flags=0):
    return f"{sys.executable} -Sc '{RENAME}' {source} {target} {flags}"


def test_git_node_and_python_rename_the_users_folders(ws, project):
    need("git", "node")
    write(project, {"src/a.py": "a\n", "src/deep/b.py": "b\n", "web/c.js": "c\n", "doc/d": "d\n"})
    write(project, {".gitignore": "node_modules\n", "node_modules/old/index.js": "live\n"})
    commit_all(project)
    before = fingerprint(project)
    run = play(
        ws,
        "git mv src lib && git status --short",
        """node -e 'fs.renameSync("web", "lib/web"); fs.renameSync(...process.argv.slice(1))' """
        "node_modules/old node_modules/new",
        f"""{sys.executable} -Sc 'import os; os.rename("doc/", "docs"); os.rename("lib", "pkg")'""",
        "ls -A . node_modules; cat node_modules/new/index.js",
    )
    assert succeeded(run) == [
        "R  src/a.py -> lib/a.py\nR  src/deep/b.py -> lib/deep/b.py",
        "",
        "",
        ".:\n.git\n.gitignore\ndocs\nnode_modules\npkg\n\nnode_modules:\nnew\nlive",
    ]
    moved = ("docs/d", "pkg/a.py", "pkg/deep/b.py", "pkg/web/c.js")
    assert proposed(run) == dict.fromkeys(moved, "renamed")
    assert fingerprint(project) == before


def test_a_renamed_folder_keeps_its_modes_times_and_links(ws):
    made = "mkdir -p a/shut/in a/$'odd\\n\\xff' && echo x >a/shut/in/f && ln -s shut a/link"
    run = play(
        ws,
        f"{made} && mkfifo a/pipe && echo gone >a/gone && chmod 400 a/shut/in/f && chmod 555 a/s*",
        f"sleep 600 & rm a/gone; echo new >a/new; {LISTING.format('a')}; {rename('a', 'b')}; "
        + LISTING.format("b"),
        "ls -A . b/shut/in",
    )
    before, after = succeeded(run)[1].split("\nmoved\n")
    assert before == after
    assert "./shut d 555" in before
    assert run.try_(["ls", "-A", ".", "b/shut/in"]).output.decode() == outputs(run)[2]
    assert outputs(run)[2] == ".:\nb\n\nb/shut/in:\nf\n"


def test_a_rename_fails_and_exchanges_as_it_does_outside(ws, project):
    write(project, {"a/one": "1\n", "b/two": "2\n", "file": "f\n"})
    attempts = {
        rename("a", "b"): "ENOTEMPTY",
        rename("b", "file"): "ENOTDIR",
        rename("b", "b/inner"): "EINVAL",
        rename("b", "absent/b"): "ENOENT",
        rename("b", "a", NO_REPLACE): "EEXIST",
    }
    run = play(ws, "\n".join(attempts))
    assert (succeeded(run)[0].split(), proposed(run)) == (list(attempts.values()), {})
    run = play(ws, rename("a", "b", EXCHANGE), "ls -A . a b")
    assert succeeded(run) == ["moved", ".:\na\nb\nfile\n\na:\ntwo\n\nb:\none"]


@sp.task
def guarded(repo: sp.GitRepo, docs: sp.May[sp.GitRepo, sp.ReadOnly]) -> str:
    """Work."""


def test_a_folder_that_holds_a_read_only_path_stays(ws, project):
    write(project, {"site/docs/guide": "guide\n", "site/index": "index\n"})
    turns = script(f"{rename('site', 'other')}; {rename('site/docs', 'docs')}", "ls -A . site")
    run = ws.run(guarded, bindings={"repo": ".", "docs": "site/docs"}, provider=turns)
    assert "moved" not in outputs(run)[0]
    assert (outputs(run)[1], proposed(run)) == (".:\nsite\n\nsite:\ndocs\nindex\n", {})
