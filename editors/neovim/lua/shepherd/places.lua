--- Getting around a proposal: hunk motions across files, and the text object.
local current = require("shepherd.current")
local flow = require("shepherd.flow")
local inline = require("shepherd.inline")
local list = require("shepherd.list")
local marks = require("shepherd.marks")
local pace = require("shepherd.pace")
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local sides = require("shepherd.sides")
local text = require("shepherd.text")

local M = {}

--- The run's file that a buffer shows, and its index.
function M.file_in(run, buf)
  local previewed = preview.of(buf)
  local tail = vim.fs.basename(vim.api.nvim_buf_get_name(buf))
  for index, file in ipairs(run.files) do
    -- Looking a buffer up is slow, and a proposal can have thousands of files.
    local same = vim.fs.basename(file.location) == tail and inline.buffer(file.uri) == buf
    if same or previewed and previewed.path == file.path then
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

local function go(line, place)
  vim.cmd("normal! m'")
  vim.fn.cursor(line, 1)
  vim.cmd("normal! ^zv")
  -- The new lines are below the cursor, where Neovim would leave them off screen.
  if vim.fn.winline() > vim.api.nvim_win_get_height(0) * 2 / 3 then
    vim.cmd("normal! zz")
  end
  marks.point_at(place)
  pace.jumped()
  current.update()
end

--- Put the cursor on a hunk of the file that the window shows.
function M.land(run, hunk)
  local buf = vim.api.nvim_get_current_buf()
  M.refresh(buf)
  local place = vim.iter(marks.places(buf)):find(function(each)
    return each.run == run.id and each.hunk.id == hunk.id
  end)
  if vim.api.nvim_get_current_buf() == buf then
    go(place and place.first or text.first_line(hunk), place)
  end
end

--- Go to a hunk, in the kind of view that the cursor is in: side by side, or the file itself.
function M.open(run, file, hunk)
  runs.choose(run.id)
  if sides.here() then
    local pair = sides.show(run, file)
    if preview.needed(file) then
      vim.api.nvim_set_current_win(pair.proposed)
    end
  else
    local buf = vim.fn.bufadd(preview.target(run, file))
    enter_file_window()
    if vim.api.nvim_get_current_buf() ~= buf then
      vim.cmd("hide buffer " .. buf)
    end
    vim.bo[buf].buflisted = server.is_file(buf)
  end
  M.land(run, hunk)
end

--- Go to the run's first open hunk from the one with this id on, round the end.
---@return boolean found
function M.onward(run, id)
  local first, passed
  for _, file in ipairs(run.files) do
    for _, hunk in ipairs(file.hunks) do
      passed = passed or hunk.id == id
      if runs.is_open(hunk) and passed then
        M.open(run, file, hunk)
        return true
      elseif runs.is_open(hunk) then
        first = first or { file, hunk }
      end
    end
  end
  if first then
    M.open(run, unpack(first))
  end
  return first ~= nil
end

--- Go to the next or the previous hunk. After a file's last comes the run's next file.
---@param direction 1|-1
function M.move(run, direction)
  local buf, line = vim.api.nvim_get_current_buf(), vim.fn.line(".")
  local places = vim.iter(marks.places(buf))
  local place = (direction > 0 and places or places:rev()):find(function(each)
    local ahead = direction > 0 and each.first > line or direction < 0 and each.last < line
    return ahead and (each.run == run.id or not sides.here())
  end)
  if place then
    return go(place.first, place)
  end
  local _, at = M.file_in(run, buf)
  at = at or (direction > 0 and 0 or 1)
  for distance = 1, #run.files do
    local file = run.files[(at - 1 + distance * direction) % #run.files + 1]
    local hunks = vim.tbl_filter(runs.is_open, file.hunks)
    if #hunks > 0 then
      return M.open(run, file, hunks[direction < 0 and #hunks or 1])
    end
  end
  flow.refuse("No hunk is left to review.")
end

--- List the proposal's hunks in the quickfix window, and go to the first that is open.
function M.review(run)
  runs.choose(run.id)
  if runs.open_hunks(run) == 0 then
    flow.refuse(("Run %s has no hunk to review."):format(runs.short(run.id)))
  end
  enter_file_window()
  list.open(run)
  M.onward(run)
end

function M.select_hunk()
  local line = vim.fn.line(".")
  local place = marks.between(vim.api.nvim_get_current_buf(), line, line)[1]
  if place then
    local leave = vim.fn.mode():find("^[vV\22]") and "\27" or ""
    vim.cmd(("normal! %s%dGV%dG"):format(leave, place.first, place.last))
  end
end

return M
