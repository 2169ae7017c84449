"""A conversation in Neovim, by keyboard."""

import json
import threading

import pytest

from tests.kit.folders import write
from tests.kit.messages import say, use

CODE = "```py\ndef split(total):\n    return total // 3\n```"
GIF = b"GIF89a\x01\0\x01\0\0\0\0;"
HOST = '''\
import shepherd_ls as sp


@sp.irreversible
def send_mail(to: str) -> None:
    """Send a mail."""
'''


def ask(question, *options):
    given = {"question": question, "options": options}
    return {"content": [{"type": "tool_use", "name": "ask_user", "input": given}]}


def opens(nvim, line="Shepherd chat"):
    nvim.types(f"<C-\\><C-n>:{line}<CR>")
    nvim.until(lambda: nvim.call("mode") == "i")


def press(nvim, words, keys="<CR>"):
    """Press keys on the transcript's line that has these words."""
    nvim.types("<C-\\><C-n>")
    if "shepherd://chat" not in nvim.call("bufname"):
        nvim.types("<Tab>")
    nvim.go_to(words)
    nvim.types(keys)


def ends_with(nvim, run, message):
    nvim.until(lambda: nvim.run(run).get("result") == message and nvim.lines == [""])
    nvim.sees(message, "✓ Done")


def said(request):
    return json.dumps(request["messages"])


@pytest.mark.long
def test_three_turns_with_a_question_a_restart_and_a_fork(start_neovim, api, project):
    write(project, {"src/bill.py": "a = 1\nb = 2\n", "shot.gif": GIF, ".shepherd/config.toml": ""})
    goes_on = threading.Event()
    first = use("echo printed; echo 'c = 3' >> src/bill.py") | {"hold": goes_on}
    first["content"].insert(1, {"type": "text", "text": "Looking at it."})
    api.turns += [first, ask("Round how?", "Up", "Down"), say("See src/bill.py:2 now.\n```\nopen")]
    nvim = start_neovim()
    nvim.command("edit src/bill.py")
    opens(nvim, "2Shepherd chat --image=shot.gif")
    nvim.sees("New conversation", "bill.py:2-2 · 1 image")
    nvim.types("Fix @bi")
    nvim.sees("@src/bill.py")
    nvim.types("<C-n><C-y><CR>")
    nvim.nvim.api.paste(CODE, False, -1)
    nvim.types("<C-s>")

    nvim.sees("Hm.", "Looking at it.", "def split(total):")
    (run,) = nvim.runs
    assert run["status"] == "running" and nvim.lines == [""]
    assert json.dumps(f"Fix @src/bill.py\n{CODE}")[1:-1] in said(api.requests[0])
    assert "b = 2" in said(api.requests[0]) and "image/gif" in said(api.requests[0])
    nvim.types("Half a thou")
    nvim.quit()

    nvim = start_neovim()
    opens(nvim)
    nvim.sees("Looking at it.")
    assert nvim.lines == ["Half a thou"]
    nvim.types("ght<C-s>")
    nvim.sees("read before its next turn")
    goes_on.set()
    nvim.sees("Round how?", "[Down]")
    press(nvim, "[Down]")
    nvim.sees("→ Down", "✓ Done  1 hunk to review", " out, ")
    assert "Half a thought" in said(api.requests[1]) and '"Down"' in said(api.requests[2])
    assert nvim.lines[nvim.lines.index("open") + 1] == "```"
    press(nvim, "$ echo printed")
    nvim.sees("│ printed")
    press(nvim, "See src", "W<CR>")
    nvim.until(lambda: nvim.place == ("bill.py", 2))

    api.turns += [say("Second answer."), say("Third answer."), say("Other answer.")]
    opens(nvim)
    nvim.types("Second<C-s>")
    ends_with(nvim, run, "Second answer.")
    nvim.types("<Up> again<C-s>")
    ends_with(nvim, run, "Third answer.")

    nvim.answer("Leave it")
    press(nvim, "Second again", "r")
    nvim.until(lambda: "This takes back 2 steps" in str(nvim.asked))
    press(nvim, "Second", "e")
    fork = nvim.starts(lambda: nvim.types(", reworded<C-s>"))
    ends_with(nvim, fork, "Other answer.")
    assert "Second answer" not in said(api.requests[-1]) + nvim.screen
    assert fork["parent"] == run["id"] and nvim.run(run)["result"] == "Third answer."

    nvim.answer("Revert to step")
    press(nvim, "Second, reworded", "r")
    nvim.sees("Reverted to step")
    assert "Other answer." not in nvim.lines
    press(nvim, "[Go back]")
    nvim.sees("Other answer.")
    press(nvim, "[Accept all]")
    nvim.hears("nothing left")
    assert (project / "src/bill.py").read_text() == "a = 1\nb = 2\nc = 3\n"


def test_a_refused_prompt_stays_and_consent_and_approval_are_given_in_place(nvim, project, home):
    write(project, {".shepherd/host.py": HOST})
    opens(nvim, "Shepherd new")
    nvim.sees("asks for your consent")
    nvim.types("Tell them<C-s>")
    nvim.hears("ANTHROPIC_API_KEY")
    assert nvim.lines == ["Tell them"]

    nvim.answer("Effects", "send_mail")
    nvim.types("<Esc>go")
    nvim.sees(" send_mail\n")
    write(home, {"bin/wl-paste": "#!/bin/sh\ncat ~/shot.gif", "shot.gif": GIF})
    (home / "bin/wl-paste").chmod(0o755)
    nvim.command(f"let $PATH = '{home}/bin:' . $PATH")
    nvim.answer("")
    nvim.types("gi")
    nvim.sees("send_mail · 1 image")
    mails = [{"tool": "send_mail", "input": {"to": to}} for to in ("ann", "bob")]
    opens(nvim, f"Shepherd new {nvim.script(*mails)}")
    nvim.answer("Trust these files")
    run = nvim.starts(lambda: nvim.types("<C-s>"))
    nvim.sees("to: ann", "## You  1 image")
    press(nvim, "[Approve]", "<CR><CR>")
    nvim.sees("to: bob")
    nvim.answer("Deny", "Not him")
    nvim.types("ga")
    nvim.sees("send_mail was denied", "Not him", "Ran send_mail; no file is changed")

    nvim.do("Shepherd title Mail", says="renamed")
    assert nvim.run(run)["title"] == "Mail"
    nvim.answer("Delete")
    nvim.do("Shepherd clear", says="Cleared 1 run.")
    nvim.sees("New conversation")
    assert nvim.runs == []


def test_a_message_is_shown_with_the_conversation_closed_and_follows_a_follow_up(nvim, project):
    write(project, {"a.txt": "a\n"})
    nvim.command("edit a.txt")
    question = {"tool": "ask_user", "input": {"question": "Which file?"}}
    nvim.starts(f"Shepherd ask {nvim.script(question, {'text': 'The plan.'})} Plan it")
    nvim.hears("Which file?")
    nvim.do("Shepherd answer That one", says="answered")
    nvim.sees("The plan.")
    nvim.command(f"Shepherd resume --task=edit {nvim.script('echo b > a.txt', {'text': 'Made.'})}")
    nvim.sees("Made.", "~ a\n  b\n")
    assert "The plan." not in nvim.screen and nvim.place[0] == "a.txt"

    opens(nvim, f"Shepherd chat {nvim.script('echo 4$((1+1)); sleep 600')}")
    nvim.types("Wait<C-s>")
    nvim.sees("  │ 42\n")
    nvim.types("<Esc>")
    nvim.keys("<C-c>")
    nvim.sees("Stopped", "[Resume]")
    nvim.command("Shepherd review")
    nvim.until(lambda: nvim.place == ("a.txt", 1))


def test_with_no_model_a_ready_agent_is_offered_asks_and_is_forked(start_neovim, small_agent):
    nvim = start_neovim()
    opens(nvim, "Shepherd new")
    nvim.sees(f" {small_agent}\n")
    question = '> tool ask_user {"question": "Which?", "options": ["Red"]}'
    run = nvim.starts(lambda: nvim.types(f"> think Hm<CR>> run echo a >a<CR>{question}<C-s>"))
    nvim.sees("▸ Thinking", "$ echo a >a", "[Red]")
    nvim.types("Green<C-s>")
    ends_with(nvim, run, "Green")
    assert nvim.run(run)["agent"] == small_agent
    for word in ("Two", "Three"):
        nvim.types(f"> say {word}<C-s>")
        ends_with(nvim, run, word)

    press(nvim, "> say Two", "e")
    fork = nvim.starts(lambda: nvim.types("<C-u>> recall<C-s>"))
    recalled = nvim.reaches(fork, "done")["result"]
    assert "echo a >a" in recalled and "say Two" not in recalled
    nvim.sees("1 hunk to review")


@pytest.mark.long
def test_claude_code_is_picked_and_goes_on_while_neovim_is_away(start_neovim, makers_agents, model):
    goes_on = threading.Event()
    model.turns = [["Making it.", ("sh", "touch made")], lambda _: goes_on.wait(300) and ["Made."]]
    nvim = start_neovim()
    opens(nvim, "Shepherd new")
    nvim.answer("Agent", "Claude Code")
    nvim.types("<Esc>go")
    nvim.sees(" Claude Code\n")
    run = nvim.starts(lambda: nvim.types("iMake it<C-s>"))
    nvim.sees("Making it.", "~ made")
    nvim.quit()

    nvim = start_neovim()
    opens(nvim)
    nvim.sees("Making it.", "~ made", "● ")
    goes_on.set()
    ends_with(nvim, run, "Made.")
    nvim.sees("claude\n", "% cached")
