--- Allowing a host that the jail has refused a run.
local config = require("shepherd.config")
local flow = require("shepherd.flow")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local target = require("shepherd.target")

local M = {}

local told = {} ---@type table<string, boolean>

local function was_refused(run)
  return #run.refused > 0
end

--- Each refused host, for this run and then for the project.
local function offers(run, always)
  local found = {}
  for _, each in ipairs(run.refused) do
    if not always then
      found[#found + 1] = { label = each.host .. ", for this run", host = each.host }
    end
    local label = each.host .. ", always in this project"
    found[#found + 1] = { label = label, host = each.host, always = true }
  end
  return found
end

--- Tell of each host once, when a run that is live or has just ended was refused it.
function M.announce(run, ended)
  if not config.notify or not (ended or runs.is_live(run)) then
    return
  end
  for _, each in ipairs(run.refused) do
    local key = run.id .. " " .. each.host
    if not told[key] then
      told[key] = true
      flow.say(("refused %s (:Shepherd allow)"):format(each.host), vim.log.levels.WARN)
    end
  end
end

function M.allow(call)
  local run = target.run(call, was_refused)
  local choice = { host = call.rest, always = call.flags.always }
  if not choice.host then
    choice = was_refused(run) and flow.select("Allow", offers(run, call.flags.always))
      or flow.refuse("That run was refused no host. Name one: :Shepherd allow example.org")
  end
  local argument = { run = run.id, host = choice.host, always = choice.always }
  run = runs.update(server.execute("shepherd.allow", argument))
  local cue = run.model and not runs.is_live(run) and " (:Shepherd follow-up)" or ""
  local who = choice.always and "this project" or "the run"
  flow.say(("%s may reach %s%s"):format(who, choice.host, cue))
end

return M
