import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.store import digest
from shepherd_ls.runtime.workers.builtin.conversation import Conversation
from tests.kit.agents import SMALL, orders
from tests.kit.cli import shepherd
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, script, tools, until


def call(tool, **given):
    return {"tool": f"tracker__{tool}", "input": given}


def table(**values):
    values = {"read_only": ["read", "die", "hang"]} | values
    return "[mcp.tracker]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


@pytest.fixture
def command(log):
    return [sys.executable, str(Path(__file__).with_name("tracker_server.py")), str(log)]


@pytest.mark.long
def test_only_what_the_user_lists_runs_unasked_and_nothing_fires_twice(ws, command, log):
    write(config_home(), {"config.toml": table(command=command)})
    close = {"tool": "tracker__issue_close_" + digest(b"tracker__issue.close")[:8]}
    turns = script(call("read", size=200_000), call("read", size="many"), close, close)
    run = ws.start(prompt="Go.", provider=turns, attended=True)
    until(lambda: run.status == "waiting")
    assert log.read_text() == ""
    run.deny("No.")
    until(lambda: len(tools(run)) == 3 and run.status == "waiting")
    large, unfit, denied, closed = outputs(run.approve().wait())
    assert "of 200,000 bytes cut" in large and len(json.dumps(run.trace[4].to_json())) < 31_000
    assert "size" in unfit and "denied" in denied and closed == "closed"
    assert [step.exit_code for step in tools(run)] == [0, 1, 1, 0]
    assert outputs(run.replay()) == outputs(run)
    firing = run.trace[-3]
    fork = run.fork(firing.n, provider=script())
    assert "may well have taken effect" in str(Conversation(fork.log.chain()).messages[-1])
    assert log.read_text() == "closed\n"


@pytest.mark.long
def test_a_server_that_dies_is_started_anew_and_one_that_hangs_is_ended(ws, command, log):
    write(config_home(), {"config.toml": table(command=command)})
    run = ws.start(prompt="Go.", provider=script(call("die"), call("read", size=1), call("hang")))
    pid = int(until(log.read_text, 200))
    assert run.stop().status == "stopped"
    assert "out of luck" in outputs(run)[0] and outputs(run)[1] == "x"
    assert tools(run)[2].payload.interrupted
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_server_over_http_answers_and_its_death_is_reported(ws, command):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        port, fd = listening.getsockname()[1], listening.fileno()
        server = subprocess.Popen([*command, str(fd)], pass_fds=[fd])
    try:
        write(config_home(), {"config.toml": table(url=f"http://127.0.0.1:{port}/mcp")})
        run = play(ws, call("read", size=2), call("die"), call("read", size=2))
    finally:
        server.kill()
        server.wait()
    answered, died, gone = outputs(run)
    assert (run.status, answered) == ("done", "xx")
    assert "may have acted" in died and "not done" in gone


@pytest.mark.parametrize(
    ("words", "said"), [(["absent-program"], "absent-program"), (["sleep", "600"], "no answer")]
)
def test_a_server_that_does_not_start_leaves_a_warning(ws, words, said):
    limit = "command_seconds = 1\n" if said == "no answer" else ""
    write(config_home(), {"config.toml": limit + table(command=words)})
    run = play(ws, {"text": "Done."})
    (warning,) = run.summary().warnings
    assert run.status == "done" and said in warning and "[mcp.tracker]" in warning


LOOSE = """
import json, sys
either = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "url")]
tool = {"name": "read", "inputSchema": {"type": "object", "oneOf": either}}
tool["outputSchema"] = {"type": "object", "required": ["title"]}
about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "loose", "version": "1"}}
results = {
    "initialize": {"protocolVersion": "2025-06-18", **about},
    "tools/list": {"tools": [tool]},
    "tools/call": {"content": [{"type": "text", "text": "Found."}]},
}
for message in (each for each in map(json.loads, sys.stdin) if "id" in each):
    result = results.get(message["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


def test_an_older_server_with_loose_schemas_is_usable(ws):
    write(config_home(), {"config.toml": table(command=[sys.executable, "-c", LOOSE])})
    run = play(ws, call("read", id="7"))
    assert outputs(run) == ["Found."]
    (offered,) = (each for each in run.step(0).payload.tools if each["name"] == "tracker__read")
    either = {"id": {"type": "string"}, "url": {"type": "string"}}
    assert offered["input_schema"] == {"type": "object", "properties": either}


def test_a_projects_server_needs_consent(ws, project):
    write(project, {".shepherd/config.toml": table(command=["touch", "started"])})
    with pytest.raises(sp.UsageError, match=r"sets mcp.*consent"):
        play(ws)
    assert not (project / "started").exists()
    assert "touch" in shepherd(project, "trust").out
    play(ws)
    assert (project / "started").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (table(), "either a `command` or a `url`"),
        (table(url="ftp://x"), "begins with http"),
        (table(command=["x"], readonly=["a"]), "no key 'readonly'"),
        ('[mcp.a__b]\ncommand = ["x"]', "a__b"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(ws, text, said):
    write(config_home(), {"config.toml": text})
    with pytest.raises(sp.UsageError, match=said):
        play(ws)


def test_an_external_agent_is_offered_the_same_tools_on_the_same_terms(ws, command, log):
    agent = f"agents.small.command = {json.dumps(SMALL)}\n"
    write(config_home(), {"config.toml": agent + table(command=command)})
    close = "tracker__issue_close_" + digest(b"tracker__issue.close")[:8]
    run = ws.run(
        prompt=orders('tool tracker__read {"size": 3}', f"tool {close} {{}}"), agent="small"
    )
    read, closed = tools(run)
    assert (read.exit_code, closed.exit_code, log.read_text()) == (0, 1, "")
    assert "Nobody is there to approve it" in closed.output
