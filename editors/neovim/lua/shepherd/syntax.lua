--- Syntax colours for lines that are in no buffer.
local M = {}

-- Vim's engine is asked about each byte, which is too slow for more than a screenful or two.
local MOST_BYTES = 6000

local worksheets = {} ---@type table<string, integer> A hidden buffer for each syntax.

local function by_parser(lines, language)
  local spans, source = {}, table.concat(lines, "\n")
  local root = vim.treesitter.get_string_parser(source, language):parse()[1]:root()
  local query = vim.treesitter.query.get(language, "highlights")
  for id, node in query:iter_captures(root, source) do
    local name, top, from, bottom, to = query.captures[id], node:range()
    if not (name:find("^_") or name:find("spell$") or name == "conceal") then
      for row = top + 1, math.min(bottom + 1, #lines) do
        spans[#spans + 1] = {
          row = row,
          from = row == top + 1 and from + 1 or 1,
          to = row == bottom + 1 and to or #lines[row],
          group = ("@%s.%s"):format(name, language),
        }
      end
    end
  end
  return spans
end

local function by_patterns(lines, syntax)
  local buf, spans, left = worksheets[syntax], {}, MOST_BYTES
  if not (buf and vim.api.nvim_buf_is_loaded(buf)) then
    buf = vim.api.nvim_create_buf(false, true)
    worksheets[syntax], vim.bo[buf].undolevels, vim.bo[buf].syntax = buf, -1, syntax
  end
  vim.api.nvim_buf_set_lines(buf, 0, -1, false, lines)
  vim.bo[buf].modified = false
  vim.api.nvim_buf_call(buf, function()
    for row, line in ipairs(lines) do
      left = left - #line
      for byte = 1, left > 0 and #line or 0 do
        local id = vim.fn.synID(row, byte, 1)
        spans[#spans + 1] = id ~= 0 and { row = row, from = byte, to = byte, group = id } or nil
      end
    end
  end)
  return spans
end

--- Colours as the buffer's own would be. None where that fails, as in the command-line window.
---@param view shepherd.View
---@return shepherd.Span[]
function M.spans(lines, view)
  if #lines == 0 or not (view.language or view.syntax ~= "") then
    return {}
  end
  local ok, spans =
    pcall(view.language and by_parser or by_patterns, lines, view.language or view.syntax)
  return ok and spans or {}
end

return M
