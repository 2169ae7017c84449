import random
import shutil
import subprocess
from pathlib import Path

import pytest

from shepherd_ls.runtime.settings import config_home
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, tools


def search(**given):
    return {"tool": "search", "input": given}


def git(project, *args):
    done = subprocess.run(
        ["git", "-c", "core.quotepath=off", *args], cwd=project, capture_output=True, check=False
    )
    assert done.returncode in (0, 1), done.stderr
    return done.stdout.decode()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_search_agrees_with_git_grep_on_a_random_tree(ws, project, backend, seed):
    dice = random.Random(seed)
    words = ["alpha", "Beta", "gamma1", "", "  x = 1", "a.b", "naïve", "alpha beta"]
    folders = ["src", "build", "node_modules", "a b", "-d", "dist"]
    names = ["a.py", "b.yml", "c.yaml", "d.log", "é.txt", ".hidden"]
    rules = ["/build/", "*.log", "dist/", "!c.yaml", "node_modules/", "/a.py", "src/*.yml"]

    def files(count):
        return {
            "/".join([*dice.choices(folders, k=dice.randrange(3)), dice.choice(names)]): "\n".join(
                dice.choices(words, k=dice.randrange(12))
            )
            for _ in range(count)
        }

    git(project, "init", "-q")
    write(project, files(15) | {"blob": b"alpha\0"})
    (project / "link").symlink_to("blob")
    git(project, "add", "-A")  # Before the rules, so that some tracked files match them.
    ignores = {name: "\n".join(dice.sample(rules, 4)) for name in (".gitignore", "src/.gitignore")}
    write(project, files(30) | ignores)
    made = files(8)
    cases = [
        (search(pattern="alpha"), ["alpha"]),
        (search(pattern="^beta$", ignore_case=True), ["-i", "^beta$"]),
        (search(pattern=r"\w\d|ï", context=2), ["-C2", r"\w\d|ï"]),
        (search(pattern="a", glob="*.{yml,yaml}"), ["a", "--", "*.yml", "*.yaml"]),
        (search(pattern="a", glob="src/**/*.py"), ["a", "--", ":(glob)src/**/*.py"]),
        (search(pattern="a", glob="!*.py"), ["a", "--", ":!*.py"]),
    ]
    creates = [{"tool": "create", "input": {"path": p, "content": t}} for p, t in made.items()]
    run = play(ws, *creates, *(turn for turn, _ in cases))
    write(project, made)
    everything = git(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    git(project, "add", "-f", "--", *everything.split("\0")[:-1])
    for (turn, args), output in zip(cases, outputs(run)[len(made) :], strict=True):
        found = "" if output.startswith("No matches") else output
        expected = git(project, "grep", "-nIP", *args)
        assert found == expected, turn


def test_search_reads_every_text_that_view_shows(ws, project):
    encodings = ["latin-1", "utf-16", "utf-8", "utf-8-sig"]
    write(project, {name: "Café\r\nb".encode(name) for name in encodings})
    write(project, {"wide": "\ufeffcafé 🎉".encode("utf-16-be"), "long": "x" * 9000 + "needle"})
    turns = (
        search(pattern="^CAFÉ$", ignore_case=True),
        search(pattern="🎉"),
        search(pattern="needle"),
    )
    found, wide, long = outputs(play(ws, *turns))
    assert found == "".join(f"{name}:1:Café\n" for name in encodings)
    assert wide == "wide:1:café 🎉\n"
    assert long.endswith("xneedle\n") and len(long) < 500


def test_a_pattern_sees_one_line_at_a_time(ws, project):
    write(project, {"a": "one\n\none two\n"})
    run = play(ws, *(search(pattern=each) for each in (r"one(?!\s)", "^$", r"one\s+one")))
    assert outputs(run) == ["a:1:one\n", "a:2:\n", "No matches."]


def test_search_finds_files_and_enters_ignored_folders_only_when_asked(ws, project, backend):
    write(project, {".gitignore": "deps/", "deps/m.js": "x\n", "src/a.js": "x\n", "src/b.py": "x"})
    run = play(
        ws,
        search(glob="*.js"),
        search(pattern="x", path=str(project / "deps")),
        search(pattern="x", glob="*.js", ignored=True),
        search(pattern="x", path="src/b.py"),
        search(pattern="x", path="nowhere"),
    )
    assert outputs(run)[:4] == [
        "src/a.js\n",
        f"{project}/deps/m.js:1:x\n",
        "deps/m.js:1:x\nsrc/a.js:1:x\n",
        "src/b.py:1:x\n",
    ]
    assert tools(run)[4].exit_code and "No such file" in outputs(run)[4]


def test_search_counts_the_matches_that_it_has_no_room_for(ws, project):
    write(project, {"a": "match\n" * 9000, "b": "match\n"})
    (output,) = outputs(play(ws, search(pattern="match")))
    *rows, last = output.splitlines()
    assert last.startswith(f"[{9001 - len(rows)} more lines match, in 2 files.")


def test_without_perl_search_uses_grep_and_says_so(ws, project):
    write(project, {"a": "one\ntwo\n", "bin/.keep": ""})
    for program in Path(shutil.which("xargs")).parent.iterdir():
        if not program.name.startswith("perl"):
            (project / "bin" / program.name).symlink_to(program)
    play(ws)  # The jail is probed in a folder of its own, where this PATH leads nowhere.
    write(config_home(), {"config.toml": f'env.PATH = "{project}/bin"'})
    (output,) = outputs(play(ws, search(pattern="TWO", ignore_case=True)))
    assert output.startswith("a:2:two\n[Perl is not installed")
