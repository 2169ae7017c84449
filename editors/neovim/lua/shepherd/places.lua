--- Getting around a proposal: hunk motions across files, the quickfix list, the text object.
local flow = require("shepherd.flow")
local inline = require("shepherd.inline")
local marks = require("shepherd.marks")
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

local list ---@type { id: integer, run: string }? The quickfix list that is kept current.

local function name_of(run, file)
  return preview.needed(file) and preview.name(run.id, file.path) or vim.uri_to_fname(file.uri)
end

local function line_of(hunk)
  return math.max(1, hunk["end"] > hunk.start and hunk.start + 1 or hunk.start)
end

--- The run's file that a buffer shows, and its index.
function M.file_in(run, buf)
  local previewed = preview.of(buf)
  for index, file in ipairs(run.files) do
    if previewed and previewed.path == file.path or inline.buffer(file.uri) == buf then
      return file, index
    end
  end
end

--- Wait until the buffer's marks are current.
function M.refresh(buf)
  inline.refresh(buf)
  preview.refresh(buf)
end

--- Leave a trace, an output or a quickfix window for one that holds files.
local function enter_file_window()
  local wins = { 0, vim.fn.win_getid(vim.fn.winnr("#")), unpack(vim.api.nvim_tabpage_list_wins(0)) }
  for _, win in ipairs(wins) do
    local buf = vim.api.nvim_win_get_buf(win)
    if vim.bo[buf].buftype == "" or preview.of(buf) then
      return vim.api.nvim_set_current_win(win)
    end
  end
  vim.cmd("topleft new")
end

local function go(line)
  vim.cmd("normal! m'")
  vim.fn.cursor(line, 1)
  vim.cmd("normal! ^zv")
  -- The new lines are below the cursor, where Neovim would leave them off screen.
  if vim.fn.winline() > vim.api.nvim_win_get_height(0) * 2 / 3 then
    vim.cmd("normal! zz")
  end
end

local function open(run, file, backward)
  local buf = vim.fn.bufadd(name_of(run, file))
  runs.choose(run.id)
  enter_file_window()
  vim.cmd("hide buffer " .. buf)
  vim.bo[buf].buflisted = server.is_file(buf)
  local hunks = vim.tbl_filter(runs.is_open, file.hunks)
  local hunk = hunks[backward and #hunks or 1]
  local place = vim.iter(marks.places(buf)):find(function(each)
    return each.run == run.id and each.hunk.id == hunk.id
  end)
  go(place and place.first or line_of(hunk))
end

--- Go to the next or the previous hunk. After a file's last comes the run's next file.
---@param direction 1|-1
function M.move(run, direction)
  local buf, line = vim.api.nvim_get_current_buf(), vim.fn.line(".")
  local places = vim.iter(marks.places(buf))
  local place = (direction > 0 and places or places:rev()):find(function(each)
    return direction > 0 and each.first > line or direction < 0 and each.last < line
  end)
  if place then
    return go(place.first)
  end
  local _, at = M.file_in(run, buf)
  at = at or (direction > 0 and 0 or 1)
  for distance = 1, #run.files do
    local file = run.files[(at - 1 + distance * direction) % #run.files + 1]
    if vim.iter(file.hunks):any(runs.is_open) then
      return open(run, file, direction < 0)
    end
  end
  flow.refuse("No hunk is left to review.")
end

local function contents(run)
  local items = {}
  for _, file in ipairs(run.files) do
    for _, hunk in ipairs(vim.tbl_filter(runs.is_open, file.hunks)) do
      local words = { hunk.state == "conflict" and "conflict" or nil }
      words[#words + 1] = text.change(file)
      words[#words + 1] = (hunk.kind == "text" or hunk.kind == "mode") and hunk.summary or nil
      items[#items + 1] = {
        filename = name_of(run, file),
        module = text.line(file.path),
        lnum = line_of(hunk),
        text = table.concat(words, ", "),
      }
    end
  end
  return { title = "Shepherd: " .. text.line(run.title), items = items }
end

--- List the proposal's open hunks in the quickfix window, and go to the first.
function M.review(run)
  runs.choose(run.id)
  if runs.open_hunks(run) == 0 then
    flow.refuse(("Run %s has no hunk to review."):format(runs.short(run.id)))
  end
  local ours = list and vim.fn.getqflist({ id = 0 }).id == list.id
  local what = contents(run)
  vim.fn.setqflist({}, ours and "r" or " ", what)
  list = { id = vim.fn.getqflist({ id = 0 }).id, run = run.id }
  enter_file_window()
  local win = vim.api.nvim_get_current_win()
  vim.cmd("botright copen " .. math.min(#what.items, 6))
  vim.api.nvim_set_current_win(win)
  for _, file in ipairs(run.files) do
    if vim.iter(file.hunks):any(runs.is_open) then
      return open(run, file)
    end
  end
end

function M.select_hunk()
  local line = vim.fn.line(".")
  local place = marks.between(vim.api.nvim_get_current_buf(), line, line)[1]
  if place then
    local leave = vim.fn.mode():find("^[vV\22]") and "\27" or ""
    vim.cmd(("normal! %s%dGV%dG"):format(leave, place.first, place.last))
  end
end

vim.api.nvim_create_autocmd("User", {
  group = vim.api.nvim_create_augroup("shepherd.places", {}),
  pattern = "ShepherdRunChanged",
  callback = function(event)
    local now = list and list.run == event.data.id and vim.fn.getqflist({ id = list.id, idx = 0 })
    if now and now.id ~= 0 then
      local what = contents(event.data)
      what.id, what.idx = list.id, math.max(1, math.min(now.idx, #what.items))
      vim.fn.setqflist({}, "r", what)
    end
  end,
})

return M
