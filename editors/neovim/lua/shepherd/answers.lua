--- The last words of a run whose conversation is not in view. They open in the output window.
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local text = require("shepherd.text")

local M = {}

local expected = {} ---@type table<string, true>
local open = {} ---@type { run?: string, close?: function }

--- Take away an answer that is out of date, or that the conversation shows.
function M.dismiss(run)
  if open.run and open.run == run then
    open.close()
    open = {}
  end
end

local function show(run)
  local chat = package.loaded["shepherd.chat.state"]
  local said = run.model and run.result ~= nil and text.given(text.value(run.result))
  local words = run.status == "failed" and run.error or said
  if not words or chat and chat.is_showing(run.id) then
    return
  end
  local options = { run = run, filetype = said == words and "markdown" or nil }
  options.hint = "in here, i continues the conversation and q closes"
  local close, buf = scratch.show(runs.short(run.id), text.output(words), options)
  vim.keymap.set("n", "i", "<Cmd>Shepherd chat<CR>", { buffer = buf, desc = "Continue" })
  open = { run = run.id, close = close }
end

local function follow(run)
  if runs.is_live(run) then
    expected[run.id] = true
    M.dismiss(run.id)
  else
    expected[run.id] = nil
    show(run)
  end
end

--- Show this run's message when it ends, in place of any other, and leave the cursor where it is.
function M.expect(run)
  M.dismiss(open.run)
  follow(run)
end

runs.watch(function(run)
  if expected[run.id] or (open.run == run.id and runs.is_live(run)) then
    follow(run)
  end
end)

return M
