--- Deciding on a proposal: accept, discard, undo and amend.
local flow = require("shepherd.flow")
local marks = require("shepherd.marks")
local places = require("shepherd.places")
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local scope = require("shepherd.scope")
local server = require("shepherd.server")
local sides = require("shepherd.sides")
local target = require("shepherd.target")
local text = require("shepherd.text")

local M = {}

local REDO = "Your proposal conflicts with my edits. Make the same change again on today's code."

--- Where the cursor was left when `--next` found no more hunks in its run.
local finished ---@type { buf: integer, line: integer, run: string }?

local widths = {} ---@type integer[] How many files each accept or discard of ours was in.

--- Whether the next undo may take long.
function M.is_wide()
  return (widths[#widths] or 1) > 1
end

--- Take the run out of a command's result, and leave the rest.
local function run_of(result)
  local run = vim.tbl_extend("force", result, {})
  run.held, run.message, run.decided, run.undone = nil, nil, nil, nil
  run.sync, run.advice, run.committed = nil, nil, nil
  return runs.update(run)
end

--- The files of a decision, under the names that they have today.
local function files_of(run, decision)
  local first = vim.iter(run.files):find(function(file)
    return file.path == decision.files[1]
  end)
  local more = #decision.files > 1 and (" and %d more"):format(#decision.files - 1) or ""
  return (first and first.location or decision.files[1] or "") .. more
end

--- The cursor is moved only while the user is still where they gave the command.
local function may_move(win)
  return vim.api.nvim_get_current_win() == win and vim.api.nvim_get_mode().mode:find("^n")
end

--- Send `shepherd.accept` or `shepherd.discard`, and say what is left.
---@param onward? boolean Then go to the run's next hunk.
function M.settle(argument, command, onward)
  server.catch_up()
  local win, result = vim.api.nvim_get_current_win(), server.execute(command, argument)
  local run, decided = run_of(result), result.decided
  widths[#widths + 1] = decided and #decided.files
  if onward and decided and may_move(win) then
    finished = nil
    if not places.onward(run, decided.hunks[#decided.hunks]) then
      finished = { buf = vim.api.nvim_get_current_buf(), line = vim.fn.line("."), run = run.id }
      marks.point_at(nil)
    end
  end
  local verb = command == "shepherd.accept" and "accepted" or "discarded"
  if argument.commit then
    vim.notify("Shepherd: " .. text.line(result.message))
  elseif #(result.held or {}) > 0 then
    local words = "%sHeld, as they run by themselves: %s. Accept each as a file."
    local done = decided and ("%s %s. "):format(verb, text.count(#decided.files, "file")) or ""
    flow.say(words:format(done, table.concat(result.held, ", ")), vim.log.levels.WARN)
  elseif decided then
    local left = runs.open_hunks(run) > 0 and run.progress or "nothing left to review"
    flow.say(("%s, %s · %s"):format(verb, left, files_of(run, decided)))
  else
    flow.say(result.message)
  end
  if result.advice then
    -- Whole, even at the cost of a prompt: half a command is of no use.
    vim.notify("Shepherd: " .. text.line(result.advice), vim.log.levels.WARN)
  end
end

local function resolve(argument, hunks, conflicts, onward)
  local ways = {
    { label = "Take the agent's lines", resolve = "theirs" },
    { label = "Keep my lines", keep = true },
    { label = "Write both, between conflict markers", resolve = "markers" },
    { label = "Have the agent redo it on today's code", redo = true },
  }
  if #vim.tbl_filter(runs.is_open, hunks) > #conflicts then
    table.insert(ways, 1, { label = "Accept only the clean hunks", resolve = "clean" })
  end
  for _, file in ipairs(server.send("shepherd/run", { run = argument.run }).files) do
    local meant = file.guess and vim.list_contains(scope.ids(file.hunks), conflicts[1].id)
    if meant and #conflicts <= #file.hunks then
      table.insert(ways, 1, { label = "The file is now " .. file.guess, moved = true })
    end
  end
  local way = flow.select(text.count(#conflicts, "conflict") .. " with your edits", ways)
  if way.keep then
    M.settle({ run = argument.run, hunks = scope.ids(conflicts) }, "shepherd.discard", onward)
  elseif way.redo then
    runs.update(server.execute("shepherd.resume", { run = argument.run, prompt = REDO }))
  else
    argument.resolve, argument.moved = way.resolve, way.moved
    M.settle(argument, "shepherd.accept", onward)
  end
end

--- A key too many must not decide the hunk of another run that has come to lie under the cursor.
local function chosen(call)
  local at_end = call.flags.next
    and finished
    and vim.deep_equal({ finished.buf, finished.line }, { call.buf, call.first })
    and not marks.is_pointed_at(call.buf, call.first)
  if at_end and not runs.is_unsettled(runs.get(finished.run) or { files = {} }) then
    flow.refuse("Nothing is left to review in this proposal.")
  end
  -- What the user sees on the proposed side is what they decide on.
  local pair = sides.here()
  preview.save(pair and vim.api.nvim_win_get_buf(pair.proposed) or call.buf)
  return scope.named(call)
end

function M.accept(call)
  local argument, hunks = chosen(call)
  local conflicts = vim.tbl_filter(function(hunk)
    return hunk.state == "conflict"
  end, hunks)
  argument.resolve = vim.iter({ "clean", "theirs", "markers" }):find(function(way)
    return call.flags[way]
  end)
  argument.moved = call.flags.moved
  if #conflicts > 0 and not (argument.resolve or argument.moved) then
    return resolve(argument, hunks, conflicts, call.flags.next)
  end
  M.settle(argument, "shepherd.accept", call.flags.next)
end

function M.discard(call)
  M.settle(chosen(call), "shepherd.discard", call.flags.next)
end

--- A decision in one file leads back to its hunk. A wider one leaves the cursor alone.
function M.undo(call)
  local win, pair = vim.api.nvim_get_current_win(), sides.here()
  local reviewed = preview.of(pair and vim.api.nvim_win_get_buf(pair.proposed) or call.buf)
  local argument = { moved = call.flags.moved, recent = true, run = reviewed and reviewed.run }
  if call.flags.run or (call.shown and not reviewed) then
    argument.run, argument.recent = target.run(call).id, false
  end
  local result = server.execute("shepherd.undo", argument)
  local run, undone = run_of(result), result.undone
  if not undone then
    return flow.say(result.message)
  end
  if undone.kind ~= "amend" then
    table.remove(widths)
  end
  local back = vim.iter(run.files):any(function(file)
    return vim.iter(file.hunks):any(function(hunk)
      return hunk.id == undone.hunks[1] and runs.is_open(hunk)
    end)
  end)
  if back and #undone.files == 1 and may_move(win) then
    places.onward(run, undone.hunks[1])
  end
  local words = "%s undone, %s · %s"
  flow.say(words:format(undone.kind, run.progress, files_of(run, undone)))
end

function M.diff(call)
  local run, file = scope.file(call)
  sides.show(run, file)
  vim.fn.cursor(call.first, 1)
end

--- Put the cursor on the hunk's proposed lines, where `:write` amends the proposal.
function M.amend(call)
  local run, hunks = scope.hunks(call)
  if not preview.of(call.buf) then
    vim.api.nvim_set_current_win(sides.show(run, (places.file_in(run, call.buf))).proposed)
    places.land(run, hunks[1])
  end
  flow.say("edit the proposed text; :write amends the proposal")
end

return M
