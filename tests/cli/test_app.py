import subprocess
import sys

import pytest

import shepherd_ls as sp
from shepherd_ls.cli.app import PANELS
from tests.kit.cli import background, on_terminal, shepherd
from tests.kit.folders import fingerprint, write


def test_help_names_every_command_and_the_version_is_the_packages(project):
    page = shepherd(project).out
    assert all(f" {name} " in page for commands in PANELS.values() for name in commands)
    assert shepherd(project, "--version").out == f"shepherd-ls {sp.__version__}\n"
    assert "--best-of" in shepherd(project, "run", "--help").out


def test_looking_creates_nothing(project, home):
    assert shepherd(project, "list", "--json").json == []
    assert [task["name"] for task in shepherd(project, "--json", "tasks").json][-1] == "ask"
    assert fingerprint(project) == fingerprint(home) == {}


def test_shared_options_go_before_or_after_and_never_into_the_command(project, home):
    before = shepherd(home, "-C", project, "--json", "exec", "--", "echo", "--json", "-C").json
    parsed = shepherd(home, "exec", f"-C{project}", "--json", "echo", "--json", "-C").json
    assert before["result"] == parsed["result"] == "--json -C\n"
    assert shepherd(home, "show", before["id"][:4], "--json", "-C", project).json == before


@pytest.mark.long
@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["acept"], 2, "Did you mean 'accept'"),
        (["accept"], 2, "Missing argument 'RUN'. Give a run's id, or `latest`."),
        (["run", "fix", "the", "bug"], 2, "--prompt"),
        (["resume", "latest", "go on"], 2, "--prompt"),
        (["show", "nope"], 2, "nope"),
        (["fork", "latest", "x"], 2, "STEP"),
        (["-C", "missing", "list"], 2, "not a folder"),
        (["run"], 2, "--prompt"),
        (["run", "--prompt", "x"], 2, "ANTHROPIC_API_KEY"),
        (["run", "ask", "--prompt", " "], 2, "--prompt"),
        (["run", "nope"], 2, "fix-tests"),
        (["run", "ask", "--arg", "x"], 2, "K=V"),
        (["run", "--script", "missing.json"], 2, "Cannot read the script"),
        (["run", "--script", "cut.json"], 2, "not valid JSON"),
        (["run", "--script", "odd.json"], 2, "odd.json: Turn 1"),
        (["run", "--prompt", "x", "--check", "true"], 2, "--guard"),
        (["import", "cut.json"], 2, "patch"),
        (["exec"], 125, "Missing argument"),
        (["try", "nope", "--", "true"], 125, "nope"),
        (["try", "latest", "ls", "-l"], 125, "Put `--`"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(project, ws, args, status, words):
    write(project, {"cut.json": "[{", "odd.json": "[1]"})
    done = shepherd(project, *args, status=status)
    assert words in done.err and done.err.count("\n") == 1 and done.out == ""
    assert ws.runs() == []


@pytest.mark.parametrize("args", [["show", "nope"], ["show", "--nope"]])
def test_with_json_an_error_is_a_value_too(project, args):
    assert "nope" in shepherd(project, *args, "--json", status=2).json["error"]


def test_exec_and_accept_load_no_heavy_package_in_a_pipe(project):
    for args in (["exec", "--", "touch", "a"], ["accept", "latest"]):
        imports = shepherd(project, *args, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "sqlite3" in loaded
        assert not loaded & {
            "typer",
            "rich",
            "anthropic",
            "pydantic",
            "pygls",
        }


def test_a_reader_that_leaves_ends_the_command_quietly(project, ws):
    ws.exec(["sh", "-c", "seq 100000 > long"])
    for args in (["diff"], ["try", "latest", "--", "yes"], ["exec", "--", "yes"]):
        with background(project, *args, stderr=subprocess.PIPE) as process:
            process.stdout.read(10)
            process.stdout.close()
            assert b"Error" not in process.stderr.read()
            assert process.wait() == (0 if args == ["diff"] else 141)


def test_no_color_turns_off_every_style(project, ws):
    ws.exec(["sh", "-c", "echo hello > a"])
    for command in ("diff", "list"):
        assert b"\x1b[" in on_terminal(project, command).raw
        assert b"\x1b" not in on_terminal(project, command, env={"NO_COLOR": "1"}).raw


def test_the_shell_completes_commands_runs_and_tasks(project, ws, home):
    run = ws.exec(["true"])

    def complete(line):
        words = {"COMP_WORDS": f"shepherd-ls {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        return shepherd(home, env=words | {"_SHEPHERD_LS_COMPLETE": "complete_bash"}).out.split()

    assert complete("acc") == ["accept"]
    assert complete(f"-C {project} accept ") == ["latest", run.id]
    assert complete("run fi") == ["fix-tests"]


def test_windows_is_pointed_to_wsl():
    code = "import sys; from shepherd_ls.__main__ import main; sys.platform = 'win32'; main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert done.returncode == 2 and b"WSL" in done.stderr
