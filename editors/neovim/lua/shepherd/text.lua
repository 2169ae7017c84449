--- Making an agent's text safe and short enough to show.
local M = {}

--- The text on one line, with no control characters.
function M.line(text)
  return vim.trim((text:gsub("[%z\1-\31\127]+", " ")))
end

--- The text on one line of at most `width` cells.
function M.fit(text, width)
  text = M.line(text:sub(1, width * 8))
  if vim.api.nvim_strwidth(text) <= width then
    return text
  end
  local count = width - 1
  while vim.api.nvim_strwidth(vim.fn.strcharpart(text, 0, count)) >= width do
    count = count - 1
  end
  return vim.fn.strcharpart(text, 0, count) .. "…"
end

--- The lines of a file's text or of a patch.
function M.lines(text)
  local lines = vim.split(text, "\r?\n")
  if lines[#lines] == "" then
    lines[#lines] = nil
  end
  return lines
end

--- The lines of a command's output, without its colour codes.
function M.output(text)
  return M.lines((text:gsub("\27%[[%d;?]*%a", "")))
end

--- The text trimmed, or nil if that leaves nothing.
function M.given(text)
  text = vim.trim(text or "")
  return text ~= "" and text or nil
end

local SHELLS = { bash = true, Bash = true, exec_command = true, execute = true }

--- A tool's name, or `$` for whatever an agent calls its shell.
function M.tool(name)
  return SHELLS[name] and "$" or M.line(name)
end

function M.count(number, noun)
  return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
end

function M.duration(seconds)
  seconds = math.floor(seconds)
  return seconds < 60 and seconds .. "s" or ("%dm%02ds"):format(seconds / 60, seconds % 60)
end

--- A string as it is, and any other value as JSON.
function M.value(value)
  return type(value) == "string" and value or vim.json.encode(value)
end

--- The line on which a hunk shows in today's text, from 1.
function M.first_line(hunk)
  return math.max(1, hunk["end"] > hunk.start and hunk.start + 1 or hunk.start)
end

--- What happens to a file as a whole, or nil if only its lines change.
function M.change(file)
  local noun = file.binary and "binary file" or "file"
  local words = ({
    added = "new " .. noun,
    deleted = "deleted " .. noun,
    renamed = ("renamed: %s → %s"):format(file.old_path, file.path),
    modified = file.binary and noun or nil,
  })[file.change]
  if file.flagged then
    words = (words and words .. ", " or "") .. "runs by itself"
  end
  return words and M.line(words)
end

return M
