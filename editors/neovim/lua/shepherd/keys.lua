--- The keys of a review. They appear with the first proposal and then stay: were one to go, a key
--- too many would be read as Neovim's own, and edit the file.
local config = require("shepherd.config")

local M = {}

-- Each option's <Plug> mapping, and its name in the panel.
local ACTIONS = {
  { "accept", "accept-next", "accept" },
  { "discard", "discard-next", "discard" },
  { "amend", "amend", "edit" },
  { "comment", "comment", "comment" },
  { "redo", "redo", "redo" },
  { "why", "why", "step" },
  { "undo", "undo", "undo" },
  { "next", "next", "next" },
  { "prev", "prev" },
}

local mapped = false

local function plug(action)
  return ("<Plug>(shepherd-%s)"):format(action[2])
end

--- A key that the user has for anything else is left alone.
function M.ensure()
  if mapped then
    return
  end
  mapped = true
  for _, action in ipairs(ACTIONS) do
    local key = config.keys and config.keys[action[1]]
    if key and vim.fn.mapcheck(key, "n") == "" and vim.fn.hasmapto(plug(action), "n") == 0 then
      vim.keymap.set("n", key, plug(action), { desc = "Shepherd: " .. action[1] })
    end
  end
end

--- The keys that are really mapped, by us or by the user.
---@return { key: string, name: string }[]
function M.list()
  local keys, found = {}, {}
  for _, map in ipairs(vim.api.nvim_get_keymap("n")) do
    keys[map.rhs or ""] = vim.fn.keytrans(map.lhsraw):gsub("<Bslash>", "\\")
  end
  for _, action in ipairs(ACTIONS) do
    local key = keys[plug(action)] or keys[("<Plug>(shepherd-%s)"):format(action[1])]
    found[#found + 1] = key and action[3] and { key = key, name = action[3] } or nil
  end
  return found
end

return M
