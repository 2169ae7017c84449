--- The runs as the server last described them, and the one that commands act on.
local config = require("shepherd.config")
local flow = require("shepherd.flow")
local text = require("shepherd.text")

local M = {}

local known = {} ---@type table<string, table>
local chosen ---@type string?
local watchers = {} ---@type fun(run: table)[]
local status ---@type string?
local started = os.time()

local function emit(event, data)
  vim.api.nvim_exec_autocmds("User", { pattern = event, data = data, modeline = false })
end

local function changed()
  status = nil
  vim.cmd.redrawstatus({ bang = true })
end

--- Hear of each change. An autocommand would get a copy of the run, which may be large.
function M.watch(callback)
  watchers[#watchers + 1] = callback
end

function M.get(id)
  return known[id]
end

--- Newest first.
function M.list()
  local list = vim.tbl_values(known)
  table.sort(list, function(a, b)
    return a.created > b.created or (a.created == b.created and a.id < b.id)
  end)
  return list
end

function M.is_live(run)
  return run.status == "running" or run.status == "waiting"
end

--- The question that a run waits to have answered: `{ question, options? }`.
function M.question(run)
  return run.waiting and run.waiting.effect == "ask_user" and run.waiting.input or nil
end

function M.is_open(hunk)
  return hunk.state == "pending" or hunk.state == "conflict"
end

--- How many of a run's hunks await review, and how many of those conflict.
function M.open_hunks(run)
  local open, conflicts = 0, 0
  for _, file in ipairs(run.files) do
    for _, hunk in ipairs(file.hunks) do
      open = open + (M.is_open(hunk) and 1 or 0)
      conflicts = conflicts + (hunk.state == "conflict" and 1 or 0)
    end
  end
  return open, conflicts
end

function M.is_unsettled(run)
  return M.open_hunks(run) > 0
end

function M.short(id)
  return id:sub(1, 8)
end

function M.label(run)
  local title = run.attempt_of and run.standing or (run.parent and "fork: " or "") .. run.title
  local outcome = ("%s, %s"):format(run.status, run.progress)
  return ("%s  %s  (%s)"):format(M.short(run.id), text.fit(title, 50), outcome)
end

local function announce(run)
  local chat = package.loaded["shepherd.chat.state"]
  if not config.notify or chat and chat.is_showing(run.id) then
    return
  elseif M.question(run) then
    return flow.say("asks (:Shepherd answer) · " .. M.question(run).question, vim.log.levels.WARN)
  elseif run.waiting then
    local words = "%s waits for :Shepherd approve or deny"
    return flow.say(words:format(run.waiting.effect), vim.log.levels.WARN)
  elseif run.attempt_of then
    return
  end
  local title = text.fit(run.title, 24)
  if run.error then
    return flow.say(("%s: %s"):format(run.status, run.error), vim.log.levels.WARN)
  end
  local words = run.status
  if run.diverged_at then
    words = "diverged at step " .. run.diverged_at
  elseif (run.exit_code or 0) ~= 0 then
    words = "exit " .. run.exit_code
  end
  local cue = run.resumable and "resume" or M.open_hunks(run) > 0 and "review" or "show"
  flow.say(("%s, %s (:Shepherd %s) · %s"):format(words, run.progress, cue, title))
end

--- Take in a run from a notification or from a command's result.
function M.update(run)
  local old = known[run.id]
  if run.back then -- A revert's result has more than the run.
    run = vim.tbl_extend("force", run, {})
    run.back, run.message = nil, nil
  end
  -- A command's result can be overtaken by a notification, or repeat one.
  if old and (run.updated < old.updated or vim.deep_equal(run, old)) then
    return old
  end
  known[run.id] = run
  changed()
  for _, callback in ipairs(watchers) do
    callback(run)
  end
  emit("ShepherdRunChanged", run)
  if run.waiting and not (old and old.waiting and old.head == run.head) then
    announce(run)
    emit("ShepherdRunWaiting", run)
  elseif not M.is_live(run) and (old and M.is_live(old) or not old and run.updated >= started) then
    local current = known[chosen]
    if current and not (run.attempt_of or M.is_live(current) or M.is_unsettled(current)) then
      M.choose(run.id)
    end
    announce(run)
    emit("ShepherdRunEnded", run)
  end
  return run
end

--- Take in the runs from before the server started. One may have waited since the last visit.
function M.load(list)
  for _, run in ipairs(list) do
    if run.waiting and not known[run.id] then
      announce(run)
    end
    known[run.id] = known[run.id] or run
  end
  changed()
end

--- `shepherd/didRemoveRuns`
function M.remove(params)
  for _, id in ipairs(params.runs) do
    local run = known[id]
    known[id] = nil
    if run then
      emit("ShepherdRunRemoved", run)
    end
  end
  changed()
end

function M.clear()
  known = {}
  changed()
end

--- Make this the run that commands act on and whose hunks are drawn first.
function M.choose(id)
  if chosen ~= id then
    chosen = id
    changed()
    emit("ShepherdRunChosen", known[id])
  end
end

function M.chosen()
  return known[chosen]
end

--- The chosen run if it suits, or else the newest that does. Those of `folder` come first.
---@param folder string A URI.
---@param suits? fun(run: table): boolean
function M.current(folder, suits)
  local found = vim.tbl_filter(function(run)
    return (run.id == chosen or not run.attempt_of) and (not suits or suits(run))
  end, M.list())
  local here = vim.tbl_filter(function(run)
    return run.folder == folder
  end, found)
  found = #here > 0 and here or found
  return vim.list_contains(found, known[chosen]) and known[chosen] or found[1]
end

local function describe()
  local live, waits, asks, open, conflicts = {}, 0, 0, 0, 0
  for _, run in pairs(known) do
    asks = asks + (M.question(run) and 1 or 0)
    waits = waits + (run.waiting and not M.question(run) and 1 or 0)
    if not run.attempt_of then
      local hunks, clashes = M.open_hunks(run)
      open, conflicts = open + hunks, conflicts + clashes
      live[#live + 1] = run.status == "running" and run or nil
    end
  end
  local parts = {}
  if #live == 1 then
    parts[1] = "● " .. text.fit(text.given(live[1].activity) or "running", 30)
  elseif #live > 1 then
    parts[1] = ("● %d running"):format(#live)
  end
  parts[#parts + 1] = waits > 0 and ("%d to approve"):format(waits) or nil
  parts[#parts + 1] = asks > 0 and ("%d to answer"):format(asks) or nil
  parts[#parts + 1] = open > 0 and text.count(open, "hunk") or nil
  parts[#parts + 1] = conflicts > 0 and text.count(conflicts, "conflict") or nil
  -- Some statusline plugins evaluate what they are given, and `%{…}` would run an agent's text.
  return (table.concat(parts, " · "):gsub("%%", "％"))
end

function M.status()
  status = status or describe()
  return status
end

return M
