--- Highlight groups. A user's or a colour scheme's own definitions win.
local M = {}

local LINKS = {
  ShepherdSignAdd = "Added",
  ShepherdSignChange = "Changed",
  ShepherdSignDelete = "Removed",
  ShepherdSignConflict = "DiagnosticWarn",
  ShepherdCurrent = "Search",
  ShepherdPanel = "Pmenu",
  ShepherdTitle = "Title",
  ShepherdId = "Identifier",
  ShepherdMuted = "Comment",
  ShepherdNote = "DiagnosticInfo",
  ShepherdGood = "DiagnosticOk",
  ShepherdBad = "DiagnosticError",
  ShepherdWarn = "DiagnosticWarn",
  ShepherdYou = "DiagnosticInfo",
  ShepherdAction = "Special",
}

--- The group for each of the server's tones.
M.TONES = {
  muted = "ShepherdMuted",
  user = "ShepherdNote",
  good = "ShepherdGood",
  warn = "ShepherdWarn",
  bad = "ShepherdBad",
}

-- A hue, how much of it to mix into the background, and terminal colours for dark and light.
-- The Diff groups will not do: many schemes set their foreground, which would hide the syntax.
local TINTS = {
  ShepherdAdd = { 0x2ea043, 0.2, 22, 194 },
  ShepherdAddWord = { 0x2ea043, 0.48, 28, 157 },
  ShepherdDelete = { 0xf04848, 0.18, 52, 224 },
  ShepherdDeleteWord = { 0xf04848, 0.45, 88, 217 },
  ShepherdConflict = { 0xd8a020, 0.22, 58, 230 },
}

local ours = {}

local function mix(hue, ground, share)
  local mixed = 0
  for _, unit in ipairs({ 0x10000, 0x100, 1 }) do
    local a, b = math.floor(hue / unit) % 256, math.floor(ground / unit) % 256
    mixed = mixed + math.floor(a * share + b * (1 - share)) * unit
  end
  return mixed
end

--- Unlike `default = true`, this replaces what we set for another background.
local function paint(name, color)
  local now = vim.api.nvim_get_hl(0, { name = name })
  if vim.tbl_isempty(now) or vim.deep_equal(now, ours[name]) then
    vim.api.nvim_set_hl(0, name, color)
    ours[name] = vim.api.nvim_get_hl(0, { name = name })
  end
end

local function define()
  for name, link in pairs(LINKS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
  local muted = vim.api.nvim_get_hl(0, { name = "Comment", link = false })
  paint("ShepherdReverted", { fg = muted.fg, ctermfg = muted.ctermfg, strikethrough = true })
  -- Plain text in a Markdown buffer, whatever that takes it for.
  local normal = vim.api.nvim_get_hl(0, { name = "Normal", link = false })
  paint("ShepherdText", { fg = normal.fg, ctermfg = normal.ctermfg, nocombine = true })
  local code = vim.api.nvim_get_hl(0, { name = "String", link = false })
  paint("ShepherdCode", { fg = code.fg, ctermfg = code.ctermfg, nocombine = true })
  local dark = vim.o.background == "dark"
  local ground = normal.bg or (dark and 0x14161b or 0xffffff)
  for name, tint in pairs(TINTS) do
    paint(name, { bg = mix(tint[1], ground, tint[2]), ctermbg = tint[dark and 3 or 4] })
  end
end

function M.ensure()
  if next(ours) then
    return
  end
  local group = vim.api.nvim_create_augroup("shepherd.colors", {})
  vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = define })
  vim.api.nvim_create_autocmd(
    "OptionSet",
    { group = group, pattern = "background", callback = define }
  )
  define()
end

return M
