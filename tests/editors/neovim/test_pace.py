"""Reviewing quickly and at size: no waiting between keys that a user would not do."""

import random
from pathlib import Path

import pytest

from tests.kit.folders import fingerprint, write

NAMES = ("a.txt", "b.txt", "c.txt")
CHANGES = {2: ["changed"], 6: [], 10: ["line 10", "added", "lines"]}
"""What the agent puts in place of these lines of each file."""
KEYS = {"accept": r"\y", "discard": r"\d", "undo": r"\u", "next": "]h"}


def text(name, applied, typed=()):
    lines = (CHANGES[n] if n in applied else [f"line {n}"] for n in range(13))
    return "".join(f"{line}\n" for line in [*typed, name, *(x for each in lines for x in each)])


class Model:
    """What a user expects of each key."""

    def __init__(self):
        self.hunks = [(name, line) for name in NAMES for line in CHANGES]
        self.states = ["pending"] * len(self.hunks)
        self.typed = {name: [] for name in NAMES}
        self.disk = {name: self.buffer(name) for name in NAMES}
        self.at, self.decided = 0, []

    def buffer(self, name):
        pairs = zip(self.hunks, self.states, strict=True)
        applied = [line for (file, line), state in pairs if (file, state) == (name, "accepted")]
        return text(name, applied, self.typed[name])

    def press(self, action):
        name = self.hunks[self.at][0]
        if action == "type":
            self.typed[name].insert(0, f"mine {len(self.typed[name])}")
            return f"maggO{self.typed[name][0]}<Esc>`a"
        if action == "save":
            self.disk[name] = self.buffer(name)
            return ":silent write<CR>"
        if action == "undo" and self.decided:
            self.at = self.decided.pop()
            self._set("pending")
        elif action in ("accept", "discard") and self.states[self.at] == "pending":
            self.decided.append(self.at)
            self._set(f"{action}ed")
            self._move_on()
        elif action == "next":
            self._move_on()
        return KEYS[action]

    def _set(self, state):
        name = self.hunks[self.at][0]
        was_saved = self.disk[name] == self.buffer(name)
        self.states[self.at] = state
        if was_saved:
            self.disk[name] = self.buffer(name)

    def _move_on(self):
        order = [(self.at + n) % len(self.hunks) for n in range(1, len(self.hunks) + 1)]
        self.at = next((n for n in order if self.states[n] == "pending"), self.at)


def buffers(nvim):
    loaded = (each for each in nvim.nvim.buffers if each.name.startswith("/") and len(each))
    return {Path(each.name).name: "".join(f"{line}\n" for line in each) for each in loaded}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_random_keys_leave_buffers_and_disk_as_a_model_does(nvim, project, seed):
    write(project, {name: text(name, ()) for name in NAMES})
    write(project, {f"new/{name}": text(name, CHANGES) for name in NAMES})
    run = nvim.propose("cp new/* .")
    nvim.command("Shepherd review")
    model, chance = Model(), random.Random(seed)
    actions = ["accept", "discard", "undo", "next", "type", "save"]
    # Mostly decisions and then mostly undos, so that keys go past both ends.
    for weights in ([6, 4, 1, 1, 3, 1], [1, 1, 9, 1, 2, 1], [3, 2, 3, 2, 2, 1]):
        nvim.types("".join(map(model.press, chance.choices(actions, weights, k=22))))

        assert nvim.states(run) == model.states
        shown = buffers(nvim)
        assert shown == {name: model.buffer(name) for name in shown}
        assert {name: (project / name).read_text() for name in NAMES} == model.disk
        assert nvim.place[0] == model.hunks[model.at][0]


def test_sixty_files_are_accepted_and_undone_while_the_user_types(nvim, project):
    names = [f"f{n:02}.txt" for n in range(60)]
    write(project, dict.fromkeys(names, "top\n\nold\n"))
    before = fingerprint(project, times=False)
    nvim.command("edit f01.txt | edit f00.txt")
    run = nvim.propose("sed -i s/old/new/ *.txt")
    windows, typed = nvim.call("winlayout"), ""

    for command, says, last in (("accept all", "accepted,", "new"), ("undo", "undone,", "old")):
        nvim.nvim.input(f":Shepherd {command}<CR>ggA")

        def types_on(says=says):
            nonlocal typed
            typed += (key := str(len(typed) % 10))
            nvim.nvim.input(key)
            return any(says in each for each in nvim.told)

        nvim.until(types_on, patience=60)
        assert nvim.nvim.api.get_mode()["mode"] == "i"
        nvim.types("<Esc>")

        assert buffers(nvim) == {
            "f00.txt": f"top{typed}\n\n{last}\n",
            "f01.txt": f"top\n\n{last}\n",
        }
        assert {(project / name).read_text() for name in names[1:]} == {f"top\n\n{last}\n"}
        assert (
            nvim.call("winlayout") == windows
            and len(nvim.call("getbufinfo", {"buflisted": 1})) == 2
        )
    assert set(nvim.states(run)) == {"pending"}
    assert fingerprint(project, times=False) == before


def test_with_two_proposals_nothing_is_decided_unasked(nvim, project):
    write(project, {"a.txt": "one\n\ntwo\n"})
    nvim.command("edit a.txt")
    older, newer = (nvim.propose(f"sed -i s/one/{word}/ a.txt") for word in ("old", "new"))

    nvim.types(r"]h\d\y\y")
    assert (nvim.states(older), nvim.states(newer)) == (["pending"], ["discarded"])
    nvim.types(r"\u\u\u")
    assert nvim.states(newer) == ["pending"] and nvim.lines == ["one", "", "two"]

    nvim.answer("s/one/old/")
    nvim.do("Shepherd accept file", says="accepted")
    assert "Which proposal?" in nvim.asked[-1] and nvim.lines[0] == "old"


def test_undo_in_a_review_keeps_to_its_run_and_to_this_session(start_neovim, ws, project):
    write(project, {"a.txt": "1\n\n2\n\n3\n\n4\n"})
    one, other = (ws.exec(["sed", "-i", edit, "a.txt"]) for edit in ("s/[123]/&x/", "s/4/4y/"))
    one.proposal.accept(hunks=one.proposal.files[0].hunks[0].id)
    nvim = start_neovim()
    nvim.command("edit a.txt")
    nvim.do("3Shepherd accept", says="accepted")
    nvim.do(f"Shepherd accept file --run={other.id}", says="accepted")

    nvim.types(r":Shepherd diff<CR>\u\u\u")

    assert (project / "a.txt").read_text() == "1x\n\n2\n\n3\n\n4y\n"
    nvim.do(f"Shepherd undo {one.id}", says="undone")
    assert (project / "a.txt").read_text() == "1\n\n2\n\n3\n\n4y\n"
