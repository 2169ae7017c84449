"""A run as a conversation, through a client that keeps its items as the protocol says."""

import base64

import pytest
from pygls.exceptions import JsonRpcException

from tests.kit.folders import write
from tests.kit.lsp import until
from tests.kit.scripts import bash

pytestmark = pytest.mark.asyncio(loop_scope="session")

GIF = "data:image/gif;base64," + base64.b64encode(b"GIF89a\x01\0\x01\0\0\0\0;").decode()
ASK = {"tool": "ask_user", "input": {"question": "Which?", "options": ["Red", "Blue"]}}
HOST = '''
import shepherd_ls as sp

@sp.irreversible
def send(to: str) -> str:
    """Send the mail."""
    return "sent"

def watch(run, step):
    return None
'''
TASKS = '''
import shepherd_ls as sp

@sp.task
def bump(repo: sp.GitRepo, count: int, why: str, loud: bool = False) -> str:
    """Bump it."""
'''


class View:
    def __init__(self, editor, run):
        self.editor, self.run, self.held, self.last = editor, run["id"], {}, {"cursor": None}

    async def update(self):
        self.last = await self.editor.request(
            "conversation", run=self.run, since=self.last["cursor"]
        )
        self.held = {} if self.last["reset"] else self.held
        self.held |= {item["id"]: item for item in self.last["items"]}
        return [*self.held.values(), *self.last["tail"]]

    async def find(self, kind, **fields):
        async def found():
            wanted = ({"kind": kind} | fields).items()
            return next((it for it in await self.update() if wanted <= it.items()), None)

        return await until(found)

    async def press(self, item, title, **more):
        (action,) = (each for each in item["actions"] if each["title"] == title)
        return await self.editor.execute({**action, "arguments": [action["argument"] | more]})

    async def ended(self):
        """Its items, which must be those that a newcomer gets."""
        await self.editor.finished({"id": self.run})
        await self.find("end")
        items = await self.update()
        assert items == await View(self.editor, {"id": self.run}).update()
        return items


async def test_words_become_an_answer_a_note_or_a_follow_up(editor, project):
    write(project, {"a.py": "x = 1\n"})
    prompt = "Fix this:\n```py\nx = 1\n```"
    script = [{"thinking": "Hm.", "text": "Looking.", **bash("echo 2 > a.py; echo out")}, ASK]
    script.append({"tool": "ask_user", "input": {"question": "And?"}})
    run = await editor.command("run", prompt=prompt, images=[GIF], script=[*script, {"text": "Ok"}])
    view = View(editor, run)
    question = await view.find("question", state="waiting")
    assert view.last["mode"] == "answer"
    await editor.command("note", run=view.run, text="Be brief.")
    await view.find("note", state="queued")
    await view.press(question, "Blue")
    await view.find("question", state="waiting", text="And?")
    await editor.command("say", run=view.run, text="Green")
    await view.ended()
    assert view.last["items"] == []

    selection = {"start_line": 1, "end_line": 1, "text": "x = 1"}
    context = {"uri": editor.uri("a.py"), "selection": selection}
    await editor.command("say", run=view.run, text="Why?", context=context, script=[{"text": "So"}])
    items = await view.ended()
    assert [(it["kind"], it["text"], it["outcome"]) for it in items] == [
        ("prompt", prompt, ""),
        ("thinking", "Hm.", ""),
        ("text", "Looking.", ""),
        ("tool", "echo 2 > a.py; echo out", ""),
        ("question", "Which?", "Blue"),
        ("note", "Be brief.", ""),
        ("question", "And?", "Green"),
        ("text", "Ok", ""),
        ("prompt", "Why?\n\na.py:1-1\n```\nx = 1\n```", ""),
        ("text", "So", ""),
        ("end", "1 hunk to review", ""),
    ]
    assert (items[3]["files"], items[3]["detail"], items[0]["images"]) == (["a.py"], "out", 1)
    assert await editor.request("images", run=view.run, step=0) == [GIF]
    streamed = [it for it in editor.heard("didStream") if it["run"] == view.run]
    assert [(it["kind"], it["text"]) for it in streamed][:1] == [("thinking", "Hm.")]


async def test_a_revert_says_what_it_did_and_can_be_taken_back(editor):
    view = View(editor, await editor.propose("touch one", "touch two"))
    before = await view.ended()
    on = {"run": view.run, "step": before[1]["step"]}
    asked = await editor.request("checkRevert", **on)
    assert "takes back 3 steps, with the changes to two." in asked["message"]
    assert (await editor.command("revert", **on))["back"] == before[2]["n"]
    revert = await view.find("revert", files=["two"])
    assert [it["text"] for it in view.held.values() if it["kind"] == "tool"] == ["touch one"]
    back = await view.press(revert, "Go back")
    assert len(back["files"]) == 2 and "Brought back 3 steps" in back["message"]
    assert (await view.ended())[:3] == before[:3]


async def test_a_plan_has_a_button_to_go_ahead(editor):
    run = await editor.command("run", task="ask", prompt="Plan", script=[{"text": "A plan."}])
    view = View(editor, run)
    await view.press((await view.ended())[-1], "Go ahead and edit", script=[bash("touch a")])
    assert (await view.ended())[-1]["text"] == "1 hunk to review"
    assert view.last["task"] == "edit"


async def test_an_effect_is_trusted_and_approved_in_place(editor, project):
    write(project, {".shepherd/host.py": HOST})
    offered = await editor.request("choices")
    assert [each["title"] for each in offered["effects"]] == ["send"]
    assert offered["supervision"][-1]["options"] == {"supervisor": "watch"}
    start = {
        "prompt": "Go",
        "effects": ["send"],
        "script": [{"tool": "send", "input": {"to": "b"}}],
    }
    with pytest.raises(JsonRpcException, match="Read it, then run `shepherd-ls trust`") as refusal:
        await editor.command("run", **start)
    request = refusal.value.data["item"]
    assert request == offered["trust"] and "outside the jail" in request["text"]

    view = View(editor, {"id": ""})
    write(project, {".shepherd/host.py": HOST + "# Changed since.\n"})
    with pytest.raises(JsonRpcException, match="changed since you were asked"):
        await view.press(request, "Trust these files")
    await view.press((await editor.request("choices"))["trust"], "Trust these files")

    start["script"].insert(0, {"tool": "send", "input": {"to": "a"}})
    view = View(editor, await editor.command("run", **start))
    await view.press(first := await view.find("approval", state="waiting"), "Deny")
    second = await view.find("approval", state="waiting", detail="to: b")
    with pytest.raises(JsonRpcException, match="has gone on"):
        await view.press(first, "Approve")
    await view.press(second, "Approve")
    *_, approval, end = await view.ended()
    assert (approval["title"], approval["actions"]) == ("send was done", [])
    assert end["text"] == "Ran send; no file is changed"
    assert not any("No changes" in each.message for each in editor.client.messages[-1:])


async def test_a_code_action_answers_only_the_request_that_it_named(editor, project):
    write(project, {".shepherd/host.py": HOST, "a": ""})
    await editor.command("trust")
    script = [{"tool": "send", "input": {"to": to}} for to in "ab"]
    run = await editor.command("run", prompt="Go", effects=["send"], script=script)

    async def approval(to):
        title = f'Approve send {{"to": "{to}"}}'
        return next((it for it in await editor.actions("a") if title in it["title"]), None)

    first = await until(lambda: approval("a"))
    await editor.command("deny", run=run["id"])
    second = await until(lambda: approval("b"))

    with pytest.raises(JsonRpcException, match="has gone on"):
        await editor.execute(first)
    await editor.execute(second)
    assert (await editor.finished(run))["fired"] == ["send"]


async def test_attempts_have_a_rank_and_runs_are_renamed_and_cleared(editor):
    scripts = [[bash("touch bad")], [bash("touch good")]]
    best = await editor.command("run", prompt="Go", best_of=2, check="ls good", scripts=scripts)
    attempts = [it for it in await View(editor, best).ended() if it["kind"] == "attempt"]
    titles = ["Attempt 1: rank 2, failed (exit 2)", "Attempt 2: rank 1, passed"]
    assert [it["title"] for it in attempts] == titles
    announced = {run["id"]: run["standing"] for run in editor.heard("didChangeRun")}
    assert [announced[it["actions"][0]["argument"]["run"]] for it in attempts] == titles
    assert (await editor.command("rename", run=best["id"], title=" A\nname "))["title"] == "A name"

    accepted = await editor.propose("touch kept")
    await editor.command("accept", run=accepted["id"])
    cleared = await editor.command("clear", folder=editor.uri("."))
    assert cleared["cleared"] == [accepted["id"]] and "1 with changes to" in cleared["message"]
    assert editor.heard("didRemoveRuns")[-1] == {"runs": [accepted["id"]]}
    assert len((await editor.command("clear", runs=[best["id"]], discard=True))["cleared"]) == 3


async def test_arguments_are_checked_one_by_one(editor, project):
    write(project, {".shepherd/tasks.py": TASKS})
    (bump,) = (it for it in (await editor.request("choices"))["tasks"] if it["title"] == "bump")
    assert [(it["field"], it["choices"]) for it in bump["asks"]][2] == (
        "args.loud",
        ["true", "false"],
    )
    for given, field in [
        ({"args": {"count": "3"}}, None),
        ({"args": {"why": "So", "count": "three"}}, "args.count"),
        ({"args": {"cuont": "3"}}, "args.cuont"),
        ({"bindings": {"repo": "gone"}}, "bindings.repo"),
        ({"images": ["data:image/png;base64,AAAA"]}, "images"),
        ({"best_of": 0}, "best_of"),
        ({"effects": ["nope"]}, "effects"),
        ({"task": "nope"}, "task"),
    ]:
        found = await editor.request("checkOptions", **{"task": "bump"} | given)
        assert (found.get("field"), bool(found["problem"])) == (field, bool(field))
