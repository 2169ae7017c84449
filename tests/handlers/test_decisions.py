"""Deciding quickly and at size, as the two plugins do."""

import asyncio
import sys

import pytest
import pytest_asyncio
from pygls.exceptions import JsonRpcException

from tests.kit.folders import fingerprint, write
from tests.kit.lsp import editing, until
from tests.kit.proposals import numbered
from tests.kit.scripts import bash

pytestmark = pytest.mark.asyncio(loop_scope="session")

CRASH = """
import os, sys, shepherd_ls
proposal = shepherd_ls.open(sys.argv[1]).get("latest").proposal
proposal.log.append = lambda step: os._exit(9)
proposal.accept()
"""
IMPATIENT = """
from shepherd_ls.handlers.apply import turn
from shepherd_ls.server import serve
turn.ANSWER_SECONDS = 0.2
serve()
"""


@pytest_asyncio.fixture(loop_scope="session")
async def plugin(editor_like):
    return await editor_like(writeClosedFiles=True)


def hunks(run, key="files"):
    return [hunk for file in run[key] for hunk in file["hunks"]]


async def test_closed_files_are_written_and_open_ones_edited(plugin, project):
    write(project, {"open": "1\n", "closed": "1\n", "gone": "bye\n"})
    plugin.open("open")
    before = fingerprint(project, times=False)
    run = await plugin.propose("echo 2 | tee open closed new; rm gone")

    accepted = await plugin.command("accept", run=run["id"])

    assert accepted["message"] == "Accepted 4 hunks in closed, gone, new, open."
    assert list(plugin.buffers) == [project / "open"] and plugin.text("open") == "2\n"
    assert {p.name: p.read_text() for p in project.iterdir()} == {
        "open": "1\n",
        "closed": "2\n",
        "new": "2\n",
    }
    (edited,) = plugin.heard("didEdit")
    assert sorted(edited["written"]) == [plugin.uri(each) for each in ("closed", "gone", "new")]

    undone = (await plugin.command("undo"))["undone"]

    assert undone == accepted["decided"] and undone["hunks"] == [h["id"] for h in hunks(run)]
    assert (fingerprint(project, times=False), plugin.text("open")) == (before, "1\n")


async def test_a_burst_is_carried_out_in_order(plugin, project):
    write(project, {"a": numbered(16)})
    plugin.open("a")
    run = await plugin.propose("sed -i '1~2s/line/new/' a")
    keys = [
        plugin.command(("accept", "discard")[n % 2], run=run["id"][:6], hunk=hunk["id"])
        for n, hunk in enumerate(hunks(run))
    ]

    *_, last = await asyncio.gather(*keys, plugin.command("undo"), plugin.command("undo"))

    assert [h["state"] for h in hunks(last)] == ["accepted", "discarded"] * 3 + ["pending"] * 2
    assert plugin.text("a") == numbered(16, _0="new 0\n", _4="new 4\n", _8="new 8\n")


async def test_a_hunk_that_is_undone_in_an_unsaved_buffer_can_be_discarded(plugin, project):
    write(project, {"a": "1\n"})
    plugin.open("a")
    run = await plugin.propose("echo 2 > a")
    await plugin.command("accept", run=run["id"])
    write(project, {"a": plugin.text("a")})
    await plugin.command("undo")

    discarded = await plugin.command("discard", run=run["id"])

    assert [each["state"] for each in hunks(discarded)] == ["discarded"]


async def test_undo_goes_back_through_all_runs_and_then_stops(plugin, project):
    write(project, {"a": numbered(9)})
    one, other = [await plugin.propose(f"sed -i '{n}s/line/new/' a") for n in (1, 9)]
    await plugin.command("accept", run=other["id"])
    await plugin.command("discard", run=one["id"])

    undone = [(await plugin.command("undo"))["undone"] for _ in range(2)]

    assert [(u["run"], u["kind"]) for u in undone] == [
        (one["id"], "discard"),
        (other["id"], "accept"),
    ]
    with pytest.raises(JsonRpcException, match="No decision is left"):
        await plugin.command("undo")
    assert (project / "a").read_text() == numbered(9)


async def test_an_edit_that_meets_typing_is_merged_and_sent_again(plugin, project):
    write(project, {"a": numbered(9), "b": "1\n"})
    plugin.open("a")
    run = await plugin.propose("sed -i '9s/line/new/' a; echo 2 > b")
    plugin.before_edit = lambda: plugin.type("a", "mine\n" + plugin.text("a"))

    await plugin.command("accept", run=run["id"])

    assert plugin.text("a") == "mine\n" + numbered(9, _8="new 8\n")
    assert await plugin.states(run) == ["accepted"] * 2
    assert [each["save"] for each in plugin.heard("didEdit")[0]["documents"]] == [False]


async def test_line_endings_are_labelled_and_change_under_a_saved_document(plugin, project):
    write(project, {"a": "1\n2\n"})
    plugin.open("a")
    run = await plugin.propose(r"sed -i 's/$/\r/' a")
    assert [hunk["summary"] for hunk in hunks(run)] == ["+2 -2 (line endings LF to CRLF)"]
    plugin.type("a", "1\n2\nmine\n")
    with pytest.raises(JsonRpcException, match="Save and close it"):
        await plugin.command("accept", run=run["id"])
    plugin.press_undo("a")

    accepted = await plugin.command("accept", run=run["id"])

    assert (project / "a").read_bytes() == b"1\r\n2\r\n"
    assert [hunk["state"] for hunk in hunks(accepted)] == ["accepted"]


async def test_a_conflicts_preview_can_show_the_agents_lines(plugin, project):
    write(project, {"a": numbered(9)})
    run = await plugin.propose(r"sed -i -e '2s/.*/x\ny/' -e '8s/.*/z/' a")
    write(project, {"a": numbered(9, _1="m\ni\nne\n")})

    preview = await plugin.request("preview", run=run["id"], path="a", resolve="theirs")

    assert preview["text"] == numbered(9, _1="x\ny\n", _7="z\n")
    lines = preview["text"].splitlines()
    shown = [(h["state"], lines[h["preview_start"] : h["preview_end"]]) for h in preview["hunks"]]
    assert shown == [("conflict", ["x", "y"]), ("pending", ["z"])]


async def test_an_edited_preview_amends_only_what_was_edited(plugin, project):
    write(project, {"a": numbered(12)})
    run = await plugin.propose("sed -i -e '2s/line/new/' -e '6s/line/new/' a")
    await plugin.command("discard", run=run["id"], hunk=hunks(run)[0]["id"])
    write(project, {"a": numbered(12, _10="mine\n")})
    was = (await plugin.request("preview", run=run["id"], path="a"))["text"]
    text = was.replace("new 5", "better")

    amended = await plugin.command("amend", run=run["id"], path="a", text=text, was=was)

    assert [hunk["state"] for hunk in hunks(amended)] == ["discarded", "pending"]
    assert amended["decided"]["hunks"] == [hunks(amended)[1]["id"]]
    assert (await plugin.request("preview", run=run["id"], path="a"))["text"] == text
    tried = await plugin.command("try", run=run["id"], command="cat a", merged=True)
    assert tried["output"] == text
    assert (await plugin.command("undo"))["undone"]["hunks"] == [hunks(run)[1]["id"]]


async def test_redo_goes_on_from_before_the_hunks_step(plugin, project):
    script = [{"text": f"Now {name}.", **bash(f"echo 1 > {name}")} for name in "abc"]
    run = await plugin.finished(await plugin.command("run", prompt="Go", script=script))
    assert [hunk["why"] for hunk in hunks(run)] == ["Now a.", "Now b.", "Now c."]
    again = {"run": run["id"], "hunk": hunks(run)[1]["id"], "text": "Use 2."}

    with pytest.raises(JsonRpcException, match="API_KEY"):
        await plugin.command("redo", **again, model="needs-a-key")
    assert hunks(await plugin.request("run", run=run["id"])) == hunks(run)

    run = await plugin.finished(await plugin.command("redo", **again, script=[bash("echo 2 > b")]))

    assert [hunk["excerpt"] for hunk in hunks(run)] == ["1", "2"]
    trace = await plugin.request("trace", run=run["id"])
    (told,) = [step["text"] for step in trace if step["kind"] == "follow_up"]
    assert "Use 2." in told and "- b (hunk" in told


async def test_decided_hunks_stay_listed_after_a_follow_up(plugin, project):
    run = await plugin.propose("echo 1 | tee a b c")
    await plugin.command("accept", run=run["id"], path="a")
    await plugin.command("discard", run=run["id"], path="b")

    resumed = await plugin.command("resume", run=run["id"], prompt="More", script=[bash("touch d")])
    run = await plugin.finished(resumed)

    assert [file["path"] for file in run["files"]] == ["c", "d"]
    assert [(file["uri"], file["state"]) for file in run["earlier"]] == [
        (plugin.uri("a"), "accepted"),
        (plugin.uri("b"), "discarded"),
    ]
    assert [file["path"] for file in (await plugin.command("undo"))["earlier"]] == ["a"]


async def test_an_edit_that_is_applied_late_is_recorded_and_can_be_undone(project, home):
    write(project, {"a": "1\n", "b.bin": b"\0"})
    async with editing(project, server=[sys.executable, "-c", IMPATIENT]) as editor:
        editor.open("a")
        run = await editor.propose("echo 2 > a; echo >> b.bin; touch c")
        gate = editor.gate = asyncio.Event()
        with pytest.raises(JsonRpcException, match="has not answered") as refusal:
            await editor.command("accept", run=run["id"], paths=["a", "b.bin"])
        assert "Nothing" not in str(refusal.value)
        await editor.command("discard", run=run["id"], path="c")

        gate.set()

        said = "Accepted 2 hunks in a, b.bin."
        await until(lambda: said in [each.message for each in editor.client.messages])
        assert (editor.text("a"), (project / "b.bin").read_bytes()) == ("2\n", b"\0\n")
        await editor.command("undo", run=run["id"])
        assert (editor.text("a"), (project / "b.bin").read_bytes()) == ("1\n", b"\0")


async def test_a_rollback_after_a_crash_is_announced(plugin, project):
    write(project, {"a": "1\n", "b": "1\n"})
    run = await plugin.propose("echo 2 | tee a b")
    crashed = await asyncio.create_subprocess_exec(sys.executable, "-c", CRASH, project)
    assert await crashed.wait() == 9

    await plugin.command("discard", run=run["id"])

    said = "An accept or an undo was interrupted. Rolled back a, b."
    assert said in [each.message for each in plugin.client.messages]
    assert (project / "a").read_text() == "1\n"
