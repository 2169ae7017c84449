--- Which run a command means.
local flow = require("shepherd.flow")
local marks = require("shepherd.marks")
local runs = require("shepherd.runs")
local server = require("shepherd.server")

local M = {}

---@class shepherd.Call A command, and where the user was when they gave it.
---@field buf integer
---@field first integer The range, or the cursor's line.
---@field last integer
---@field ranged boolean
---@field shown? string The run that the buffer or its row shows, if it is one of ours.
---@field flags table<string, any>
---@field rest? string What follows the flags.
---@field ended? boolean Whether `--` came before it.

local function named(call)
  if call.flags.run then
    return runs.get(call.flags.run)
      or runs.update(server.send("shepherd/run", { run = call.flags.run }))
  end
  return runs.get(call.shown)
end

--- The run named by `--run`, or shown in the buffer; else the current one.
---@param call shepherd.Call
---@param prefer? fun(run: table): boolean
function M.run(call, prefer)
  local folder = vim.uri_from_fname(server.root(call.buf))
  return named(call)
    or prefer and runs.current(folder, prefer)
    or runs.current(folder)
    or flow.refuse("There is no run yet. Start one with :Shepherd run.")
end

--- Like `run`, but a hunk under the cursor comes before the current run.
function M.pointed(call, prefer)
  local place = marks.between(call.buf, call.first, call.last)[1]
  return named(call) or place and runs.get(place.run) or M.run(call, prefer)
end

--- Like `pointed`, preferring a run that has hunks to review.
function M.proposal(call)
  return M.pointed(call, runs.is_unsettled)
end

--- The one run in some state. If there are several, the user picks.
---@param state string Ends the sentence "No run is …".
function M.among(call, state, suits)
  local run = named(call)
  if run and (call.flags.run or suits(run)) then
    return run
  end
  local found = vim.tbl_filter(suits, runs.list())
  if #found == 0 then
    flow.refuse(("No run is %s."):format(state))
  end
  return #found == 1 and found[1] or flow.select("Which run?", found, runs.label)
end

return M
