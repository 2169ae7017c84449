"""In every view, a build remakes what was made from other bytes, and nothing else."""

import os
import re
import shutil
import subprocess

import pytest

import shepherd_ls as sp
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, proposed, script

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

MAKEFILE = """\
all: {0}a.made {0}b.made
\t@echo $$(cat $^)
{0}%.made: %.in
\t@mkdir -p $(@D); echo made $*; cp $< $@
"""
BOTH_NEW = "echo new >a.in; echo new >b.in"


@pytest.fixture(params=["out/", ""], ids=["in a folder", "beside the sources"])
def sources(request, project, backend):
    """An ignored folder shows through live, and an ignored file is frozen."""
    rules = "out/\n*.made\n"
    makefile = MAKEFILE.format(request.param)
    write(project, {"Makefile": makefile, ".gitignore": rules, "a.in": "old\n", "b.in": "old\n"})
    build(project)
    return request.param


def build(project, command="make"):
    return subprocess.run(command, shell=True, cwd=project, check=True, capture_output=True).stdout


def result(output):
    """What was remade, and what the build gave."""
    *made, gave = (output.decode() if isinstance(output, bytes) else output).splitlines()
    return "".join(line.removeprefix("made ") for line in made), gave


def tried(run, **options):
    return result(run.try_(["make"], **options).output)


def hunk(run, path):
    return next(file.hunks[0].id for file in run.proposal.files if file.path == path)


@pytest.mark.long
def test_a_hunk_that_is_left_out_is_not_in_the_build(ws, sources):
    run = play(ws, BOTH_NEW, "make")
    assert tried(run) == ("", "new new")
    assert tried(run, merged=True) == ("", "new new")
    assert tried(run, hunks=[hunk(run, "a.in")]) == ("b", "new old")
    run.proposal.discard(hunks=[hunk(run, "b.in")])
    assert tried(run, merged=True) == ("b", "new old")
    run.resume("Go on.", provider=script("make", "make"))
    assert [result(each) for each in outputs(run)[-2:]] == [("b", "new old"), ("", "new old")]
    assert proposed(run) == {"a.in": "modified"}


def test_what_the_user_builds_later_is_not_taken_for_the_runs(ws, project, sources):
    run = play(ws, "echo new >a.in", "true")
    write(project, {"a.in": "mine\n", "b.in": "mine\n"})
    build(project)
    remade = "ab" if sources else "a"
    assert tried(run) == (remade, "new old")
    assert tried(run, step=0)[1] == "old old"
    assert tried(run, hunks=[hunk(run, "a.in")]) == (remade, "new old")
    edited = next(step.n for step in run.trace if step.kind == "tool")
    fork = run.fork(edited, provider=script("make", "make"))
    assert [result(each) for each in outputs(fork)[-2:]] == [(remade, "new old"), ("", "new old")]
    assert proposed(fork) == {"a.in": "modified"}
    assert [step.files for step in fork.trace if step.kind == "tool"][1:] == [[], []]
    run.revert(edited).resume(provider=script("make"))
    assert result(outputs(run)[-1]) == (remade, "new old")


def test_a_replay_builds_the_recorded_sources(ws, project, sources):
    run = play(ws, "echo new >a.in", "make")
    write(project, {"b.in": "mine\n"})
    build(project)
    assert result(outputs(run.replay())[-1])[1] == "new old"
    assert result(outputs(run.replay(refresh=True))[-1]) == ("a", "new mine")


def test_merged_with_todays_files_each_side_keeps_what_it_built(ws, project, sources):
    run = play(ws, "echo new >a.in", "make")
    write(project, {"b.in": "mine\n"})
    assert tried(run, merged=True) == ("b", "new mine")
    build(project)
    assert tried(run, merged=True)[1] == "new mine"
    assert "b" not in tried(run, merged=True)[0]


def test_a_clean_build_of_the_users_does_not_hide_the_runs_edit(ws, project, sources):
    run = play(ws, "echo new >a.in")
    build(project, "make -B")
    assert tried(run) == tried(run, merged=True) == ("a", "new old")


def test_an_edit_that_the_user_built_and_took_back_is_not_in_the_build(ws, project, sources):
    run = play(ws, "echo new >a.in")
    write(project, {"b.in": "mine\n"})
    build(project)
    write(project, {"b.in": "old\n"})
    assert tried(run)[1] == tried(run, merged=True)[1] == "new old"


def test_a_build_during_the_run_misleads_neither_it_nor_its_guard(ws, project, sources):
    def meddle(run, step):
        if step.kind == "tool" and step.files == ["a.in"]:
            write(project, {"a.in": "mine\n", "b.in": "mine\n"})
            build(project)

    guard = sp.Guard(check="make | grep -x '... old'")
    run = play(ws, "echo new >a.in", "make", "echo bad >b.in", supervisor=[meddle, guard])
    assert result(outputs(run)[1])[1] == "new old"
    assert proposed(run) == {"a.in": "modified"}


def test_the_winner_of_a_race_brings_its_build_along(ws, sources):
    attempts = [script("echo bad >a.in; make"), script("echo new >a.in; make")]
    race = sp.BestOf(2, "make | grep -x 'new old'", attempts)
    run = play(ws, meta=race)
    assert tried(run) == ("", "new old")


def test_two_runs_that_have_both_built_can_be_merged(ws, sources):
    other = play(ws, "echo new >b.in", "make -B")
    run = play(ws, "echo new >a.in", "make -B")
    assert tried(run.merge(other))[1] == "new new"


def test_a_build_in_the_runs_own_tmp_follows_its_sources_too(ws, project, backend):
    write(project, {"Makefile": MAKEFILE.format("$(TMPDIR)/"), "a.in": "old\n", "b.in": "old\n"})
    run = play(ws, BOTH_NEW, "make")
    assert tried(run, hunks=[hunk(run, "a.in")]) == ("b", "new old")


def test_a_tracked_output_is_made_again_without_its_sources_hunk(ws, project):
    write(project, {"Makefile": MAKEFILE.format(""), "a.in": "old\n", "b.in": "old\n"})
    build(project)
    run = play(ws, "echo new >b.in", "make")
    assert tried(run, hunks=[hunk(run, "b.made")]) == ("b", "old old")
    assert tried(run, hunks=[hunk(run, "b.in")]) == ("b", "old new")


def test_a_source_that_is_left_out_leaves_what_was_made_of_them_all(ws, project):
    makefile = "all.made: $(wildcard parts/*)\n\t@cat $^ >$@\n"
    write(project, {"Makefile": makefile, ".gitignore": "*.made\n", "parts/a": "old\n"})
    run = play(ws, "echo more >parts/b", "make")
    run.proposal.discard()
    assert run.try_(["sh", "-c", "make -s; cat all.made"]).output == b"old\n"


C_PROJECT = {
    ".gitignore": "build/\n",
    "Makefile": "build/prog: $(patsubst %.c,build/%.o,$(wildcard *.c))\n\t@cc -o $@ $^\n"
    "build/%.o: %.c word.h\n\t@mkdir -p build; echo made $*; cc -c -o $@ $<\n",
    "word.h": '#include <stdio.h>\n#define SAY(w) printf("%s ", w)\n',
    "a.c": '#include "word.h"\nvoid a(void) { SAY("old"); }\n',
    "b.c": '#include "word.h"\nvoid b(void) { SAY("old"); }\n',
    "m.c": "void a(void), b(void);\nint main(void) { a(); b(); }\n",
}
EXTRA = '#include "word.h"\n__attribute__((constructor)) void x(void) { SAY("extra"); }'


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_holds_the_code_of_the_view(ws, project, backend):
    def program(**options):
        made, gave = result(run.try_(["sh", "-c", "make -s && build/prog"], **options).output)
        return "".join(sorted(made)), gave.strip()

    write(project, C_PROJECT)
    build(project)
    run = play(ws, f"sed -i s/old/new/ a.c b.c; echo '{EXTRA}' >x.c", "make")
    a, b, x = (hunk(run, name) for name in ("a.c", "b.c", "x.c"))
    assert program() == ("", "extra new new")
    assert program(hunks=[a, x]) == ("b", "extra new old")
    assert program(hunks=[a, b])[1] == "new new"
    build(project, "sed -i 's/%s /%s! /' word.h && make")
    assert program()[1] == "extra new new"
    assert program(merged=True)[1] == "extra! new! new!"


def crate(name, code, more=""):
    manifest = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'
    return {f"{name}/Cargo.toml": manifest, f"{name}/src/{'main' if more else 'lib'}.rs": code}


@pytest.fixture
def cargo(monkeypatch):
    """Not rustup's stand-in, which finds no toolchain in a scratch home."""
    for folder in os.get_exec_path():
        if shutil.which("cargo", path=folder) and not shutil.which("rustup", path=folder):
            return monkeypatch.setenv("PATH", folder, prepend=os.pathsep)
    return pytest.skip("needs cargo")


@pytest.mark.long
def test_cargo_compiles_the_crates_that_differ(cargo, ws, project, backend):
    def program(run, **options):
        output = run.try_(["cargo", "run", "--offline"], **options).output.decode()
        return sorted(re.findall(r"Compiling (\w+)", output)), output.splitlines()[-1]

    uses = '[dependencies]\na = { path = "../a" }\nb = { path = "../b" }\n'
    write(project, crate("app", 'fn main() { println!("{} {}", a::W, b::W); }\n', uses))
    for name in "ab":
        write(project, crate(name, 'pub const W: &str = "old";\n'))
    write(project, {"Cargo.toml": '[workspace]\nmembers = ["app"]\nresolver = "2"\n'})
    write(project, {".gitignore": "target/\n"})
    build(project, "cargo build --offline")
    built = play(ws, "sed -i s/old/new/ [ab]/src/lib.rs", "cargo build --offline")
    unbuilt = play(ws, "sed -i s/old/new/ a/src/lib.rs")
    assert program(built) == program(built, merged=True) == ([], "new new")
    built.proposal.discard(hunks=[hunk(built, "b/src/lib.rs")])
    assert program(built, merged=True) == (["app", "b"], "new old")
    build(project, "sed -i s/old/mine/ [ab]/src/lib.rs && cargo build --offline")
    assert program(unbuilt) == (["a", "app", "b"], "new old")
