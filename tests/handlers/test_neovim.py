"""Real Neovim, with nothing but its built-in client."""

import json
import os
import shutil
import subprocess

import pytest

from tests.kit.folders import write
from tests.kit.lsp import SERVER

DRIVER = """
local function await(what, probe)
  assert(vim.wait(30000, probe, 10), 'waited in vain for ' .. what)
end
local function hints()
  return #vim.diagnostic.get(0, { severity = vim.diagnostic.severity.HINT })
end
local function act(line, title)
  vim.api.nvim_win_set_cursor(0, { line, 0 })
  local filter = function(action) return vim.startswith(action.title, title) end
  vim.lsp.buf.code_action({ apply = true, filter = filter })
end

vim.cmd.edit('a.txt')
local id = vim.lsp.start({ cmd = vim.json.decode(vim.env.SERVER), root_dir = vim.fn.getcwd() })
local client = vim.lsp.get_client_by_id(id)
await('two hints', function() return hints() == 2 end)

vim.api.nvim_buf_set_lines(0, 0, 0, true, { 'typed' })
act(2, 'Accept hunk')
await('one hint', function() return hints() == 1 end)
local seen = { buffer = vim.fn.getline(1, '$'), disk = vim.fn.readfile('a.txt') }

local accept = { command = 'shepherd.accept', arguments = { { run = 'latest' } } }
local answer = client:request_sync('workspace/executeCommand', accept, 30000, 0)
assert(not answer.err, vim.inspect(answer.err))
vim.cmd('silent wall')
io.stdout:write(vim.json.encode(seen))
client:stop()
await('the exit', function() return vim.lsp.get_client_by_id(id) == nil end)
"""

ENDS = {
    "append": ("a\n", "a\nb\n"),
    "blank": ("a\n", "a\n\n"),
    "cut": ("a\nb\n", "a\n"),
    "crlf": ("é\r\n", "é\r\n😀\r\n"),
    "filled": ("", "a\n"),
    "emptied": ("a\n", ""),
    "unended": ("a\nb", "a\nc"),
}


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not on PATH")
def test_a_hunk_and_then_the_rest_are_accepted(ws, project, tmp_path):
    write(project, {"a.txt": "😀 one\ntwo\nthree é\n", **{k: v[0] for k, v in ENDS.items()}})
    after = {"a.txt": "😀 1\ntwo\nthree é\nfour\n", "sub/new": "new\n"}
    after |= {name: new for name, (_, new) in ENDS.items()}
    fill = 'mkdir sub; while [ "$1" ]; do printf %s "$2" > "$1"; shift 2; done'
    ws.exec(["sh", "-c", fill, "sh", *(part for pair in after.items() for part in pair)])
    write(tmp_path, {"drive.lua": DRIVER})

    done = subprocess.run(
        ["nvim", "--clean", "--headless", "-n", "-l", tmp_path / "drive.lua"],
        cwd=project,
        env={**os.environ, "SERVER": json.dumps(SERVER)},
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "buffer": ["typed", "😀 1", "two", "three é"],
        "disk": ["😀 one", "two", "three é"],
    }
    after["a.txt"] = "typed\n" + after["a.txt"]
    assert {name: (project / name).read_bytes().decode() for name in after} == after
