"""Runs that outlive their editor, and what streams from them."""

import os

import pytest

from tests.kit.folders import write
from tests.kit.lsp import editing, until
from tests.kit.messages import say, use
from tests.kit.scripts import bash, script
from tests.runtime.lifecycle.test_detach import HOST

pytestmark = pytest.mark.usefixtures("no_owner_left")


def streamed(editor, kind):
    return "".join(each["text"] for each in editor.heard("didStream") if each["kind"] == kind)


@pytest.mark.long
async def test_a_run_goes_on_through_a_quit_and_a_crash_and_streams_to_the_next_editor(
    ws, project, api, home
):
    write(home, {".config/shepherd-ls/host.py": HOST})
    mail = {"type": "tool_use", "name": "mail", "input": {"to": str(home / "mail")}}
    api.turns = [use("echo early"), use("echo st''ill here; sleep 600"), {"content": [mail]}]
    api.turns.append(say("It is sent."))
    async with editing(project, options={"detach": True}) as first:
        run = ws.get((await first.command("run", prompt="Go.", effects=["mail"]))["id"])
        await until(lambda: streamed(first, "output") == "early\nstill here\n")
    async with editing(project, options={"detach": True}) as second:
        (shown,) = await second.request("runs")
        assert (shown["status"], shown["activity"][:4]) == ("running", "bash")
        await until(lambda: streamed(second, "output") == "still here\n")
        await second.command("revert", run=run.id, step=3)
        await until(lambda: run.status == "waiting")
        await second.crash()
    async with editing(project) as third:
        assert (await third.request("run", run=run.id))["waiting"]["effect"] == "mail"
        await third.command("approve", run=run.id)
        assert (await third.finished(shown))["status"] == "done"
        await until(lambda: streamed(third, "text") == "It is sent.")
    assert os.path.exists(home / "mail")


async def test_a_quick_run_of_any_process_streams_once_with_its_place(ws, project):
    async with editing(project) as editor:
        turns = bash("printf '\\303'; sleep 0.1; printf '\\251'"), {"text": "One."}
        run = ws.run(prompt="Go.", provider=script(*turns))
        await until(lambda: streamed(editor, "text") == "One.")
        await editor.command("discard", run=run.id)
        run.resume("More.", provider=script({"text": "Two."}))
        await until(lambda: "Two." in streamed(editor, "text"))
        assert (streamed(editor, "output"), streamed(editor, "text")) == ("é", "One.Two.")
        assert editor.heard("didStream")[-1]["after"] == run.head - 1


async def test_latest_is_the_race_and_a_family_is_named_by_the_server(ws, project):
    scripts = [[bash("echo right >n")], [bash("echo wrong >n")]]
    async with editing(project) as editor:
        race = await editor.command("run", best_of=2, check="grep right n", scripts=scripts)
        await editor.finished(race)
        assert {each["family"] for each in await editor.request("runs")} == {race["id"]}
        assert (await editor.command("accept", run="latest"))["id"] == race["id"]
        editor.save_all()
        assert (project / "n").read_text() == "right\n"
        assert "1 to 16" in (await editor.request("checkOptions", best_of=17))["problem"]
        assert await editor.request("checkOptions", best_of=2) == {"problem": None}
