"""A real, headless Neovim with the plugin, and what its user would see."""

import json
import time
from contextlib import suppress
from pathlib import Path

import pynvim

from tests.kit.scripts import bash

PLUGIN = Path(__file__).parents[3] / "editors" / "neovim"
INIT = Path(__file__).with_name("init.lua")
PATIENCE = 60

_SCREEN = """
vim.cmd("redraw!")
local rows = {}
for row = 1, vim.o.lines do
  local cells = {}
  for column = 1, vim.o.columns do
    cells[column] = vim.fn.screenstring(row, column)
  end
  rows[row] = table.concat(cells):gsub("%s+$", "")
end
return table.concat(rows, "\\n")
"""


class Neovim:
    def __init__(self, program, init, scratch):
        argv = [program, "--embed", "--headless", "-u", str(init)]
        self.nvim = pynvim.attach("child", argv=argv)
        self.lua, self.command, self.call = self.nvim.exec_lua, self.nvim.command, self.nvim.call
        self.until(lambda: self.nvim.vvars["vim_did_enter"])
        self.command("set columns=100 lines=40")
        self.gone = False
        self._scratch, self._scripts = scratch, 0

    def quit(self):
        """As a user leaves it."""
        assert not self.faults
        with suppress(EOFError):
            self.nvim.quit()
        self.nvim.close()
        self.gone = True

    def close(self):
        """Ends the server as well, which Neovim waits for."""
        self.lua(
            """for _, client in ipairs(vim.lsp.get_clients({ _uninitialized = true })) do
                 client:stop()
               end
               vim.wait(20000, function() return #vim.lsp.get_clients() == 0 end)"""
        )
        with suppress(EOFError):
            self.nvim.quit()
        self.nvim.close()

    def until(self, condition, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not (found := condition()):
            if time.monotonic() > deadline:
                raise AssertionError(f"It did not happen.\n{self.screen}\n{self.told}")
            time.sleep(0.02)
        return found

    def keys(self, keys):
        self.call("feedkeys", self.nvim.replace_termcodes(keys), "tx")

    def types(self, keys):
        """Send keys as a terminal does, all at once, and wait until the last has been read."""
        self.nvim.vars["typed"] = False
        self.nvim.input(f"{keys}<Cmd>let g:typed = v:true<CR>")
        self.until(lambda: self.nvim.vars["typed"], patience=120)

    def answer(self, *answers):
        """What the user will type or pick at the next questions."""
        self.lua("vim.list_extend(answers, ...)", list(answers))

    def do(self, line, *, says):
        """Give a command, and wait for its message."""
        count = len(self.told)
        self.command(line)
        return self.hears(says, count)

    def hears(self, words, since=0):
        return self.until(lambda: next((m for m in self.told[since:] if words in m), None))

    def script(self, *turns):
        """A `--script` flag. A string is a shell command."""
        self._scripts += 1
        path = self._scratch / f"script {self._scripts}.json"
        path.write_text(json.dumps([bash(t) if isinstance(t, str) else t for t in turns]))
        return f"--script='{path}'"

    def starts(self, act):
        """The run that a command line or a function starts."""
        known = {run["id"] for run in self.runs}
        self.command(act) if isinstance(act, str) else act()
        return self.until(
            lambda: next(
                (r for r in self.runs if r["id"] not in known and not r.get("attempt_of")), None
            )
        )

    def reaches(self, run, *statuses):
        return self.until(lambda: (now := self.run(run))["status"] in statuses and now)

    def finishes(self, act):
        ended = self.reaches(self.starts(act), "done", "failed", "stopped")
        assert ended["status"] == "done", ended
        return ended

    def propose(self, command):
        return self.finishes(f"Shepherd exec {command}")

    def run(self, run):
        return next(each for each in self.runs if each["id"] == run["id"])

    def states(self, run):
        return [hunk["state"] for file in self.run(run)["files"] for hunk in file["hunks"]]

    def sees(self, *texts):
        self.until(lambda: all(map(self.screen.__contains__, texts)))

    def loses_sight_of(self, text):
        self.until(lambda: text not in self.screen)

    def go_to(self, text):
        """Put the cursor on the first line that holds the text."""
        row = self.until(lambda: next((n for n, t in enumerate(self.lines, 1) if text in t), None))
        self.call("cursor", row, 1)

    def marks(self):
        """The plugin's extmarks in this buffer: row, column and details."""
        space = self.nvim.api.create_namespace("shepherd")
        return [m[1:] for m in self.nvim.api.buf_get_extmarks(0, space, 0, -1, {"details": True})]

    @property
    def screen(self):
        return self.lua(_SCREEN)

    @property
    def lines(self):
        return self.nvim.current.buffer[:]

    @property
    def modified(self):
        return self.nvim.current.buffer.options["modified"]

    @property
    def place(self):
        return Path(self.call("bufname")).name, self.call("line", ".")

    @property
    def runs(self):
        return self.lua("return require('shepherd').runs()")

    @property
    def status(self):
        return self.lua("return require('shepherd').status()")

    @property
    def told(self):
        return [message for message, _ in self.lua("return told")]

    @property
    def asked(self):
        return self.lua("return asked")

    @property
    def faults(self):
        """Lua errors, which a user would see in red."""
        errors = [message for message, level in self.lua("return told") if level >= 4]
        return errors + [message for message in [self.nvim.vvars["errmsg"]] if message]
