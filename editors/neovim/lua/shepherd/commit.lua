--- Accepting a proposal and committing it. The server makes the commit.
local flow = require("shepherd.flow")
local review = require("shepherd.review")
local runs = require("shepherd.runs")
local scope = require("shepherd.scope")

local M = {}

M.FLAGS = { run = "text", clean = "switch", theirs = "switch", ["no-verify"] = "switch" }

--- A prompt holds one line, so the proposed body follows whichever subject is given.
local function ask_for_message(run)
  local subject, body = run.commit_message:match("^([^\n]*)(.*)$")
  return flow.input("Commit message", subject) .. body
end

function M.commit(call)
  local argument = scope.named(vim.tbl_extend("force", call, { rest = "all" }))
  argument.message = call.rest or ask_for_message(runs.get(argument.run))
  argument.resolve = call.flags.clean and "clean" or call.flags.theirs and "theirs" or nil
  argument.commit, argument.verify = true, not call.flags["no-verify"]
  flow.say("committing")
  review.settle(argument, "shepherd.accept")
end

return M
