"""Each reader of Git's files gives what Git itself does."""

import os
import random

import pytest

from shepherd_ls.runtime.layers.gitfiles import config
from shepherd_ls.runtime.layers.ignore import Rules
from shepherd_ls.runtime.layers.repository import Repository
from tests.kit.folders import commit_all, git, write
from tests.kit.ignore_rules import PATHS, random_rules, untracked


def is_ignored(rules, path):
    *folders, name = path.split("/")
    for folder in folders:
        if rules.ignores(folder, folder=True):
            return True
        rules = rules.enter(folder)
    return rules.ignores(name, folder=False)


@pytest.mark.long
@pytest.mark.parametrize("fold_case", [False, True])
def test_random_rules_ignore_what_git_ignores(project, fold_case):
    chance = random.Random(fold_case)
    write(project, dict.fromkeys(PATHS, ""))
    git(project, "init", "-q")
    for _ in range(int(os.environ.get("RULE_SETS", "250"))):
        write(project, {".git/info/exclude": (text := random_rules(chance))})
        rules = Rules.of((("", text),), fold_case=fold_case)
        shown = {path for path in PATHS if not is_ignored(rules, path)}
        assert shown == untracked(project, "-c", f"core.ignoreCase={fold_case}"), text


@pytest.mark.parametrize("objects", ["sha1", "sha256"])
@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("split", [False, True])
def test_an_index_tracks_what_git_lists(project, objects, version, split):
    paths = [*PATHS, *(f"many/{n:03}" for n in range(300)), "long/" * 60 + "x", "m", "new", "meant"]
    write(project, dict.fromkeys(paths[:-2], ""))
    git(project, "init", "-q", f"--object-format={objects}")
    git(project, "config", "index.version", str(version))
    git(project, "config", "core.splitIndex", str(split))
    git(project, "config", "splitIndex.maxPercentChange", "100")
    git(project, "add", "-A")
    write(project, {"new": "", "meant": "", "ab": "changed"})
    git(project, "add", "new", "ab")
    git(project, "add", "--intent-to-add", "meant")
    git(project, "rm", "-qr", "--cached", "many/[01]*", "many/250", "src", "a.py")
    repository = Repository.at(project)
    tracked = {path for path in paths if repository.tracks(f"{project}/{path}")}
    assert tracked == set(git(project, "ls-files", "-z").split("\0")[:-1])
    folders = [repository.tracks(f"{project}/{path}") for path in ("data/sub", "src", "man")]
    assert folders == [True, False, False]


CONFIG = """\ufeff# A comment = with [things] in it\r
[Core] Bare = false ; on the header's line\r
\tflag
\tempty =
\tquoted = " a # b " c\\t\\"d\\"  # comment
\tlong = one \\
two
[Section "Sub \\"x\\".y"]
\tkey-2=é
[old.Style]
\tkey = a\\\\b
[include]
\tpath = missing
\tpath = conf/plain
"""
CONDITIONS = [
    *("gitdir:~/work/", "gitdir:./work/", "gitdir:work/app/.git", "gitdir:~/work", "gitdir:/**"),
    *("gitdir:~/WORK/", "gitdir/i:~/WORK/", "gitdir:~/other/", "gitdir:*/app/", "unknown:x"),
    *("onbranch:main", "onbranch:ma*", "onbranch:main/", "onbranch:other"),
    *("hasconfig:remote.*.url:ssh://a.invalid/**", "hasconfig:remote.*.url:ssh://a.invalid/*"),
]


def test_the_configuration_is_what_git_lists(home):
    project = home / "work/app"
    write(project, {"a": ""})
    commit_all(project)
    git(project, "remote", "add", "origin", "ssh://a.invalid/team/app")
    includes = "".join(f'[includeIf "{each}"]\npath = ~/conf/if\n' for each in CONDITIONS)
    write(home, {".gitconfig": CONFIG + includes, ".config/git/config": "[first]\nkey = 1"})
    write(home, {"conf/plain": "[include]\npath = if", "conf/if": "[included]\nkey = yes"})
    listed = [each.partition("\n") for each in git(project, "config", "-lz").split("\0")[:-1]]
    expected = [(key, value if has_value else None) for key, has_value, value in listed]
    # The last three are what the test's own `git` passes on its command line.
    assert config.all_entries(project / ".git", project / ".git") == expected[:-3]
