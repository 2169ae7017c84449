--- Steering a run: follow up, note, stop, approve, fork, revert and replay.
local flags = require("shepherd.flags")
local flow = require("shepherd.flow")
local form = require("shepherd.form")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local start = require("shepherd.start")
local target = require("shepherd.target")
local text = require("shepherd.text")

local M = {}

local function tell(command, run, argument)
  return runs.update(server.execute(command, vim.tbl_extend("error", argument, { run = run.id })))
end

local function has_comments(run)
  return vim.iter(run.files):any(function(file)
    return vim.iter(file.hunks):any(function(hunk)
      return #hunk.comments > 0
    end)
  end)
end

local function continue(run, prompt, call)
  local argument = {
    run = run.id,
    prompt = prompt,
    task = call.flags.task,
    agent = call.flags.agent,
    images = start.images(call),
    provider = call.flags.provider,
    model = call.flags.model,
    script = flags.script(call.flags.script),
  }
  start.follow(server.execute("shepherd.resume", argument))
end

function M.follow_up(call)
  local run = target.pointed(call)
  local default = has_comments(run) and "Address my comments." or nil
  continue(run, call.rest or form.ask("Follow-up", { default = default }), call)
end

function M.resume(call)
  local run = target.run(call, function(each)
    return each.resumable
  end)
  continue(run, nil, call)
end

function M.note(call)
  local run = target.among(call, "running", runs.is_live)
  tell("shepherd.note", run, { text = call.rest or form.ask("Note to the agent") })
  form.done()
  flow.say("the agent reads your note before its next turn")
end

function M.answer(call)
  local run = target.among(call, "waiting for an answer", runs.question)
  local asked = runs.question(run) or flow.refuse("That run has asked nothing.")
  local words = call.rest
  if not words then
    local close = scratch.show("question", text.lines(asked.question), { run = run })
    vim.cmd.redraw()
    local ok, given = pcall(function()
      local other = {}
      local ways = vim.list_extend(vim.list_slice(asked.options or {}), { other })
      local way = #ways > 1
          and flow.select("Answer", ways, function(each)
            return each == other and "Something else…" or each
          end)
        or other
      return way == other and form.ask("Answer") or way
    end)
    close()
    words = ok and given or error(given, 0)
  end
  tell("shepherd.answer", run, { text = words, at = run.head })
  form.done()
  flow.say("answered")
end

function M.title(call)
  local run = target.run(call)
  tell("shepherd.rename", run, { title = call.rest or flow.input("Title", run.title) })
  flow.say("renamed")
end

function M.clear(call)
  local run = call.flags.run and target.run(call)
  local what = run and ("Delete %s?"):format(runs.label(run))
    or "Delete every run here that has nothing to review?"
  if flow.select(what, { { label = "Keep" }, { label = "Delete", yes = true } }).yes then
    local argument = run and { runs = { run.id }, discard = true }
      or { folder = vim.uri_from_fname(server.root(call.buf)) }
    flow.say(server.execute("shepherd.clear", argument).message)
  end
end

function M.stop(call)
  local run = target.among(call, "running", function(each)
    return runs.is_live(each) and (not each.attempt_of or each.id == call.shown)
  end)
  tell("shepherd.stop", run, {})
end

local function waiting(call, denying)
  local run = target.among(call, "waiting for approval", function(each)
    return each.waiting ~= nil and (denying or not runs.question(each))
  end)
  return run.waiting and run or flow.refuse("That run is not waiting for approval.")
end

--- It cannot be undone, so the user first sees every argument in full.
function M.approve(call)
  local run = waiting(call)
  local close =
    scratch.show("approve", require("shepherd.report").request(run.waiting), { run = run })
  vim.cmd.redraw()
  local question = ("Let %s happen? It cannot be undone."):format(run.waiting.effect)
  local asked, choice = pcall(flow.select, question, { { label = "Approve" }, { label = "Deny" } })
  close()
  if not asked then
    error(choice, 0)
  end
  local now = server.send("shepherd/run", { run = run.id })
  if not vim.deep_equal(now.waiting, run.waiting) then
    flow.refuse("The run no longer waits for that. See :Shepherd trace.")
  end
  tell("shepherd." .. choice.label:lower(), run, { at = run.head })
end

function M.deny(call)
  tell("shepherd.deny", waiting(call, true), { prompt = call.rest })
end

--- The step that the line starts with, or one that the user picks, and the words after it.
local function step_of(call, run, question)
  local number, rest = (call.rest or ""):match("^(%d+)%f[%s%z](.*)$")
  if number then
    return tonumber(number), text.given(rest)
  end
  local tree = require("shepherd.tree")
  local steps = tree.notable(server.send("shepherd/trace", { run = run.id }))
  return flow.select(question, vim.iter(steps):rev():totable(), tree.step_label).n, call.rest
end

function M.fork(call)
  local run = target.run(call)
  local step, prompt = step_of(call, run, "Fork just after")
  start.follow(server.execute("shepherd.fork", {
    run = run.id,
    step = step,
    agent = call.flags.agent,
    prompt = prompt or not call.rest and flow.optional("Guidance (optional)") or nil,
    provider = call.flags.provider,
    model = call.flags.model,
    script = flags.script(call.flags.script),
  }))
end

local function revert(run, step, reason)
  local result = server.execute("shepherd.revert", { run = run.id, step = step, prompt = reason })
  run = runs.update(result)
  local last = vim.iter(server.send("shepherd/trace", { run = run.id })):rfind(function(each)
    return each.kind == "revert"
  end)
  local words = "reverted to step %d (:Shepherd revert %d goes back) · %s"
  flow.say(words:format(step, result.back, result.message))
  if #last.warnings == 0 then
    return
  end
  local warnings = table.concat(last.warnings, "\n")
  local close = scratch.show("revert", text.lines(warnings), { run = run })
  if #last.accepted > 0 then
    vim.cmd.redraw()
    local ways = { { label = "Keep them" }, { label = "Undo the last accept", undo = true } }
    if flow.select("Reverted steps have accepted hunks", ways).undo then
      flow.say("undone, " .. tell("shepherd.undo", run, {}).progress)
    end
    if #last.warnings == 1 then
      close()
    end
  end
end

function M.revert(call)
  local run = target.run(call)
  revert(run, step_of(call, run, "Revert to just after"))
end

--- For a key, which is easily pressed by mistake.
function M.revert_asking(run, step)
  local found = server.send("shepherd/checkRevert", { run = run.id, step = step })
  local ways = { { label = "Leave it" }, { label = "Revert to step " .. step, yes = true } }
  if flow.select(found.message, ways).yes then
    revert(run, step)
  end
end

function M.replay(call)
  local argument = { run = target.run(call).id, refresh = call.flags.refresh }
  start.follow(server.execute("shepherd.replay", argument))
end

return M
