--- Consent to a project's own files, asked for where it is needed.
local flow = require("shepherd.flow")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

--- Show the server's `trust` item, and ask. Gives the server's message if the user consented.
function M.ask(item)
  local action, lines = item.actions[1], text.lines(item.text)
  vim.list_extend(lines, { "", "Consent covers: " .. text.line(table.concat(item.files, ", ")) })
  local close = scratch.show("trust", lines)
  vim.cmd.redraw()
  local ways = { { label = "Read the files first" }, { label = action.title, trust = true } }
  local asked, way = pcall(flow.select, item.title, ways)
  close()
  if asked and way.trust then
    return server.execute(action.command, action.argument).message
  end
  for _, path in ipairs(asked and item.files or {}) do
    local name = vim.fs.joinpath(vim.uri_to_fname(action.argument.folder), path)
    vim.cmd("tabedit " .. vim.fn.fnameescape(name))
  end
end

function M.trust(call)
  local folder = vim.uri_from_fname(server.root(call.buf))
  local item = server.send("shepherd/choices", { folder = folder }).trust
  flow.say(M.ask(item or flow.refuse("Nothing here asks for your consent.")) or flow.refuse())
end

return M
