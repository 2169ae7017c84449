--- Between the user and the agent, about one hunk: why it is there, comments, and redo.
local flags = require("shepherd.flags")
local flow = require("shepherd.flow")
local runs = require("shepherd.runs")
local scope = require("shepherd.scope")
local server = require("shepherd.server")
local start = require("shepherd.start")
local trace = require("shepherd.trace")

local M = {}

local function step_of(hunk)
  return hunk.step or flow.refuse("No single step made this hunk. See :Shepherd trace.")
end

function M.why(call)
  local run, hunks = scope.hunks(call)
  trace.open(run, step_of(hunks[1]))
end

--- The number of one of the hunk's comments, from 1.
local function pick(comments)
  if #comments < 2 then
    return comments[1] and 1 or flow.refuse("This hunk has no comment.")
  end
  return flow.select("Which comment?", vim.fn.range(1, #comments), function(number)
    return comments[number]
  end)
end

function M.comment(call)
  local run, hunks = scope.hunks(call)
  local comments, words, number = hunks[1].comments, call.rest, nil
  if call.flags.edit or call.flags.remove then
    number = pick(comments)
  elseif not words and #comments > 0 then
    local count = #comments
    number = flow.select("Comment on this hunk", vim.fn.range(1, count + 1), function(each)
      return each <= count and "Edit or remove: " .. comments[each] or "Add another"
    end)
    number = number <= count and number or nil
  end
  if call.flags.remove then
    words = ""
  elseif number then
    words = words or flow.optional("Comment (empty removes it)", comments[number]) or ""
  end
  runs.update(server.execute("shepherd.comment", {
    run = run.id,
    hunk = hunks[1].id,
    text = words or flow.input("Comment on this hunk"),
    index = number and number - 1,
  }))
  flow.say(words == "" and "comment removed" or "noted; :Shepherd follow-up sends your comments")
end

function M.redo(call)
  local run, hunks = scope.hunks(call)
  local question = "Take back step %d and all after it. What should be different?"
  question = question:format(step_of(hunks[1]))
  start.follow(server.execute("shepherd.redo", {
    run = run.id,
    hunk = hunks[1].id,
    text = call.rest or flow.input(question, hunks[1].comments[#hunks[1].comments]),
    script = flags.script(call.flags.script),
  }))
end

return M
