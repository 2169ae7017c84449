"""A real terminal in the jail, driven through a pseudo-terminal as a user's would be."""

import fcntl
import os
import struct
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shepherd_ls.cli.output.escapes import EscapeFilter
from tests.kit.cli import shepherd, terminal
from tests.kit.folders import write

TTY = ["try", "latest", "--tty", "--"]


@pytest.fixture
def run(backend, ws):
    return ws.exec(["sh", "-c", "echo proposed > b"])


def test_a_shell_follows_the_windows_size_and_controls_its_jobs(run, project):
    with terminal(project, "shell", run.id) as screen:
        screen.expect(f"({run.id}) project")
        screen.type("stty size\r")
        screen.expect("30 100")
        screen.type(
            "sh -c 'trap \"stty size\" WINCH; echo wai''ting; while sleep .05; do :; done'\r"
        )
        screen.expect("waiting")
        fcntl.ioctl(screen.fd, termios.TIOCSWINSZ, struct.pack("4H", 41, 93, 0, 0))
        screen.expect("41 93")
        screen.type("\x03")
        screen.expect(f"({run.id}) project")
        screen.type("(echo rea''ding; exec sed s/^/got-/)\r")
        screen.expect("reading")
        screen.type("one\r")
        screen.expect("got-one")
        screen.type("\x1a")
        screen.expect("Stopped")
        screen.expect(f"({run.id}) project")
        screen.type("fg\r")
        screen.expect("sed s/")
        screen.type("two\r")
        screen.expect("got-two")
        screen.type("\x03")
        screen.expect(f"({run.id}) project")
        screen.type("exit\r")
        assert screen.finish() == 130


def test_a_shell_in_a_new_run_proposes_its_work_and_has_no_time_limit(
    backend, ws, project, configure
):
    configure(max_seconds=0.01)
    with terminal(project, "shell") as screen:
        screen.expect("(jail) project")
        screen.type("echo made > a; echo do''ne\r")
        screen.expect("done")
        screen.expect("(jail) project")
        screen.type("\x04")
        assert screen.finish() == 0
    run = ws.get("latest")
    assert (run.read("a"), "A a" in screen.text) == (b"made\n", True)
    assert "\ndone\n" in run.result and "\x1b" not in run.result


def test_closing_the_window_keeps_a_shells_work(ws, project):
    with terminal(project, "shell") as screen:
        screen.expect("(jail) project")
        screen.type("echo made > a; echo do''ne; sleep 600\r")
        screen.expect("done")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), screen.fd)  # This closes the terminal's other end.
        assert screen.process.wait() == 130
    assert (ws.get("latest").status, ws.get("latest").read("a")) == ("stopped", b"made\n")


def test_a_shell_in_a_pipe_runs_the_lines_that_it_is_given(ws, project):
    ws.exec(["sh", "-c", "echo proposed > b"])
    assert shepherd(project, "shell", "latest", input=b"cat b; rm b\n").out == "proposed\n"
    assert ws.get("latest").read("b") == b"proposed\n"


def test_what_a_command_types_goes_to_its_own_terminal_only(run, project):
    source = """
import fcntl, os, termios
print("device", os.fstat(0).st_dev, os.fstat(0).st_rdev, ".")
for fd in (0, 1, 2, os.open("/dev/tty", os.O_RDWR)):
    try:
        for key in b"typed\\n":
            fcntl.ioctl(fd, termios.TIOCSTI, bytes([key]))
    except OSError:
        pass
"""
    write(project, {"keys.py": source})
    args = ["try", "latest", "--merged", "--tty", "--", sys.executable, "keys.py"]
    with terminal(project, *args) as screen:
        users = os.open(screen.name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        modes, status = termios.tcgetattr(users), os.fstat(users)
        assert screen.finish() == 0
        assert "device" in screen.text
        assert f"device {status.st_dev} {status.st_rdev} ." not in screen.text
        with pytest.raises(BlockingIOError):
            os.read(users, 100)
        assert termios.tcgetattr(users) == modes
        os.close(users)


def test_a_late_answer_of_the_terminal_is_not_left_for_the_users_shell(ws, project):
    ws.exec(["true"])
    with terminal(project, *TTY, "printf", r"\033[?1049h\033]52;c;eA==\007\033[6n") as screen:
        users = os.open(screen.name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        screen.expect("\x1b[>c")
        screen.type("\x1b[3;1R\n\x1b[>0;1;0c")
        assert screen.finish() == 0
        assert screen.raw == b"\x1b[?1049h\x1b[6n\x1b[?1049l\x1b[>c"
        with pytest.raises(BlockingIOError):
            os.read(users, 100)
        os.close(users)


def test_away_from_a_terminal_a_tty_still_ends_with_its_input(run, project):
    done = shepherd(project, *TTY, "sh", "-c", "test -t 0 && sort", input=b"b\na\n")
    assert done.out.endswith("a\r\nb\r\n")


@pytest.mark.parametrize(
    "sequence",
    [
        *("\x1b]0;title\x07", "\x1b]52;c;?\x1b\\", "\x1b]633;E;ls\x07", "\x1b[21t", "\x05"),
        *("\x1bP$qm\x1b\\", "\x1b_Ga=q\x1b\\", "\x1bkname\x1b\\", "\x1bZ", "\x9b", "\x1b[5i"),
        *("\x1b[>c", "\x1b[?2048h", "\x1b[>1u", "\x1b[0;59;13p"),
    ],
)
def test_a_sequence_that_does_more_than_draw_is_dropped_however_it_is_cut(sequence):
    data = f"é\x1b[1;31m{sequence}\x1b[2J".encode()
    for cut in range(len(data)):
        escapes = EscapeFilter()
        assert escapes.feed(data[:cut]) + escapes.feed(data[cut:]) == "é\x1b[1;31m\x1b[2J".encode()


def test_a_terminal_that_is_not_our_input_is_asked_nothing():
    assert EscapeFilter(hears_answers=False).feed(b"\x1b[6n\x1b[?1004;25h") == b"\x1b[?25h"


@given(st.lists(st.text("\x1b\x1b[]P\\\x07\x05\x9b?;21thc", max_size=8), max_size=8))
def test_dropping_never_joins_the_remains_into_a_new_sequence(pieces):
    first = EscapeFilter()
    passed = b"".join(first.feed(piece.encode()) for piece in pieces)
    assert EscapeFilter().feed(passed) == passed
