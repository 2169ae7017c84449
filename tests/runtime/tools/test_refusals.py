import shepherd_ls as sp
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, script, tools


def flags(run):
    return [step.payload.refused for step in tools(run)]


def test_words_in_the_output_are_no_refusal(ws, project, backend):
    write(project, {"log": "EACCES\ntouch: cannot touch '/usr/x': Read-only file system\n"})
    run = play(ws, "cat log", "echo Permission denied; exit 1", "touch f; ./f", "cat absent")
    assert flags(run) == [False] * 4


def test_a_hidden_secret_is_named_as_hidden(ws, project, backend):
    write(project, {".gitignore": ".env", "app/.env": "KEY=1"})
    view = {"tool": "view", "input": {"path": "app/.env"}}
    run = play(ws, view, "cd app; cat .env", "echo own >.env", view)
    assert flags(run) == [True, True, False, False]
    assert all("has app/.env" in text and "`expose`" in text for text in outputs(run)[:2])
    assert "own" in outputs(run)[3]


def test_a_write_beyond_the_grants_says_what_was_denied(ws, project, backend):
    write(project, {"a b": "x"})
    create = {"tool": "create", "input": {"path": "new", "content": ""}}
    turns = script("echo y >'a b'; true", create, "touch /usr/nope")
    run = ws.run("ask", prompt="?", provider=turns)
    assert flags(run) == [True] * 3
    for named, text in zip(
        ("write a b.", "write new.", "denied /usr/nope"), outputs(run), strict=True
    ):
        assert named in text and text.count("\n[") == 1


def test_a_denied_effect_is_no_refusal_by_the_jail(ws):
    @sp.irreversible
    def mail() -> None: ...

    run = play(ws, {"tool": "mail"}, effects=[mail])
    assert flags(run) == [False] and "denied" in outputs(run)[0]
