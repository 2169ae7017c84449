--- Settling a proposal: accept, discard, undo, comment and try.
local flow = require("shepherd.flow")
local marks = require("shepherd.marks")
local places = require("shepherd.places")
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local target = require("shepherd.target")
local text = require("shepherd.text")

local M = {}

local REDO = "Your proposal conflicts with my edits. Make the same change again on today's code."

local settled = {} ---@type string[] The runs of this editor's accepts and discards, for undo.
local last_try ---@type string?

--- Send `shepherd.accept` or `shepherd.discard`, and say what is left.
function M.settle(argument, command)
  server.catch_up()
  local result = server.execute(command, argument)
  local held = result.held or {}
  result.held = nil
  local run = runs.update(result)
  settled[#settled + 1] = run.id
  if #held > 0 then
    local words = "Held, as they run by themselves. Accept each as a file: %s"
    flow.say(words:format(table.concat(held, ", ")), vim.log.levels.WARN)
  else
    local left = runs.open_hunks(run) > 0 and runs.progress(run) or "nothing left to review"
    flow.say(("%s, %s"):format(command == "shepherd.accept" and "accepted" or "discarded", left))
  end
end

--- The hunks under the cursor or in the range, of one run.
local function hunks_at(call)
  local found = marks.between(call.buf, call.first, call.last)
  if #found == 0 then
    -- The buffer may have been opened or changed a moment ago.
    places.refresh(call.buf)
    found = marks.between(call.buf, call.first, call.last)
  end
  local run = target.proposal(call)
  found = vim.tbl_filter(function(place)
    return place.run == run.id
  end, found)
  if #found == 0 then
    flow.refuse("There is no hunk here. Go to one with :Shepherd next.")
  end
  local hunks = vim.tbl_map(function(place)
    return place.hunk
  end, found)
  -- An insertion borrows a line, which may be another hunk's.
  return run, call.ranged and hunks or { hunks[1] }
end

local function file_at(call)
  local run = target.pointed(call, function(each)
    local file = places.file_in(each, call.buf)
    return file ~= nil and vim.iter(file.hunks):any(runs.is_open)
  end)
  local file = places.file_in(run, call.buf)
  return run, file or flow.refuse("No proposal changes this file. See :Shepherd review.")
end

local function ids(hunks)
  return vim.tbl_map(function(hunk)
    return hunk.id
  end, hunks)
end

--- The command's argument for the scope that was named, and the hunks in it.
local function scope(call)
  local word = call.rest or "hunk"
  if word == "hunk" then
    local run, hunks = hunks_at(call)
    return { run = run.id, hunks = ids(hunks) }, hunks
  elseif word == "file" then
    local run, file = file_at(call)
    return { run = run.id, path = file.path }, file.hunks
  elseif word == "all" then
    local run, hunks = target.proposal(call), {}
    for _, file in ipairs(run.files) do
      vim.list_extend(hunks, file.hunks)
    end
    return { run = run.id }, hunks
  end
  flow.refuse(("`%s` is not a scope. Use hunk, file or all."):format(word))
end

local function resolve(argument, hunks, conflicts)
  local ways = {
    { label = "Take the agent's lines", resolve = "theirs" },
    { label = "Keep my lines", keep = true },
    { label = "Write both, between conflict markers", resolve = "markers" },
    { label = "Have the agent redo it on today's code", redo = true },
  }
  if #vim.tbl_filter(runs.is_open, hunks) > #conflicts then
    table.insert(ways, 1, { label = "Accept only the clean hunks", resolve = "clean" })
  end
  local way = flow.select(text.count(#conflicts, "conflict") .. " with your edits", ways)
  if way.keep then
    M.settle({ run = argument.run, hunks = ids(conflicts) }, "shepherd.discard")
  elseif way.redo then
    runs.update(server.execute("shepherd.resume", { run = argument.run, prompt = REDO }))
  else
    argument.resolve = way.resolve
    M.settle(argument, "shepherd.accept")
  end
end

function M.accept(call)
  local argument, hunks = scope(call)
  local conflicts = vim.tbl_filter(function(hunk)
    return hunk.state == "conflict"
  end, hunks)
  argument.resolve = vim.iter({ "clean", "theirs", "markers" }):find(function(way)
    return call.flags[way]
  end)
  if #conflicts > 0 and not argument.resolve then
    return resolve(argument, hunks, conflicts)
  end
  M.settle(argument, "shepherd.accept")
end

function M.discard(call)
  M.settle(scope(call), "shepherd.discard")
end

function M.undo(call)
  local recent = not call.flags.run and not call.shown and settled[#settled]
  local id = recent or target.run(call).id
  -- Taken off first: if `u` has undone this one already, the next try goes further back.
  for index = #settled, 1, -1 do
    if settled[index] == id then
      table.remove(settled, index)
      break
    end
  end
  flow.say("undone, " .. runs.progress(runs.update(server.execute("shepherd.undo", { run = id }))))
end

function M.comment(call)
  local run, hunks = hunks_at(call)
  local words = call.rest or flow.input("Comment on this hunk")
  runs.update(
    server.execute("shepherd.comment", { run = run.id, hunk = hunks[1].id, text = words })
  )
  flow.say("noted; :Shepherd follow-up sends your comments")
end

function M.diff(call)
  local run, file = file_at(call)
  preview.side_by_side(run, file, call.first)
end

function M.try(call)
  local run, hunks
  if call.ranged or call.flags.hunk then
    run, hunks = hunks_at(call)
  end
  run = run or target.proposal(call)
  local command = call.rest or flow.input("Command to try in the proposal", last_try)
  last_try = command
  flow.say("trying " .. command)
  local outcome = server.execute("shepherd.try", {
    run = run.id,
    command = command,
    step = call.flags.step,
    hunks = hunks and ids(hunks),
    merged = call.flags.merged,
  })
  local lines = vim.list_extend(text.lines("$ " .. command), text.output(outcome.output))
  lines[#lines + 1] = ("[exit %d]"):format(outcome.exit_code)
  scratch.show("try", lines, { run = run, tail = true })
  local level = outcome.exit_code ~= 0 and vim.log.levels.WARN or nil
  flow.say(("exit %d · %s"):format(outcome.exit_code, command), level)
end

return M
