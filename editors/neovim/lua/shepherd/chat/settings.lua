--- The agent, model, task and supervision of the next message, picked from what the server offers.
local flow = require("shepherd.flow")
local form = require("shepherd.form")
local server = require("shepherd.server")

local M = {}

---@alias shepherd.Picks table<string, { title: string, options: table }> By setting.

local SETTINGS = {
  { name = "agents", title = "Agent", later = true, usual = "as in your settings" },
  { name = "models", title = "Model", later = true },
  { name = "tasks", title = "Task", later = true },
  { name = "supervision", title = "Supervision" },
  { name = "effects", title = "Effects", usual = "none" },
}

--- What the picks add to the argument of `shepherd.run` or `shepherd.say`.
---@param picks shepherd.Picks
function M.options(picks)
  local options = {}
  for _, pick in pairs(picks) do
    options = vim.tbl_deep_extend("force", options, pick.options)
  end
  return options
end

---@param picks shepherd.Picks
function M.titles(picks)
  local titles = {}
  for _, setting in ipairs(SETTINGS) do
    titles[#titles + 1] = (picks[setting.name] or {}).title
  end
  return titles
end

local function agents(folder)
  local found = server.send("shepherd/agents", { folder = folder })
  return vim.tbl_map(function(agent)
    return {
      title = agent.title,
      detail = agent.state,
      options = { agent = agent.name },
      asks = {},
      default = agent.name == found.default,
    }
  end, found.agents)
end

--- With no model set up, the server offers an external agent that is ready.
---@param picks shepherd.Picks
function M.preselect(picks, folder)
  local _, found = pcall(agents, folder) -- Settings that need consent are asked about elsewhere.
  for _, agent in ipairs(type(found) == "table" and found or {}) do
    if agent.default and agent.options.agent ~= "builtin" then
      picks.agents = picks.agents or agent
    end
  end
end

local function with_value(options, ask, typed)
  local value = ask.type == "number" and tonumber(typed)
    or ask.type == "list" and vim.split(typed, "%s*,%s*", { trimempty = true })
    or typed
  local first, second = ask.field:match("^([^.]+)%.?(.*)$")
  options = vim.deepcopy(options)
  if second == "" then
    options[first] = value
  else
    options[first] = options[first] or {}
    options[first][tonumber(second) and tonumber(second) + 1 or second] = value
  end
  return options
end

local function filled(choice, folder)
  local options, title = choice.options, choice.title
  for _, ask in ipairs(choice.asks) do
    local question = ask.hint ~= "" and ("%s (%s)"):format(ask.title, ask.hint) or ask.title
    local typed = ask.choices and flow.select(question, ask.choices, tostring)
      or form.ask(question, {
        optional = not ask.required,
        argument = function(words)
          return vim.tbl_extend("keep", with_value(options, ask, words), { folder = folder })
        end,
      })
    options = typed and with_value(options, ask, typed) or options
    title = ask.field == "model" and typed or title
  end
  return { title = title, options = options }
end

--- An effect is added or taken away, and the others stay.
local function toggled(picks, name)
  local names = picks.effects and picks.effects.options.effects or {}
  local others = vim.tbl_filter(function(each)
    return each ~= name
  end, names)
  names = #others == #names and vim.list_extend(others, { name }) or others
  return names[1] and { title = table.concat(names, ", "), options = { effects = names } } or nil
end

--- Let the user change one setting.
---@param picks shepherd.Picks
---@param now? table<string, string> What a run that has begun is on. Only some can change then.
function M.pick(picks, folder, now)
  local offered = server.send("shepherd/choices", { folder = folder })
  local settings = vim.tbl_filter(function(setting)
    return (setting.name == "agents" or #offered[setting.name] > 0) and (setting.later or not now)
  end, SETTINGS)
  local setting = flow.select("Change", settings, function(each)
    local usual = vim.iter(offered[each.name] or {}):find(function(choice)
      return choice.default
    end)
    local value = (picks[each.name] or {}).title or now and now[each.name] or usual and usual.title
    return ("%-12s %s"):format(each.title, value or each.usual or "")
  end)
  local choice = flow.select(setting.title, offered[setting.name] or agents(folder), function(each)
    return each.detail ~= "" and ("%s · %s"):format(each.title, each.detail) or each.title
  end)
  if setting.name == "effects" then
    picks.effects = toggled(picks, choice.title)
  else
    picks[setting.name] = filled(choice, folder)
  end
end

return M
