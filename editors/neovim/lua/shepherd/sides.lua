--- A tab page with today's text on the left and the proposed text on the right.
local flow = require("shepherd.flow")
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local text = require("shepherd.text")

local M = {}

-- By itself Neovim would colour a line that is to be removed as an added one.
local COLOURS = "DiffAdd:#,DiffChange:#,DiffText:#Word,DiffDelete:NonText"

--- The two windows, if the cursor is in one of them.
---@return { today: integer, proposed: integer }?
function M.here()
  local pair, win = vim.t.shepherd_sides, vim.api.nvim_get_current_win()
  local whole = pair
    and vim.api.nvim_win_is_valid(pair.today)
    and vim.api.nvim_win_is_valid(pair.proposed)
  return whole and (win == pair.today or win == pair.proposed) and pair or nil
end

local function plain(win)
  pcall(vim.api.nvim_win_call, win, function()
    vim.cmd("diffoff | setlocal winhighlight= winbar=")
  end)
end

local function open_tab(left, right)
  vim.cmd("tab sbuffer " .. left)
  local pair = { today = vim.api.nvim_get_current_win() }
  pair.proposed = vim.api.nvim_open_win(right, false, { split = "right" })
  vim.t.shepherd_sides = pair
  local tab = vim.api.nvim_get_current_tabpage()
  -- Either side takes the other with it, and the output of what was tried there.
  vim.api.nvim_create_autocmd("WinClosed", {
    pattern = { tostring(pair.today), tostring(pair.proposed) },
    callback = function()
      plain(pair.today)
      plain(pair.proposed)
      vim.schedule(function()
        local wins = vim.api.nvim_tabpage_is_valid(tab) and vim.api.nvim_tabpage_list_wins(tab)
        for _, win in ipairs(wins or {}) do
          pcall(function()
            local is_output = vim.b[vim.api.nvim_win_get_buf(win)].shepherd_output
            if is_output or win == pair.today or win == pair.proposed then
              vim.api.nvim_win_close(win, false)
            end
          end)
        end
      end)
    end,
  })
  return pair
end

local function today_of(file)
  local name = vim.uri_to_fname(file.uri)
  if not file.binary and vim.uv.fs_stat(name) then
    return vim.fn.bufadd(name)
  end
  local nothing = vim.api.nvim_create_buf(false, true)
  vim.bo[nothing].bufhidden, vim.bo[nothing].modifiable = "wipe", false
  return nothing
end

--- Show a file in the pair that the cursor is in, or else in a new one.
function M.show(run, file)
  local pair = M.here()
  if file.binary and not pair then
    flow.refuse(("%s is binary, so there are no lines to compare."):format(file.path))
  end
  local right = vim.fn.bufadd(preview.name(run.id, file.path))
  vim.fn.bufload(right)
  preview.refresh(right)
  local left = today_of(file)
  pair = M.here() or open_tab(left, right)
  local whose = ("Run %s: %s"):format(runs.short(run.id), text.fit(run.title, 40))
  for _, side in ipairs({
    { pair.today, left, "ShepherdDelete", "Yours: " .. text.line(file.location) },
    { pair.proposed, right, "ShepherdAdd", whose .. "  (edit and :w to amend)" },
  }) do
    local win, buf, group, title = unpack(side)
    vim.api.nvim_win_call(win, function()
      if vim.api.nvim_get_current_buf() ~= buf then
        plain(win)
        vim.cmd("hide buffer " .. buf)
      end
      vim.cmd.diffthis()
    end)
    vim.wo[win][0].winhighlight = COLOURS:gsub("#", group)
    vim.wo[win][0].winbar = " " .. title:gsub("%%", "%%%%") .. "%<"
  end
  vim.keymap.set("n", "q", "<Cmd>quit<CR>", { buffer = right, nowait = true })
  return pair
end

return M
