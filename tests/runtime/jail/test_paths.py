"""A path is a file where it is used as one, and text everywhere else, on either backend."""

import gzip
import io
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.clone import redirection
from tests.kit.folders import commit_all, write
from tests.kit.scripts import outputs, play, proposed, tools
from tests.runtime.jail.test_behaviour import need, succeeded

SOURCE = 'DIR = "/tmp/upload"\nprint(len(DIR))\n'
PYTHON = f"{sys.executable} -S"
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a broker")


@pytest.fixture(params=["overlay", "clone", "clone-without-a-broker"])
def any_jail(request, monkeypatch):
    """The last stands for macOS, where no call can be redirected."""
    if sys.platform != "linux" and request.param != "clone":
        pytest.skip("it needs Linux")
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", request.param.partition("-")[0])
    if request.param.endswith("broker"):
        monkeypatch.setattr(redirection, "POSSIBLE", False)


@pytest.fixture
def clone(monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "clone")


def call(tool, **given):
    return {"tool": tool, "input": given}


def test_a_pattern_is_left_alone(ws, project, any_jail):
    need("git")
    write(project, {"a.py": SOURCE, "b.py": SOURCE, "c.py": f'ROOT = "{project}/data"\n'})
    commit_all(project)
    run = play(
        ws,
        f"grep -c /tmp/upload {project}/a.py; git grep -l '/tmp/upload'; grep -l {project}/data *",
        "old=/tmp/upload; grep -l $old a.py; find . -name a.py | xargs grep -A 0 -l -e /tmp/upload",
        f"sed -i.old 's|/tmp/upload|/tmp/other|' {project}/a.py && rm a.py.old",
        call("search", pattern="/tmp/upload"),
        call("replace", path=f"{project}/b.py", old="/tmp/upload", new="/tmp/mine"),
        "git commit -qam 'Leave /tmp/upload' && git log -1 --format=%s | wc -c",
    )
    assert succeeded(run)[:4] == [
        "1\na.py\nb.py\nc.py",
        "a.py\n./a.py",
        "",
        'b.py:1:DIR = "/tmp/upload"',
    ]
    assert int(outputs(run)[5]) == len("Leave /tmp/upload\n")
    assert run.read("a.py").decode() == SOURCE.replace("upload", "other")
    assert run.read("b.py").decode() == SOURCE.replace("upload", "mine")
    for argv in (["grep", "-c", "/tmp/upload", "a.py"], ["sh", "-c", "grep -c /tmp/upload a.py"]):
        assert ws.exec(argv).result == "1\n"


@linux
def test_a_perl_substitution_finds_its_text(ws, project, backend):
    need("perl")
    write(project, dict.fromkeys(("a.py", "b.py"), SOURCE))
    run = play(
        ws, "perl -pi -e 's#/tmp/upload#/tmp/x#' a.py; perl -i -pe s,/tmp/upload,/tmp/x,g b.py"
    )
    assert run.read("a.py") == run.read("b.py") == SOURCE.replace("upload", "x").encode()


def test_text_reaches_a_file_as_it_was_written(ws, project, any_jail):
    need("ruff", "gzip")
    fits = 'paths = ["/tmp/upload/one", "/tmp/upload/two", "/tmp/upload/three"]\n'
    run = play(
        ws,
        f"cat >a.py <<'END'\n{SOURCE}END\n{PYTHON} a.py; gzip <a.py >a.gz",
        f"cat <<END | tee {project}/b.py >/tmp/b.py\n{fits}END\nruff format -qn b.py",
        f"echo /tmp/upload {project} | gzip >c.gz; printf %s /tmp/upload | wc -c",
        "echo $PWD $TMPDIR/x >d",
        "gzip d",
    )
    assert succeeded(run) == ["11", "", "11", "", ""]
    assert run.read("b.py").decode() == fits
    packed = {name: gzip.decompress(run.read(f"{name}.gz")).decode() for name in "acd"}
    assert packed == {"a": SOURCE, "c": f"/tmp/upload {project}\n", "d": f"{project} /tmp/x\n"}


def test_a_private_file_keeps_its_text_in_another_work_folder(ws, any_jail):
    run = play(ws, f"cat >/tmp/a.py <<'END'\n{SOURCE}END")
    ws.exec(["true"])  # The work folder moves on, so the file has to be copied back in.
    assert run.try_([sys.executable, "/tmp/a.py"]).output == b"11\n"


def test_words_that_name_files_lead_into_the_jail(ws, project, home, any_jail):
    need("git", "gcc")
    write(project, {"a.c": "#include <b.h>\n", "in/b.h": ""})
    commit_all(project)
    run = play(
        ws,
        f"mkdir -p /tmp/out/deep && cd {project}/in && export OUT=/tmp/out; f() {{ ls /tmp/out; }}",
        f'gcc -I{project}/in -c ../a.c -o"$OUT/a.o" && cp $OUT/a.o "/tmp/out/my copy" && f',
        f"echo x >>{project}/a.c && git add {project}/a.c && git diff --cached --name-only",
        f'[ "$PWD" = {project}/in ] && sh -c "ls /tmp/out/deep; echo y >{home}/y" && cat ~/y',
        "for f in /tmp/out/*.o; do test -f $f && echo $(basename $f); done",
        "bash <<'END'\ngrep -c /tmp/none /tmp/out/a.o; rm -r /tmp/out\nEND\nls /tmp/out 2>&- || :",
    )
    assert succeeded(run) == ["", "a.o\ndeep\nmy copy", "a.c", "y", "a.o", "0"]


INLINE = f"""{PYTHON} -c 'path = "/tmp/upload"; open(path, "w").write("x"); print(len(path))'"""


@linux
def test_an_inline_program_sees_its_own_text_and_opens_the_private_file(ws, backend):
    assert succeeded(play(ws, INLINE, "cat $TMPDIR/upload")) == ["11", "x"]


def test_without_a_broker_an_inline_program_is_translated_and_the_output_says_so(
    ws, clone, monkeypatch
):
    monkeypatch.setattr(redirection, "POSSIBLE", False)
    document = f"{PYTHON} <<'END'\nprint(open('/tmp/upload').read())\nEND"
    first, second, third = succeeded(play(ws, INLINE, document, "cat /tmp/upload"))
    assert "/tmp/upload in the inline program was translated" in first
    assert second.startswith("x\n") and "was translated" in second
    assert third == "x"


@linux
def test_programs_open_the_users_paths_by_every_kind_of_call(ws, project, backend):
    shutil.copy(Path(__file__).with_name("guests") / "use_paths.py", project)
    run = ws.exec([sys.executable, "use_paths.py", str(project).encode().hex()])
    assert run.result == "all worked\n"
    assert proposed(run) == {"new/deep/file": "added"}


@linux
def test_a_redirected_call_gives_what_the_kernel_gives_for_the_copys_own_path(ws, project, clone):
    shutil.copy(Path(__file__).with_name("guests") / "compare_calls.py", project)
    assert ws.exec([sys.executable, "-S", "compare_calls.py"]).result == "all alike\n"


@linux
def test_a_redirected_path_leads_to_nothing_that_the_jail_could_not_reach(
    ws, project, clone, tmp_path
):
    write(tmp_path, {"outside/file": "private"})
    master, slave = os.openpty()
    targets = [tmp_path / "outside/file", tmp_path / "outside/new", os.ttyname(slave)]
    shutil.copy(Path(__file__).with_name("guests") / "follow_links.py", project)
    with open(master), open(slave):
        run = ws.exec([sys.executable, "follow_links.py", *(os.fsencode(t).hex() for t in targets)])
    assert run.result.split() == ["refused"] * 6 + ["itself", "opened", "refused"]
    assert os.listdir(tmp_path / "outside") == ["file"]


@linux
def test_an_archive_holds_the_paths_that_it_was_given(ws, project, backend):
    run = play(ws, f"touch /tmp/a b; tar -cPf {project}/all.tar /tmp/a {project}/b")
    with tarfile.open(fileobj=io.BytesIO(run.read("all.tar"))) as archive:
        assert archive.getnames() == ["/tmp/a", f"{project}/b"]


@pytest.mark.long
def test_a_relative_path_that_a_tool_works_out_is_stored_as_the_users(ws, project, backend):
    need("npm")
    write(project, {"package.json": "{}"})
    package = (
        """mkdir /tmp/pkg; echo '{"name": "pkg", "version": "1.0.0"}' >/tmp/pkg/package.json"""
    )
    install = "npm install --offline --no-audit --silent"
    run = play(ws, f"{package}; {install} /tmp/pkg", f"{install}; ls node_modules/pkg/")
    assert succeeded(run)[1] == "package.json"
    path = json.loads(run.read("package.json"))["dependencies"]["pkg"].removeprefix("file:")
    assert os.path.normpath(project / path) == "/tmp/pkg"


@linux
def test_a_script_that_an_earlier_step_wrote_goes_on_working(ws, project, backend):
    need("make")
    write(project, {"Makefile": "all:\n\t@sh job.sh\n"})
    job = f"mkdir -p /tmp/a/b && cd /tmp/a && echo ran >b/f && cat /tmp/a/b/f {project}/Makefile"
    run = play(ws, call("create", path="job.sh", content=job), "make")
    assert succeeded(run)[1].startswith("ran\nall:")
    ws.exec(["true"])
    assert run.try_(["make"]).output.startswith(b"ran\nall:")


@linux
def test_a_project_that_fails_on_a_fixed_path_is_told_and_works_from_then_on(ws, project, clone):
    need("make")
    write(project, {"Makefile": "all:\n\t@echo ran >/tmp/fixed-path && cat /tmp/fixed-path\n"})
    run = play(ws, "make", "make")
    assert [step.exit_code for step in tools(run)] == [2, 0]
    assert "/tmp/fixed-path" in outputs(run)[0] and "run it again" in outputs(run)[0]
    assert ws.exec(["make"]).result == "ran\n"


def test_two_spellings_of_a_path_are_not_shown_as_one(ws, project, clone):
    write(project, {"saved": f"{project}\n"})
    compare = 'echo "$(cat saved) is not $PWD"; echo "$TMPDIR is not $(realpath $TMPDIR)"'
    first, second, *_, notice = ws.exec(["sh", "-c", compare]).result.splitlines()
    assert first == f"{project} is not <copy>{project}"
    assert second == "/tmp is not <copy>/tmp"
    assert "<copy> marks" in notice
    assert ws.exec(["sh", "-c", f"echo {project}; pwd"]).result == f"{project}\n" * 2


def test_streamed_output_names_no_work_folder_where_a_buffer_cuts_it(start, project):
    code = "import os, time\nfor part in os.getcwd()[:9], os.getcwd()[9:]: "
    code += "os.write(1, part.rjust(600 * (len(part) == 9)).encode()); time.sleep(0.2)"
    pieces = []
    with start() as jail:
        jail.run([sys.executable, "-Sc", code], watch=Watch(on_output=pieces.append))
    assert b"".join(pieces).decode().strip() == str(project)


def test_replace_finds_what_view_shows(ws, project, backend):
    write(project, {".gitignore": "out\n"})
    run = play(
        ws,
        "mkdir out; echo root=$PWD/a >out/made",
        call("view", path="out/made"),
        call("replace", path="out/made", old=f"root={project}/a", new="root=none"),
        "cat out/made",
    )
    assert succeeded(run)[1::2] == [f"1\troot={project}/a", "root=none"]


@linux
def test_a_background_program_that_uses_tmp_is_at_rest_for_each_checkpoint(ws, clone):
    loop = 'import os\nopen("/tmp/a", "w")\nopen("/tmp/started", "w")\n'
    loop += 'while True: os.rename("/tmp/a", "/tmp/b"); os.rename("/tmp/b", "/tmp/a")'
    start = f"{PYTHON} -c '{loop}' & pid=$!; until [ -e /tmp/started ]; do :; done"
    run = play(ws, start, *["true"] * 8, "kill $pid")
    assert succeeded(run) == [""] * 10
