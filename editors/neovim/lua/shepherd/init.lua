--- The public Lua API. See `:help shepherd-lua`.
local M = {}

--- Change options. The plugin works without this call.
---@param options? table Any fields of `shepherd.Config`.
function M.setup(options)
  local config = require("shepherd.config")
  for name, value in pairs(options or {}) do
    if config[name] == nil then
      error(("Shepherd has no option `%s`. See :help shepherd-options."):format(name), 0)
    end
    vim.validate(name, value, name == "keys" and { "table", "boolean" } or type(config[name]))
    if name == "keys" and type(value) == "boolean" then
      config.keys = value and config.keys
    elseif name == "signs" or name == "keys" then
      config[name] = vim.tbl_extend("force", config[name] or {}, value)
    else
      config[name] = value
    end
  end
  -- Plugin managers load a repository's root, and this plugin is in a subfolder.
  vim.cmd.runtime("plugin/shepherd.lua")
end

--- Start a run, and return at once.
---@param argument table What the server's `shepherd.run` takes.
---@param on_start? fun(run: table)
function M.run(argument, on_start)
  require("shepherd.flow").spawn(function()
    local run = require("shepherd.start").launch(vim.deepcopy(argument))
    if on_start then
      on_start(run)
    end
  end)
end

--- The runs of the open workspaces, newest first.
---@return table[]
function M.runs()
  return vim.deepcopy(require("shepherd.runs").list())
end

--- One short line for a statusline. Empty while nothing needs attention.
---@return string
function M.status()
  return require("shepherd.runs").status()
end

return M
