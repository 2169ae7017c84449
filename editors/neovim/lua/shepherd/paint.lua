--- How a hunk's lines look: which words differ, and the virtual lines that stand for new ones.
local syntax = require("shepherd.syntax")

local M = {}

local diff = vim.text and vim.text.diff or vim.diff

-- Beyond these a hunk is a rewrite, or too long to read between other lines.
local MOST_WORDS = 2000
local MOST_LINES = 300
local MOST_BYTES = 2000

---@alias shepherd.Span { row: integer, from: integer, to: integer, group?: string|integer }
--- Bytes `from` to `to` of a line. All count from 1, inclusive.

local function words(lines)
  local spans, texts = {}, {}
  for row, line in ipairs(lines) do
    local from = 1
    while from <= #line and #spans <= MOST_WORDS do
      local word = line:match("^[%w_\128-\255]+", from) or line:match("^%s+", from)
      word = word or line:sub(from, from)
      spans[#spans + 1] =
        { row = row, from = from, to = from + #word - 1, blank = word:find("^%s") }
      texts[#spans] = word .. "\n"
      from = from + #word
    end
  end
  return spans, table.concat(texts)
end

local function weight(spans)
  return vim.iter(spans):fold(0, function(sum, span)
    return sum + (span.blank and 0 or span.to - span.from + 1)
  end)
end

--- One span for neighbouring words, and for those with only a space between them.
local function joined(spans, lines)
  local result = {}
  for _, span in ipairs(spans) do
    local last = result[#result]
    local gap = last and last.row == span.row and lines[span.row]:sub(last.to + 1, span.from - 1)
    if gap == "" or gap == " " then
      last.to = span.to
    else
      result[#result + 1] = { row = span.row, from = span.from, to = span.to }
    end
  end
  return result
end

--- The words that differ, on each side. None if the sides have little in common.
---@return shepherd.Span[] removed, shepherd.Span[] added
function M.changed_words(old, new)
  local before, before_text = words(old)
  local after, after_text = words(new)
  if math.min(#before, #after) == 0 or math.max(#before, #after) > MOST_WORDS then
    return {}, {}
  end
  local removed, added = {}, {}
  for _, range in ipairs(diff(before_text, after_text, { result_type = "indices" })) do
    vim.list_extend(removed, before, range[1], range[1] + range[2] - 1)
    vim.list_extend(added, after, range[3], range[3] + range[4] - 1)
  end
  if weight(before) - weight(removed) < 0.4 * math.min(weight(before), weight(after)) then
    return {}, {}
  end
  return joined(removed, old), joined(added, new)
end

--- For each line, the group of each byte that has one.
local function by_byte(spans, group)
  local rows = vim.defaulttable(function()
    return {}
  end)
  for _, span in ipairs(spans) do
    for byte = span.from, math.min(span.to, MOST_BYTES) do
      rows[span.row][byte] = span.group or group
    end
  end
  return rows
end

--- Virtual lines for `lines`. Neovim does not wrap those, so `view.wrap` does it here.
---@param changed shepherd.Span[]
---@param view shepherd.View
function M.virtual_lines(lines, changed, view)
  local shown = vim.tbl_map(function(line)
    return #line > MOST_BYTES and vim.fn.strcharpart(line, 0, MOST_BYTES / 4) .. "…" or line
  end, vim.list_slice(lines, 1, MOST_LINES))
  local inks, grounds = by_byte(syntax.spans(shown, view)), by_byte(changed, "ShepherdAddWord")
  local result, chunks, used = {}, {}, 0

  local function finish()
    chunks[#chunks + 1] = { (" "):rep(view.columns), "ShepherdAdd" }
    result[#result + 1], chunks, used = chunks, {}, 0
  end

  for row, line in ipairs(shown) do
    for byte, char in line:gmatch("()(.[\128-\191]*)") do
      if char == "\t" then
        char = (" "):rep(view.tabstop - used % view.tabstop)
      elseif char:find("^%c") then
        char = "^" .. (char == "\127" and "?" or string.char(char:byte() + 64))
      end
      local width = #char == 1 and 1 or vim.api.nvim_strwidth(char)
      if view.wrap and used > 0 and used + width > view.wrap then
        finish()
      end
      local groups, last = { grounds[row][byte] or "ShepherdAdd", inks[row][byte] }, chunks[#chunks]
      if last and last[2][1] == groups[1] and last[2][2] == groups[2] then
        last[1] = last[1] .. char
      else
        chunks[#chunks + 1] = { char, groups }
      end
      used = used + width
    end
    finish()
  end
  if #lines > #shown then
    local more = ("… %d more lines: see :Shepherd diff"):format(#lines - #shown)
    result[#result + 1] = { { more, "ShepherdMuted" } }
  end
  return result
end

return M
