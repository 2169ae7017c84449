"""What can be learnt of one hunk, and done to it, short of deciding."""

from tests.kit.folders import write
from tests.kit.proposals import numbered
from tests.kit.scripts import bash


def test_a_hunk_says_why_it_is_there_and_can_be_redone(nvim, project):
    write(project, {"a.txt": numbered(9), "b.txt": numbered(9)})
    script = nvim.script(
        {"text": "First the top.", **bash("sed -i 's/line 1/top/' a.txt b.txt")},
        {"text": "Then the bottom.", **bash("sed -i 's/line 7/bottom/' a.txt")},
    )
    run = nvim.finishes(f"Shepherd run {script} go")
    nvim.command("Shepherd review")
    nvim.sees("a.txt|8| +1 -1  bottom")

    nvim.types("]h")
    nvim.sees("2 of 3, file 1 of 2  step 6: Then the bottom.", r"\y accept  \d discard")
    nvim.types(r"\w")
    nvim.until(lambda: "line 7/bottom" in nvim.call("getline", "."))
    nvim.types("q")
    nvim.command("1wincmd w")

    for words in ("One", "Two"):
        nvim.do(f"Shepherd comment {words}", says="noted")
    nvim.answer("One", "Uno", "Two")
    nvim.do("Shepherd comment --edit", says="noted")
    nvim.do("Shepherd comment --remove", says="removed")
    nvim.sees("» Uno\n")

    nvim.types(r"[h\y")
    again = nvim.script("sed -i 's/line 7/last/' a.txt")
    nvim.do(f"Shepherd redo {again} Say last", says="to review")
    nvim.sees("~ line 7\n  last\n", "accepted  a.txt  +1 -1  top")
    assert nvim.states(run) == ["pending", "pending"]


def test_the_proposed_side_is_edited_tried_undone_and_accepted(nvim, project):
    write(project, {"a.txt": numbered(9).replace("\n", "\r\n"), "b.txt": numbered(3)})
    nvim.command("edit a.txt")
    run = nvim.propose("sed -i 's/line 2/agent/' a.txt b.txt")
    nvim.types("GAmine<Esc>")

    nvim.types(r"[h\eA amended<Esc>:write<CR>")
    nvim.hears("Amended the proposed text of a.txt")
    nvim.sees(f"Run {run['id']}")
    nvim.do("Shepherd try grep -v '^line ..$' a.txt", says="exit 0")
    nvim.sees("\nagent amended\nline 8mine\n")
    nvim.types(r"\uuu")
    assert "agent" in nvim.lines

    nvim.types(r"A unsaved<Esc>\y")
    assert (nvim.place, nvim.nvim.eval("&diff")) == (("b.txt", 3), 1)
    assert nvim.call("bufname").startswith("shepherd://") and nvim.call("tabpagenr", "$") == 2
    nvim.types("q")
    nvim.until(lambda: nvim.call("tabpagenr", "$") == 1)
    assert nvim.lines == numbered(9, _2="agent unsaved\n", _8="line 8mine\n").splitlines()
    assert b"agent" not in (project / "a.txt").read_bytes()


def test_a_conflicts_proposed_side_has_the_agents_lines(nvim, project):
    write(project, {"a.txt": "one\n"})
    nvim.command("edit a.txt")
    nvim.propose("echo agent > a.txt")
    nvim.types(r"ccmine<Esc>\e")
    assert nvim.lines == ["agent"]


def test_a_change_of_line_endings_is_labelled_and_accepted_in_its_own_review(nvim, project):
    write(project, {"a.txt": "one\ntwo\n"})
    run = nvim.propose(r"sed -i 's/$/\r/' a.txt")
    nvim.command("Shepherd review")
    nvim.sees("one   line endings LF to CRLF", "(line endings LF to CRLF)")

    for key, data, form in ((r"\y", b"one\r\ntwo\r\n", "dos"), (r"\u", b"one\ntwo\n", "unix")):
        nvim.types(key)
        assert (project / "a.txt").read_bytes() == data
        assert (nvim.lines, nvim.nvim.eval("&fileformat")) == (["one", "two"], form)
    assert nvim.states(run) == ["pending"]


def test_a_try_shows_output_at_once_can_be_stopped_and_is_remembered(nvim, project):
    nvim.propose("echo proposed > a.txt")
    command = "test -t 1 && cat a.txt; sleep 600"
    nvim.command(f"Shepherd try {command}")
    nvim.sees("\nproposed\n")
    nvim.types("<C-w>b")
    nvim.keys("<C-c>")
    nvim.hears("stopped")

    nvim.lua("vim.ui.input = function(options, done) done(options.default .. '0') end")
    nvim.command("Shepherd try")
    nvim.sees(f"{command}0", "\nproposed\n")
    nvim.do("Shepherd try echo second", says="exit 0")
    nvim.sees("\nsecond\n")
    assert "proposed" not in nvim.screen and nvim.call("winnr", "$") == 2


def test_a_long_list_is_folded_to_its_files(nvim, project):
    write(project, dict.fromkeys(("a.txt", "b.txt"), numbered(60)))
    nvim.propose("sed -i '1~2s/line/new/' *.txt")
    nvim.command("Shepherd review")
    rows = [each["text"] for each in nvim.call("getqflist")]
    assert rows == ["30 hunks  new 0"] * 2


def test_a_guessed_move_is_offered_and_the_file_written_is_named(nvim, project):
    write(project, {"old.txt": numbered(9)})
    nvim.propose("sed -i 's/line 1/agent/' old.txt")
    write(project, {"new.txt": numbered(9, _6="mine\n", _7="too\n")})
    (project / "old.txt").unlink()
    nvim.command("Shepherd review")
    nvim.answer("is now new.txt")
    assert nvim.do("Shepherd accept", says="accepted").endswith("new.txt")
    assert (project / "new.txt").read_text() == numbered(9, _1="agent\n", _6="mine\n", _7="too\n")


def test_an_accepted_hunks_sign_leaves_the_screen_with_no_redraw_by_hand(nvim, project):
    write(project, {"a.txt": numbered(9)})
    nvim.command("edit a.txt")
    nvim.propose("sed -i 's/line 1/one\\nmore/; s/line 7/seven/' a.txt")
    nvim.types("]h")
    nvim.sees("~ line 1", "~ line 7")
    nvim.command("autocmd TextChanged <buffer> redraw")
    nvim.types(r"\y")
    nvim.until(lambda: len([mark for mark in nvim.marks() if "sign_text" in mark[2]]) == 1)
    nvim.command("redraw")
    assert [nvim.call("screenstring", row, 1) for row in range(1, 11)].count("~") == 1


def test_an_agents_last_words_keep_their_height_when_the_review_opens(nvim, project):
    nvim.finishes(f"Shepherd run {nvim.script('echo a > a.txt', {'text': 'Wrote it.'})} go")
    nvim.sees("Wrote it.")
    window = nvim.call("win_getid", 2)
    height = nvim.call("winheight", window)
    nvim.command("Shepherd review")
    nvim.sees("a.txt|1|")
    assert nvim.call("winheight", window) == height


def test_a_trace_opens_below_a_conversation_and_leaves_the_file_its_width(nvim, project):
    nvim.command("set columns=140")
    nvim.propose("touch a.txt")
    nvim.command("Shepherd chat")
    nvim.sees("<C-s> sends")
    width = nvim.call("winwidth", 1)
    nvim.command("Shepherd trace")
    nvim.sees("2 exec touch a.txt")
    assert nvim.call("winwidth", 1) == width
