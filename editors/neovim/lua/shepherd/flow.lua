--- Commands as straight-line code: each runs in a coroutine, so waiting never blocks the editor.
local text = require("shepherd.text")

local M = {}

local Refusal = {}

--- End the command with a message for the user, or quietly without one.
---@param message? string
function M.refuse(message)
  error(setmetatable({ message = message }, Refusal), 0)
end

--- Tell the user something in one line. A longer one would stop their typing at a prompt.
function M.say(message, level)
  vim.notify(text.fit("Shepherd: " .. message, math.max(vim.v.echospace, 40)), level)
end

function M.report(failure)
  if getmetatable(failure) ~= Refusal then
    vim.notify("Shepherd: " .. tostring(failure), vim.log.levels.ERROR)
  elseif failure.message then
    vim.notify("Shepherd: " .. text.line(failure.message), vim.log.levels.WARN)
  end
end

local function resume(thread, ...)
  local ok, failure = coroutine.resume(thread, ...)
  if not ok then
    M.report(failure)
  end
end

function M.spawn(body, ...)
  resume(coroutine.create(body), ...)
end

--- Call `begin(done)` and give what is passed to `done`.
function M.await(begin)
  local thread, answered = coroutine.running(), false
  begin(vim.schedule_wrap(function(...)
    -- Some pickers answer a second time as they close.
    if not answered then
      answered = true
      resume(thread, ...)
    end
  end))
  return coroutine.yield()
end

local askers = setmetatable({}, { __mode = "k" }) ---@type table<thread, function>

--- Have `callback` called before this command asks the user anything.
function M.before_asking(callback)
  askers[coroutine.running()] = callback
end

local function ask(begin)
  local callback = askers[coroutine.running()]
  if callback then
    callback()
  end
  return M.await(begin)
end

--- Ask for a line, which may be empty. Cancelling ends the command.
---@param completion? string As in `:command-completion`.
---@return string? answer nil if empty
function M.optional(prompt, default, completion)
  local answer = ask(function(done)
    local options = { prompt = text.line(prompt) .. ": ", default = default }
    options.completion = completion
    vim.ui.input(options, done)
  end)
  return text.given(answer or M.refuse())
end

--- Ask for a line. Cancelling, or an empty one, ends the command.
---@return string
function M.input(prompt, default)
  return M.optional(prompt, default) or M.refuse()
end

--- Ask for one of `items`. Cancelling ends the command.
---@param label? fun(item: any): string By default the item's `label`.
function M.select(prompt, items, label)
  local function format(item)
    return text.line(label and label(item) or item.label)
  end
  local choice = ask(function(done)
    vim.ui.select(
      items,
      { prompt = text.line(prompt), format_item = format, kind = "shepherd" },
      done
    )
  end)
  return choice == nil and M.refuse() or choice
end

--- Wrap `body(key)` so that it runs once at a time for a key, and again if called meanwhile.
function M.serial(body)
  local again = {}
  return function(key)
    local busy = again[key] ~= nil
    again[key] = true
    if busy then
      return
    end
    M.spawn(function()
      local ok, failure = true, nil
      while ok and again[key] do
        again[key] = false
        ok, failure = pcall(body, key)
      end
      again[key] = nil
      if not ok then
        error(failure, 0)
      end
    end)
  end
end

return M
