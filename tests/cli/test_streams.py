"""The standard streams of `exec` and `try`, in pipes and files."""

import json
import os
import shlex
import subprocess

import pytest

import shepherd_ls as sp
from tests.kit.cli import COMMAND, background, shepherd, terminal
from tests.kit.folders import write

TRY = shlex.join([*COMMAND, "try", "latest", "--"])


@pytest.fixture
def run(backend, ws):
    return ws.exec(["sh", "-c", "echo proposed > b"])


def test_input_passes_whole_and_the_two_outputs_stay_apart(run, project):
    data = bytes(range(256)) * 8000
    done = shepherd(project, "try", "latest", "--", "sh", "-c", "cat; echo oh >&2", input=data)
    assert (done.data == data, done.err) == (True, "oh\n")


def test_input_is_live_and_an_idle_pipe_holds_nothing_up(run, project):
    command = "read word; echo got $word"
    with background(
        project, "try", "latest", "--", "sh", "-c", command, stdin=subprocess.PIPE
    ) as it:
        it.stdin.write(b"one\n")
        it.stdin.flush()
        assert (it.stdout.readline(), it.wait()) == (b"got one\n", 0)


@pytest.mark.parametrize("feed", ["cat list | {{ {}; }}", "{{ {}; }} < list"])
def test_input_that_the_command_leaves_is_there_for_the_next_reader(ws, project, feed):
    write(project, {"list": "one\ntwo\n"})
    ws.exec(["true"])
    line = feed.format(f"{TRY} sh -c 'read word; echo inside $word'; cat")
    assert subprocess.check_output(line, shell=True, cwd=project) == b"inside one\ntwo\n"


def test_a_file_given_as_input_cannot_be_written_through_it(run, project, tmp_path):
    (mine := tmp_path / "mine").write_text("kept\n")
    line = f"{TRY} sh -c 'cat; echo lost > /dev/stdin' < {mine}"
    done = subprocess.run(line, shell=True, cwd=project, capture_output=True, check=False)
    assert (done.stdout, mine.read_text()) == (b"kept\n", "kept\n")


def test_outputs_that_go_to_one_place_keep_their_order(ws, project):
    ws.exec(["true"])
    line = f"{TRY} sh -c 'for n in $(seq 200); do echo $n; echo $n >&2; done' 2>&1"
    output = subprocess.check_output(line, shell=True, cwd=project)
    assert output == b"".join(b"%d\n%d\n" % (n, n) for n in range(1, 201))


def test_without_a_tty_typed_lines_still_arrive(project):
    with terminal(project, "exec", "--", "bash") as screen:
        screen.expect("add --tty")
        screen.type("test -t 0 || echo $((6 * 7))\n")
        screen.expect("42")
        screen.type("\x04")
        assert screen.finish() == 0


def test_an_editor_tries_the_proposal_with_its_unsaved_text(run, project, tmp_path):
    write(project, {"a": "saved\n"})
    (file := tmp_path / "buffers.json").write_text(json.dumps({"./a": "unsaved\n"}))
    options = ["--merged", "--tty", "--buffers", file]
    command = "test -t 0 && test -t 1 && cat a b > /dev/stderr; exit 4"
    with terminal(project, "try", run.id, *options, "--", "sh", "-c", command) as screen:
        assert (screen.finish(), screen.text) == (4, "unsaved\nproposed\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [("[", "does not hold buffers"), ('{"a": 1}', "does not hold"), ('{"/a": ""}', "relative")],
)
def test_bad_buffers_are_refused_with_the_cure(project, text, words):
    args = ["try", "latest", "--merged", "--buffers", "-", "--", "true"]
    assert words in shepherd(project, *args, input=text.encode(), status=125).err


@pytest.mark.long
def test_here_starts_in_the_current_folder(backend, ws, project, tmp_path):
    write(project, {"sub/a": "inside\n"})
    ws.exec(["true"])
    args = ["-C", project, "try", "latest", "--here", "--", "cat", "a"]
    assert shepherd(project / "sub", *args).out == "inside\n"
    assert "outside the workspace" in shepherd(tmp_path, *args, status=125).err
    os.mkdir(project / "later")
    assert f"Cannot start in {project}/later" in shepherd(project / "later", *args, status=125).err


def test_exec_proposes_what_it_read_and_will_not_repeat_it_on_nothing(backend, ws, project):
    done = shepherd(project, "exec", "--", "sh", "-c", "tee a; echo oh >&2", input=b"hi\n")
    assert (done.out, done.err[:3], ws.get("latest").read("a")) == ("hi\n", "oh\n", b"hi\n")
    with pytest.raises(sp.UsageError, match="given input"):
        ws.get("latest").replay()
    with pytest.raises(sp.UsageError, match="given input"):
        ws.get("latest").fork(0).resume()


def test_a_command_that_left_its_input_replays_in_its_folder(ws, project):
    write(project, {"sub/a": "inside\n"})
    shepherd(project / "sub", "-C", project, "exec", "--here", "cp", "a", "b", input=b"unread")
    again = ws.get("latest").replay()
    assert (again.diverged_at, again.read("sub/b")) == (None, b"inside\n")
