"""What is ignored, tracked and secret is what Git says."""

import random
import shutil
import subprocess

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.review.merge.stack import stack
from tests.kit.folders import commit_all, git, write
from tests.kit.ignore_rules import PATHS, random_rules, untracked
from tests.kit.proposals import Desk, content
from tests.kit.scripts import outputs, play, proposed


def after_writing(desk, paths):
    """The changes of a run that wrote these files."""
    base = desk.today()
    written = stack(desk.layer_store, base, dict.fromkeys(paths, content("agent\n")))
    return changes(desk.layer_store, base, written)


def proposes(desk, paths):
    return {change.path for change in after_writing(desk, paths).files}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_random_rules_propose_what_git_status_lists(tmp_path, home, seed):
    """Half of the files are the user's already, and half are new."""
    chance = random.Random(seed)
    whole, half = tmp_path / "whole", tmp_path / "half"
    for folder, paths in ((whole, PATHS), (half, chance.sample(PATHS, len(PATHS) // 2))):
        write(folder, dict.fromkeys(paths, "mine\n"))
        git(folder, "init", "-q")
    desk = Desk(half)
    for _ in range(25):
        rules = {name: random_rules(chance) for name in (".gitignore", "data/.gitignore")}
        rules[".git/info/exclude"] = random_rules(chance, most=1)
        write(home, {".config/git/ignore": random_rules(chance, most=1)})
        write(whole, rules)
        write(half, rules)
        assert proposes(desk, PATHS) == untracked(whole) & set(PATHS), rules


@pytest.mark.parametrize(
    ("rules", "kept"),
    [("data/**\n!data/README.md\n", "data/README.md"), ("*\n!*/\n!*.py\n", "data/deep/a.py")],
)
def test_a_rule_can_take_a_file_back(ws, project, backend, rules, kept):
    write(project, {".gitignore": rules})
    run = play(ws, "mkdir -p data/deep; touch data/README.md data/deep/a.py")
    assert proposed(run) == {kept: "added"}


@pytest.mark.parametrize("rule", ["*a" * 12 + "*b", "**/a/" * 12 + "**/b", "**/*a*a*a/" * 12 + "b"])
@pytest.mark.timeout(60)
def test_a_rule_full_of_stars_does_not_spin_the_host(ws, rule):
    paths = ["a" * 50, "a/" * 50 + "c", "aaaaaaaaa/" * 50 + "c"]
    make = "".join(f"install -D /dev/null {path};" for path in paths)
    run = play(ws, f"echo '{rule}' >.gitignore; {make}")
    assert set(proposed(run)) == {".gitignore", *paths}


def test_folders_may_nest_deeper_than_python_recurses(project):
    desk, deep = Desk(project), "d/" * 1100
    write(project, {".gitignore": "*.o\n"})
    assert proposes(desk, [f"{deep}a.c", f"{deep}a.o"]) == {f"{deep}a.c"}
    subprocess.run(["rm", "-r", desk.layer_store.path], check=True)  # pytest's clean-up recurses.


FORMATS = {
    "plain": ([], []),
    "sha256": (["--object-format=sha256"], []),
    "version 4": ([], ["update-index", "--index-version", "4"]),
    "split": ([], ["update-index", "--split-index"]),
    "sparse": ([], ["sparse-checkout", "set", "--sparse-index", "src"]),
    "sparse sha256": (
        ["--object-format=sha256"],
        ["sparse-checkout", "set", "--sparse-index", "src"],
    ),
}


def tracked_under_a_rule(project, init=()):
    write(project, {"src/dist/keep.js": "1\n", "far/away": "1\n", "src/.env.test": "1\n"})
    git(project, "init", "-q", *init)
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Start")
    write(project, {".gitignore": "dist/\n.env*\n", "src/dist/junk.js": "1\n", ".env": "KEY"})


@pytest.mark.parametrize("name", FORMATS)
def test_a_tracked_file_is_proposed_in_every_format(ws, project, name):
    init, convert = FORMATS[name]
    tracked_under_a_rule(project, init)
    git(project, *convert or ["status"])
    run = play(ws, "for f in src/dist/* src/.env.test; do echo 2 >>$f; done; cat .env")
    assert proposed(run) == {"src/dist/keep.js": "modified", "src/.env.test": "modified"}
    assert "KEY" not in outputs(run)[0]
    assert run.to_json()["warnings"] == []


@pytest.mark.parametrize("damage", ["garbage", "cut short", "lost its shared half", "sparse"])
def test_where_the_index_cannot_tell_files_are_proposed_and_secrets_hidden(ws, project, damage):
    tracked_under_a_rule(project)
    index = project / ".git/index"
    sound = index.read_bytes()
    if damage == "sparse":
        git(project, "sparse-checkout", "set", "--sparse-index", "far")
        write(project, {"src/dist/keep.js": "1\n", "src/.env.test": "1\n"})
    elif damage == "lost its shared half":
        git(project, "update-index", "--split-index")
        next(project.glob(".git/sharedindex.*")).unlink()
    else:
        index.write_bytes(b"DIRC" * 99 if damage == "garbage" else sound[:-30])
    run = play(ws, "echo 2 >src/dist/keep.js; cat .env src/.env.test 2>/dev/null; echo end")
    assert (proposed(run), outputs(run)) == ({"src/dist/keep.js": "modified"}, ["end\n"])
    (warning,) = run.summary().warnings
    assert ".git/index " + ("is sparse" if damage == "sparse" else "cannot be read") in warning
    index.write_bytes(sound)
    run = play(ws, "cat src/.env.test")
    assert (run.summary().warnings, outputs(run)) == ([], ["1\n"])


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_tracked_file_that_the_user_has_deleted_may_be_made_again(project, folder):
    tracked_under_a_rule(project)
    shutil.rmtree(project / "src/dist")
    dist = "src/dist" if folder == "." else "dist"
    with sp.open(project / folder) as ws:
        run = play(ws, f"mkdir {dist}; echo 2 | tee {dist}/keep.js {dist}/junk.js")
        assert proposed(run) == {f"{dist}/keep.js": "added"}


def test_a_secret_is_hidden_as_soon_as_git_stops_tracking_it(project):
    tracked_under_a_rule(project)
    desk = Desk(project)
    assert desk.today().tree().secrets == (".env",)
    git(project, "rm", "-q", "--cached", "src/.env.test")
    assert desk.today().tree().secrets == (".env", "src/.env.test")


SETTING = "[core]\n\texcludesFile = ~/rules\n"
SOURCES = {
    "the repository's config": {"project/.git/config": SETTING},
    "a relative path": {"project/.git/config": "[core]\nexcludesfile=mine", "project/mine": ".env"},
    "the work tree's config": {
        "project/.git/config": "[core]\nrepositoryformatversion=1\n[extensions]\nworktreeConfig",
        "project/.git/config.worktree": SETTING,
    },
    "info/exclude": {"project/.git/info/exclude": ".env\n"},
    "the user's config": {".gitconfig": SETTING},
    "the user's other config": {".config/git/config": SETTING},
    "the user's default file": {".config/git/ignore": ".env\n"},
    "an include": {".gitconfig": "[include]\npath = more", "more": SETTING},
    "an include for the folder": {
        ".gitconfig": '[includeIf "gitdir:~/project/"]\npath = ~/more',
        "more": SETTING,
    },
    "another case": {"project/.git/config": "[core]\nignoreCase", "project/.gitignore": ".ENV"},
}


@pytest.mark.parametrize("source", [*SOURCES, "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"])
def test_a_secret_is_hidden_however_git_comes_to_ignore_it(home, monkeypatch, source):
    project = home / "project"
    write(home, {"project/.gitignore": "*.o\n", "rules": ".env\n", "elsewhere": SETTING})
    commit_all(project)
    write(project, {".env": "KEY"})
    with sp.open(project) as ws:
        assert ws.freeze().tree().secrets == ()
        if source in SOURCES:
            write(home, SOURCES[source])
        else:
            monkeypatch.setenv(source, str(home / "elsewhere"))
        assert git(project, "check-ignore", ".env") == ".env\n"
        assert "No such file" in outputs(play(ws, "cat .env"))[0]


@pytest.mark.parametrize("rules", ["secrets/\n", "secrets/*\n!.gitkeep\n"])
def test_a_tracked_file_does_not_bring_a_folder_of_secrets_along(ws, project, rules):
    write(project, {"secrets/.gitkeep": ""})
    commit_all(project)
    write(project, {".gitignore": rules, "secrets/db.txt": "KEY"})
    assert outputs(play(ws, "ls -A secrets")) == [".gitkeep\n"]


def test_a_submodule_goes_by_its_own_rules(project, tmp_path):
    write(tmp_path / "lib", {".gitignore": "*.o\n", "kept.log": "1\n"})
    commit_all(tmp_path / "lib")
    write(project, {".gitignore": "*.log\n"})
    commit_all(project)
    git(project, "submodule", "add", "-q", str(tmp_path / "lib"))
    write(project, {".git/modules/lib/info/exclude": "*.tmp\n", "lib/old.log": "1\n"})
    paths = ["a.log", "a.o", "lib/kept.log", "lib/old.log", "lib/new.log", "lib/a.o", "lib/a.tmp"]
    found = proposes(Desk(project), paths)
    write(project, dict.fromkeys(paths, "agent\n"))
    assert found == {"a.o", "lib/kept.log", *(f"lib/{each}" for each in untracked(project / "lib"))}


def test_a_tracked_file_in_a_cache_folder_is_the_projects_own(ws, project, backend):
    write(project, {".hypothesis/examples/a": "1\n", ".hypothesis/examples/b": "1\n"})
    commit_all(project)
    write(project, {"sub/.hypothesis/junk": "1\n"})
    run = play(ws, "git status --short; ls -A sub", "cd .hypothesis/examples; echo 2 >a; rm b")
    assert outputs(run)[0] == ""
    assert proposed(run) == {
        ".hypothesis/examples/a": "modified",
        ".hypothesis/examples/b": "deleted",
    }


def test_the_folder_of_another_version_control_system_is_never_proposed(project):
    write(project, {".gitignore": "!*\n", ".jj/repo/op": "1\n"})
    assert proposes(Desk(project), [".jj/repo/op", ".jj/new", "sub/.hg/new", "a"]) == {"a"}


def test_an_agent_cannot_hide_a_new_file_by_rules_that_are_never_accepted(ws, project):
    write(project, {".gitignore": "*.o\n"})
    commit_all(project)
    run = play(ws, "mkdir -p .git/info; echo new >.git/info/exclude; touch new")
    assert (proposed(run), run.proposal.left_out) == ({"new": "added"}, 0)


def test_what_is_left_out_is_named_in_few_words(project):
    write(project, {".gitignore": ".env\n.venv/\nnode_modules/\n*.o\n", ".venv/old": "1"})
    desk = Desk(project)
    packages = [f"web/node_modules/m{n}/index.js" for n in range(300)]
    found = after_writing(desk, ["web/.env", ".venv/new", "web/a.o", "web/a.c", *packages])
    assert found.left_out == 303
    assert found.left_out_paths == ("web/.env", "web/node_modules/", ".venv/new", "web/a.o")
    found = after_writing(desk, ["web/.env", *packages, *(f"{n}.o" for n in range(300))])
    assert (found.left_out, len(found.left_out_paths)) == (601, 100)
    assert found.left_out_paths[:2] == ("web/.env", "web/node_modules/")
