--- `:Shepherd chat` and `:Shepherd new`: a conversation with an agent, live, in two windows.
local answers = require("shepherd.answers")
local chat = require("shepherd.chat.state")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local start = require("shepherd.start")
local target = require("shepherd.target")

local M = {}

M.FLAGS = { image = "list", script = "text" }

chat.on_show = require("shepherd.chat.keys").map

local function open(call, run)
  -- A first message says which file is open. A later one carries only a selection.
  local context = (call.ranged or not run) and start.context_of(call) or nil
  local folder = vim.uri_from_fname(server.root(call.buf))
  answers.dismiss(run and run.id)
  chat.show(run, folder)
  chat.attach({ context = context, script = call.flags.script })
  chat.write()
  for _, path in ipairs(call.flags.image or {}) do
    chat.attach_image(path)
  end
end

function M.chat(call)
  local folder = vim.uri_from_fname(server.root(call.buf))
  local known = runs.current(folder)
  open(call, (call.flags.run or known and known.folder == folder) and target.run(call) or nil)
end

function M.new(call)
  open(call, nil)
end

return M
