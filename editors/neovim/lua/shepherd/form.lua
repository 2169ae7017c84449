--- Questions on the way to a run. Each value is checked as it is given, and is offered again until
--- the run has started, so that neither <Esc> nor a later mistake loses it.
local flow = require("shepherd.flow")
local server = require("shepherd.server")

local M = {}

local typed = {} ---@type table<string, string> By question.

--- Refuse what `shepherd.run` would refuse of the values given so far.
function M.check(argument)
  local found = server.send("shepherd/checkOptions", argument)
  return found.problem and flow.refuse(found.problem)
end

---@param options? { optional?: boolean, default?: string, argument?: fun(words: string): table }
---@return string? nil if it is optional and was left empty
function M.ask(question, options)
  options = options or {}
  while true do
    local words = flow.optional(question, typed[question] or options.default)
    typed[question] = words
    if not words then
      return not options.optional and flow.refuse() or nil
    end
    local fits, failure = pcall(function()
      return options.argument and M.check(options.argument(words))
    end)
    if fits then
      return words
    end
    flow.report(failure)
  end
end

function M.done()
  typed = {}
end

return M
