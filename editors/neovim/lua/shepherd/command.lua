--- `:Shepherd`: its subcommands, their flags, and completion.
local allow = require("shepherd.allow")
local chat = require("shepherd.chat")
local commit = require("shepherd.commit")
local consent = require("shepherd.consent")
local flags = require("shepherd.flags")
local flow = require("shepherd.flow")
local pace = require("shepherd.pace")
local pane = require("shepherd.chat.pane")
local places = require("shepherd.places")
local remarks = require("shepherd.remarks")
local report = require("shepherd.report")
local review = require("shepherd.review")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local start = require("shepherd.start")
local steer = require("shepherd.steer")
local target = require("shepherd.target")
local trace = require("shepherd.trace")
local try = require("shepherd.try")

local M = {}

local SCOPES = { "hunk", "file", "all" }

local function on_run(more)
  return vim.tbl_extend("error", { run = "text" }, more or {})
end

local function move(direction)
  return function(call)
    places.refresh(call.buf)
    if vim.api.nvim_get_current_buf() == call.buf then
      pane.step_aside()
      places.move(target.proposal(call), direction)
    end
  end
end

local function open_review(run)
  pane.step_aside()
  places.review(run)
end

local function pick_run()
  local list = runs.list()
  local run = #list > 0 and flow.select("Runs", list, runs.label)
    or flow.refuse("There is no run yet. Start one with :Shepherd run.")
  local open = runs.is_unsettled(run) and not runs.is_live(run) and open_review or trace.open
  open(run)
end

---@param words? "text"|"run"|string[] What may follow the flags: any text, a run, or one of these.
local function subcommand(act, kinds, words)
  return { act = act, flags = kinds or {}, words = words }
end

--- A subcommand that opens a view of a run.
local function view(open, prefer)
  return subcommand(function(call)
    open(target.run(call, prefer))
  end, on_run(), "run")
end

--- A subcommand of a review, which must keep its place among keys that are typed quickly.
local function paced(command)
  return vim.tbl_extend("error", command, { paced = true })
end

local RESOLVE =
  { clean = "switch", theirs = "switch", markers = "switch", next = "switch", moved = "switch" }
local TURNS = { agent = "text", provider = "text", model = "text", script = "text" }
local LATER = vim.tbl_extend("error", TURNS, { image = "list", task = "text" })
local ASK = { agent = "text", image = "list", provider = "text", model = "text", script = "list" }
local TRY = { hunk = "switch", merged = "switch", step = "number" }

local COMMANDS = {
  chat = subcommand(chat.chat, on_run(chat.FLAGS), "run"),
  new = subcommand(chat.new, chat.FLAGS),
  run = subcommand(start.run, start.FLAGS, "text"),
  edit = subcommand(start.edit, start.FLAGS, "text"),
  ask = subcommand(start.ask, ASK, "text"),
  exec = subcommand(start.exec, {}, "text"),

  review = paced(view(open_review, runs.is_unsettled)),
  next = paced(subcommand(move(1))),
  prev = paced(subcommand(move(-1))),
  diff = paced(subcommand(review.diff, on_run())),
  accept = paced(subcommand(review.accept, on_run(RESOLVE), SCOPES)),
  discard = paced(subcommand(review.discard, on_run({ next = "switch" }), SCOPES)),
  commit = paced(subcommand(commit.commit, commit.FLAGS, "text")),
  amend = paced(subcommand(review.amend)),
  undo = paced(subcommand(review.undo, on_run({ moved = "switch" }), "run")),
  comment = paced(subcommand(remarks.comment, { edit = "switch", remove = "switch" }, "text")),
  redo = paced(subcommand(remarks.redo, { script = "text" }, "text")),
  why = paced(subcommand(remarks.why)),
  try = paced(subcommand(try.try, on_run(TRY), "text")),
  toggle = subcommand(require("shepherd.inline").toggle),

  ["follow-up"] = subcommand(steer.follow_up, on_run(LATER), "text"),
  resume = subcommand(steer.resume, on_run(LATER), "run"),
  note = subcommand(steer.note, on_run(), "text"),
  answer = subcommand(steer.answer, on_run(), "text"),
  trust = subcommand(consent.trust),
  allow = subcommand(allow.allow, on_run({ always = "switch" }), "text"),
  stop = subcommand(steer.stop, on_run(), "run"),
  approve = subcommand(steer.approve, on_run(), "run"),
  deny = subcommand(steer.deny, on_run(), "text"),
  fork = subcommand(steer.fork, on_run(TURNS), "text"),
  revert = subcommand(steer.revert, on_run(), "text"),
  replay = subcommand(steer.replay, on_run({ refresh = "switch" }), "run"),

  runs = subcommand(pick_run),
  title = subcommand(steer.title, on_run(), "text"),
  clear = subcommand(steer.clear, on_run(), "run"),
  show = view(report.run),
  trace = view(trace.open),
}

local function names()
  local list = vim.tbl_keys(COMMANDS)
  table.sort(list)
  return list
end

---@return shepherd.Call
local function read(command, name, line, given)
  local buf = vim.api.nvim_get_current_buf()
  local call = { buf = buf, first = given.line1, last = given.line2, ranged = given.range > 0 }
  local row = trace.row(buf, call.first)
  call.shown = row and row.run.id or vim.b[buf].shepherd_run
  call.flags, call.rest, call.ended = flags.parse(line, command.flags)
  if call.rest and command.words ~= "text" then
    local word, after = call.rest:match("^(%S+)%s*(.*)$")
    local _, extra = flags.parse(after, command.flags, call.flags)
    if extra or not command.words then
      flow.refuse(
        ("`%s` is too much for %s. See :help :Shepherd-%s."):format(extra or word, name, name)
      )
    end
    call.rest = word
    call.flags.run = command.words == "run" and word or call.flags.run
  end
  return call
end

function M.execute(given)
  local name, line = given.args:match("^%s*(%S*)%s*(.*)$")
  name = name ~= "" and name or "run"
  flow.spawn(function()
    local command = COMMANDS[name]
      or flow.refuse(("There is no subcommand `%s`. See :help :Shepherd."):format(name))
    local call = read(command, name, line, given)
    local function act()
      server.connect(call.buf)
      command.act(call)
    end
    if not command.paced then
      return act()
    end
    local long = call.rest == "all" or name == "commit" or (name == "undo" and review.is_wide())
    pace.run(act, call, long or not server.client())
  end)
end

local function prefixed(prefix, list)
  return vim.tbl_map(function(each)
    return prefix .. each
  end, list)
end

local function run_ids()
  return vim.tbl_map(function(run)
    return runs.short(run.id)
  end, runs.list())
end

local function candidates(name, lead, before)
  local command = COMMANDS[name] or {}
  local flag, value = lead:match("^(%-%-[%w-]+=)(.*)$")
  if flag == "--run=" then
    return prefixed(flag, run_ids())
  elseif flag == "--script=" or flag == "--image=" or flag == "--protect=" then
    return prefixed(flag, vim.fn.getcompletion(value, "file"))
  elseif flag == "--arg=" or flag == "--bind=" then
    local task = vim.iter(start.known_tasks()):find(function(each)
      return vim.list_contains(vim.split(before, "%s+"), each.name)
    end)
    return vim.tbl_map(function(each)
      return flag .. each.name .. "="
    end, task and task[flag == "--arg=" and "parameters" or "grants"] or {})
  elseif vim.startswith(lead, "-") then
    return flags.names(command.flags or {})
  elseif type(command.words) == "table" then
    return command.words
  elseif command.words == "run" then
    return run_ids()
  elseif before:gsub("%-%-%S+", ""):find("%S") then
    return command.words and vim.fn.getcompletion(lead, "file") or {}
  elseif name == "run" then
    return vim.tbl_map(function(task)
      return task.name
    end, start.known_tasks())
  end
  return (name == "exec" or name == "try") and vim.fn.getcompletion(lead, "shellcmd") or {}
end

function M.complete(lead, line)
  local name, before = line:sub(1, #line - #lead):match("Sh%a*%s+(%S+)%s+(.*)$")
  return vim.tbl_filter(function(each)
    return vim.startswith(each, lead)
  end, name and candidates(name, lead, before) or names())
end

return M
