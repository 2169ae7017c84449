--- The hunk under the cursor: its highlight, and a panel with its number, its reason and its keys.
local config = require("shepherd.config")
local keys = require("shepherd.keys")
local marks = require("shepherd.marks")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local text = require("shepherd.text")

local M = {}

local namespace = vim.api.nvim_create_namespace("shepherd.current")
local lit ---@type integer? The buffer that has the highlight.
local panel = {} ---@type { buf?: integer, win?: integer }
local due = false

--- Such as "3 of 9, file 2 of 4". Decided hunks count, so that the numbers hold still.
local function position(run, place)
  local count, number, file_number = 0, nil, nil
  for index, file in ipairs(run.files) do
    for _, hunk in ipairs(file.hunks) do
      count = count + 1
      if hunk.id == place.hunk.id then
        number, file_number = count, index
      end
    end
  end
  return number and ("%d of %d, file %d of %d"):format(number, count, file_number, #run.files)
end

local function rows_of(run, place, width)
  local hunk, first, second = place.hunk, " " .. (position(run, place) or ""), {}
  local why = hunk.step and ("  step %d: %s"):format(hunk.step, hunk.why) or ""
  local room, used = width - #first - 3, 0
  for _, each in ipairs(keys.list()) do
    used = used + #each.key + #each.name + 3
    if used <= width then
      vim.list_extend(second, { { " " .. each.key, "ShepherdId" }, { " " .. each.name .. " " } })
    end
  end
  return {
    { { first, "ShepherdTitle" }, { room > 12 and "  " .. text.fit(why, room) or "" } },
    #second > 0 and second or { { " :Shepherd accept, discard, amend, comment, redo, why" } },
  }
end

local function hide()
  if panel.win then
    pcall(vim.api.nvim_win_close, panel.win, true)
    panel.win = nil
  end
end

--- At the foot of the window, or at its head when the hunk is down there.
local function show(run, place)
  local width, height = vim.api.nvim_win_get_width(0), vim.fn.winheight(0)
  if height < 8 then
    return hide()
  end
  if not (panel.buf and vim.api.nvim_buf_is_loaded(panel.buf)) then
    panel.buf = vim.api.nvim_create_buf(false, true)
    scratch.prepare(panel.buf)
    scratch.fill(panel.buf, { "", "" })
  end
  vim.api.nvim_buf_clear_namespace(panel.buf, namespace, 0, -1)
  for row, chunks in ipairs(rows_of(run, place, width)) do
    local options = { virt_text = chunks, virt_text_pos = "overlay", hl_mode = "combine" }
    vim.api.nvim_buf_set_extmark(panel.buf, namespace, row - 1, 0, options)
  end
  local reach = vim.fn.winline() + place.last - vim.fn.line(".") + #place.hunk.new
  local where = {
    relative = "win",
    win = vim.api.nvim_get_current_win(),
    row = reach > height - 2 and vim.fn.winline() > height / 2 and 0 or height - 2,
    col = 0,
    width = width,
    height = 2,
  }
  if panel.win and vim.list_contains(vim.api.nvim_tabpage_list_wins(0), panel.win) then
    return vim.api.nvim_win_set_config(panel.win, where)
  end
  hide()
  local look = { style = "minimal", border = "none", focusable = false, zindex = 20 }
  look.noautocmd = true
  panel.win = vim.api.nvim_open_win(panel.buf, false, vim.tbl_extend("error", where, look))
  vim.wo[panel.win].diff, vim.wo[panel.win].scrollbind = false, false
  vim.wo[panel.win].cursorbind, vim.wo[panel.win].winhighlight = false, "NormalFloat:ShepherdPanel"
end

local function draw()
  due = false
  if vim.fn.getcmdwintype() ~= "" then
    return
  elseif lit and vim.api.nvim_buf_is_valid(lit) then
    vim.api.nvim_buf_clear_namespace(lit, namespace, 0, -1)
  end
  local buf, line = vim.api.nvim_get_current_buf(), vim.fn.line(".")
  local typing = vim.api.nvim_get_mode().mode:find("^[iR]")
  local place = config.inline and not typing and marks.between(buf, line, line)[1]
  local run = place and runs.get(place.run)
  -- A decision's result comes before the buffer's new marks.
  run = run and runs.is_unsettled(run) and run or nil
  lit = run and buf or nil
  if not run then
    return hide()
  end
  vim.api.nvim_buf_set_extmark(buf, namespace, place.first - 1, 0, {
    end_row = place.last - 1,
    end_right_gravity = true, -- As in `marks.sign`.
    sign_text = config.signs[place.sign],
    sign_hl_group = "ShepherdCurrent",
    number_hl_group = "ShepherdCurrent",
    priority = 10,
  })
  show(run, place)
end

function M.update()
  if not due and (lit or marks.any(vim.api.nvim_get_current_buf())) then
    due = true
    vim.schedule(draw)
  end
end

local group = vim.api.nvim_create_augroup("shepherd.current", {})

vim.api.nvim_create_autocmd(
  { "CursorMoved", "BufEnter", "WinEnter", "InsertEnter", "InsertLeave", "WinScrolled" },
  { group = group, callback = M.update }
)
-- A tab page's last window cannot close while a floating one hangs on it.
vim.api.nvim_create_autocmd({ "WinLeave", "QuitPre" }, { group = group, callback = hide })
runs.watch(function(run)
  if runs.is_unsettled(run) then
    keys.ensure()
  end
  M.update()
end)

return M
