--- The conversation's two windows, the transcript above the box, and the bars that head them.
local scratch = require("shepherd.scratch")
local text = require("shepherd.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("shepherd.pane")
local wins = {} ---@type { transcript?: integer, box?: integer }
local box_height ---@type integer?

function M.windows()
  local whole = wins.box
    and vim.api.nvim_win_is_valid(wins.box)
    and vim.api.nvim_win_is_valid(wins.transcript)
  return whole and wins or nil
end

function M.is_here()
  return M.windows() ~= nil and vim.list_contains(vim.api.nvim_tabpage_list_wins(0), wins.box)
end

function M.close()
  local old = wins
  wins = {}
  for _, win in pairs(old) do
    if vim.api.nvim_win_is_valid(win) and not pcall(vim.api.nvim_win_close, win, true) then
      -- It is the last window, which stays as an ordinary one.
      vim.wo[win].winfixbuf = false
      vim.api.nvim_win_set_buf(win, vim.api.nvim_create_buf(true, false))
    end
  end
end

local function show(win, buf)
  vim.wo[win][0].winfixbuf = false
  vim.api.nvim_win_set_buf(win, buf)
  scratch.plain_window(win)
  local options = vim.wo[win][0]
  options.wrap, options.linebreak, options.breakindent, options.smoothscroll =
    true, true, true, true
  -- Concealing could hide a part of what the user is asked to approve.
  options.conceallevel, options.foldenable, options.scrolloff = 0, false, 0
  options.statuscolumn, options.fillchars, options.breakindentopt = " ", "eob: ", "list:-1"
  options.winfixbuf, options.winfixwidth, options.cursorline = true, true, false
  options.diff, options.scrollbind, options.cursorbind = false, false, false
end

function M.open(transcript, box)
  if not M.is_here() then
    M.close()
    local place = vim.o.columns >= 100
        and { split = "right", width = math.max(44, math.floor(vim.o.columns * 0.42)) }
      or { split = "below", height = math.floor(vim.o.lines * 0.6) }
    local win =
      vim.api.nvim_open_win(transcript, false, vim.tbl_extend("error", place, { win = -1 }))
    wins, box_height = { transcript = win }, nil
    wins.box = vim.api.nvim_open_win(box, false, { split = "below", win = win, height = 4 })
  end
  show(wins.transcript, transcript)
  show(wins.box, box)
  vim.wo[wins.box][0].winfixheight = true
  vim.wo[wins.box][0].statusline = " <C-s> sends %<%=<Esc>g? lists the keys "
end

--- Enter a window for files, which is made if the conversation is all there is.
function M.leave()
  local function suits(win)
    local plain = vim.api.nvim_win_get_config(win).relative == "" and not vim.wo[win].winfixbuf
    return plain and vim.list_contains({ "", "acwrite" }, vim.bo[vim.fn.winbufnr(win)].buftype)
  end
  local all = vim.api.nvim_tabpage_list_wins(0)
  table.insert(all, 1, vim.api.nvim_get_current_win())
  local win = vim.iter(all):find(suits)
    or vim.api.nvim_open_win(
      vim.api.nvim_create_buf(true, false),
      false,
      { split = "left", win = -1 }
    )
  vim.api.nvim_set_current_win(win)
end

--- Our windows keep their buffers, so what opens files must not start in one.
function M.step_aside()
  if vim.list_contains(vim.tbl_values(wins), vim.api.nvim_get_current_win()) then
    M.leave()
  end
end

--- A bar evaluates `%{…}`, so an agent's words must not reach it as they are.
local function bar(win, option, left, right)
  local width = vim.api.nvim_win_get_width(win) - 2
  right = text.fit(right, width)
  local room = width - vim.api.nvim_strwidth(right) - 1
  left = room > 3 and text.fit(left, room) or ""
  vim.wo[win][0][option] = (" %s%%=%s "):format(left:gsub("%%", "%%%%"), (right:gsub("%%", "%%%%")))
end

---@param words { title: string, state: string, cost: string, time: string, mode: string, extras: string, placeholder: string }
function M.label(words)
  if not M.windows() then
    return
  end
  bar(wins.transcript, "winbar", words.title, words.state)
  bar(wins.transcript, "statusline", words.cost, words.time)
  bar(wins.box, "winbar", words.mode, words.extras)
  local buf = vim.api.nvim_win_get_buf(wins.box)
  vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  if vim.api.nvim_buf_line_count(buf) == 1 and vim.fn.getbufoneline(buf, 1) == "" then
    local options = { virt_text = { { words.placeholder, "ShepherdMuted" } } }
    options.virt_text_pos = "overlay"
    vim.api.nvim_buf_set_extmark(buf, namespace, 0, 0, options)
  end
  local needed = vim.api.nvim_win_text_height(wins.box, {}).all
  local height = math.max(3, math.min(needed, math.floor(vim.o.lines / 3))) + 1
  if height ~= box_height then -- Else a height that the user has set stays.
    box_height = height
    vim.api.nvim_win_set_height(wins.box, height)
  end
end

local group = vim.api.nvim_create_augroup("shepherd.pane", {})

vim.api.nvim_create_autocmd("WinClosed", {
  group = group,
  callback = vim.schedule_wrap(function()
    if wins.box and not M.windows() then
      M.close()
    end
  end),
})

return M
