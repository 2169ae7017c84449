--- A proposal in the quickfix list, which is kept current.
local preview = require("shepherd.preview")
local runs = require("shepherd.runs")
local text = require("shepherd.text")

local M = {}

-- Past this many hunks the list is folded, to a row for each file.
local MANY = 40

local list ---@type { id: integer, run: string }?

local function words_of(file, hunks)
  local hunk, words = hunks[1], {}
  local conflict = vim.iter(hunks):any(function(each)
    return each.state == "conflict"
  end)
  words[#words + 1] = conflict and "conflict" or nil
  words[#words + 1] = text.change(file)
  if #hunks > 1 then
    words[#words + 1] = text.count(#hunks, "hunk")
  elseif hunk.kind == "text" or hunk.kind == "mode" then
    words[#words + 1] = hunk.summary
  end
  return text.line(table.concat(words, ", ") .. "  " .. hunk.excerpt)
end

--- The file's hunks in a state: each by itself, or folded into one group.
local function groups(file, folded, suits)
  local hunks = vim.tbl_filter(suits, file.hunks)
  return folded and { hunks[1] and hunks }
    or vim.tbl_map(function(hunk)
      return { hunk }
    end, hunks)
end

--- Decided hunks come last, as rows that `:cnext` passes over.
local function contents(run)
  local items, files = {}, vim.list_extend(vim.list_slice(run.files), run.earlier)
  local folded = vim.iter(files):fold(0, function(sum, file)
    return sum + #file.hunks
  end) > MANY
  for _, file in ipairs(run.files) do
    for _, hunks in ipairs(groups(file, folded, runs.is_open)) do
      items[#items + 1] = {
        filename = preview.target(run, file),
        module = text.line(file.path),
        lnum = text.first_line(hunks[1]),
        text = words_of(file, hunks),
      }
    end
  end
  for _, state in ipairs({ "accepted", "discarded" }) do
    local function suits(hunk)
      return hunk.state == state
    end
    for _, file in ipairs(files) do
      for _, hunks in ipairs(groups(file, folded, suits)) do
        local words = ("%s  %s  %s"):format(state, text.line(file.path), words_of(file, hunks))
        items[#items + 1] = { text = words, valid = 0 }
      end
    end
  end
  return { title = "Shepherd: " .. text.line(run.title), items = items }
end

--- Fill the list and open its window. The cursor stays where it is.
function M.open(run)
  local ours = list and vim.fn.getqflist({ id = 0 }).id == list.id
  local what, win = contents(run), vim.api.nvim_get_current_win()
  vim.fn.setqflist({}, ours and "r" or " ", what)
  list = { id = vim.fn.getqflist({ id = 0 }).id, run = run.id }
  vim.cmd("botright copen " .. math.min(#what.items, 6))
  vim.api.nvim_set_current_win(win)
end

local due = false

-- A decision is heard of twice, and a long list takes a while to fill.
local function update()
  due = false
  local run, now = runs.get(list.run), vim.fn.getqflist({ id = list.id, idx = 0 })
  if run and now.id ~= 0 then
    local what = contents(run)
    what.id, what.idx = list.id, math.max(1, math.min(now.idx, #what.items))
    vim.fn.setqflist({}, "r", what)
  end
end

runs.watch(function(run)
  if list and list.run == run.id and not due then
    due = true
    vim.defer_fn(update, 20 + #run.files / 2)
  end
end)

return M
