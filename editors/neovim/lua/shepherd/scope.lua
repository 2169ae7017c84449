--- Which hunks a command means: those under the cursor, a file's, or a whole proposal's.
local flow = require("shepherd.flow")
local marks = require("shepherd.marks")
local places = require("shepherd.places")
local runs = require("shepherd.runs")
local target = require("shepherd.target")

local M = {}

function M.ids(hunks)
  return vim.tbl_map(function(hunk)
    return hunk.id
  end, hunks)
end

--- The hunks under the cursor or in the range, of one run.
---@param call shepherd.Call
function M.hunks(call)
  places.refresh(call.buf)
  local run = target.proposal(call)
  local found = vim.tbl_filter(function(place)
    return place.run == run.id
  end, marks.between(call.buf, call.first, call.last))
  if #found == 0 then
    flow.refuse("There is no hunk here. Go to one with :Shepherd next.")
  end
  local hunks = vim.tbl_map(function(place)
    return place.hunk
  end, found)
  -- An insertion borrows a line, which may be another hunk's.
  return run, call.ranged and hunks or { hunks[1] }
end

local function open_in(buf)
  return function(run)
    local file = places.file_in(run, buf)
    return file ~= nil and vim.iter(file.hunks):any(runs.is_open)
  end
end

--- Where several proposals change the file and none is named, the user picks.
local function picked(call)
  local rivals = vim.tbl_filter(function(run)
    return not run.attempt_of and open_in(call.buf)(run)
  end, runs.list())
  local named = call.flags.run or call.shown or (runs.chosen() or {}).attempt_of
  return not named and #rivals > 1 and flow.select("Which proposal?", rivals, runs.label)
end

function M.file(call)
  local run = picked(call) or target.pointed(call, open_in(call.buf))
  local file = places.file_in(run, call.buf)
  return run, file or flow.refuse("No proposal changes this file. See :Shepherd review.")
end

--- The server's argument for the scope that was named, and the hunks in it.
function M.named(call)
  local word = call.rest or "hunk"
  if word == "hunk" then
    local run, hunks = M.hunks(call)
    return { run = run.id, hunks = M.ids(hunks) }, hunks
  elseif word == "file" then
    local run, file = M.file(call)
    return { run = run.id, path = file.path }, file.hunks
  elseif word == "all" then
    local run, hunks = picked(call) or target.proposal(call), {}
    for _, file in ipairs(run.files) do
      vim.list_extend(hunks, file.hunks)
    end
    return { run = run.id }, hunks
  end
  flow.refuse(("`%s` is not a scope. Use hunk, file or all."):format(word))
end

return M
