--- `:checkhealth shepherd`
local config = require("shepherd.config")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

local function doctor()
  local command = server.program()
  local root = server.root(vim.fn.bufnr("#") > 0 and vim.fn.bufnr("#") or 0)
  vim.list_extend(command, { "doctor", "--json" })
  local ended = vim.system(command, { cwd = root, text = true }):wait(60000)
  local read, found = pcall(vim.json.decode, ended.stdout, { luanil = { object = true } })
  if not read or type(found) ~= "table" or not found.problems then
    local reason = read and type(found) == "table" and found.error or ended.stderr
    local words = "`%s` gave no report (exit %d). %s"
    return vim.health.error(
      words:format(table.concat(command, " "), ended.code, text.line(text.value(reason)))
    )
  end
  if found.backend then
    vim.health.ok(("The jail is %s. %s"):format(found.backend, found.why))
  end
  for _, gap in ipairs(found.gaps) do
    vim.health.info("Left open: " .. gap)
  end
  if found.model.ready then
    vim.health.ok("The model is " .. found.model.name)
  end
  for _, problem in ipairs(found.problems) do
    vim.health[found.ok and "warn" or "error"](problem)
  end
end

function M.check()
  vim.health.start("Server")
  if not server.installed() then
    return vim.health.error(("`%s` is not on PATH."):format(config.cmd[1]), {
      "Install shepherd-ls, or set the `cmd` option. See :help shepherd-install.",
    })
  end
  vim.health.ok("Found " .. vim.fn.exepath(config.cmd[1]))
  local client = server.client()
  if client and client.initialized then
    local folders = vim.tbl_map(function(folder)
      return folder.name
    end, client.workspace_folders)
    vim.health.ok("Running in " .. table.concat(folders, ", "))
  else
    vim.health.info("Not running. A project's file or any :Shepherd command starts it.")
  end
  vim.health.info("Its log is " .. vim.lsp.log.get_filename())
  vim.health.start("Jail and model")
  doctor()
end

return M
