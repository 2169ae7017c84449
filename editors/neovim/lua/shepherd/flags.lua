--- Reading the flags at the start of a command line. The rest is prose or shell, and stays whole.
local flow = require("shepherd.flow")
local text = require("shepherd.text")

local M = {}

---@alias shepherd.FlagKind "switch"|"text"|"number"|"list"|"pairs"

--- One word, in which quotes keep spaces, and what follows it.
local function word(line)
  local parts, at = {}, 1
  while line:find("^%S", at) do
    local char = line:sub(at, at)
    if char == '"' or char == "'" then
      local close = line:find(char, at + 1, true)
        or flow.refuse(("A quote is not closed in: %s"):format(line))
      parts[#parts + 1], at = line:sub(at + 1, close - 1), close + 1
    else
      parts[#parts + 1], at = char, at + 1
    end
  end
  return table.concat(parts), vim.trim(line:sub(at))
end

function M.names(kinds)
  local names = vim.tbl_map(function(name)
    return "--" .. name .. (kinds[name] == "switch" and "" or "=")
  end, vim.tbl_keys(kinds))
  table.sort(names)
  return names
end

function M.number(value, what)
  return value:find("^%d+$") and tonumber(value)
    or flow.refuse(("%s takes a whole number, not `%s`."):format(what, value))
end

local function store(flags, name, kind, value)
  if kind == "number" then
    flags[name] = M.number(value, "--" .. name)
  elseif kind == "list" then
    flags[name] = vim.list_extend(flags[name] or {}, { value })
  elseif kind == "pairs" then
    local key, item = value:match("^([^=]+)=(.*)$")
    if not key then
      flow.refuse(("--%s takes NAME=VALUE, not `%s`."):format(name, value))
    end
    flags[name] = vim.tbl_extend("force", flags[name] or {}, { [key] = item })
  else
    flags[name] = value
  end
end

--- Take `--name=value`, `--name value` and `--switch` off the line, up to other text or `--`.
---@param kinds table<string, shepherd.FlagKind>
---@param flags? table Earlier flags, to add to.
---@return table flags, string? rest, boolean? ended Whether `--` ended the flags.
function M.parse(line, kinds, flags)
  flags = flags or {}
  while vim.startswith(line, "--") do
    local first
    first, line = word(line)
    if first == "--" then
      return flags, text.given(line), true
    end
    local name, equals, value = first:match("^%-%-([^=]*)(=?)(.*)$")
    if not kinds[name] then
      local known = table.concat(M.names(kinds), " ")
      flow.refuse(("There is no flag --%s here. There are: %s"):format(name, known))
    elseif kinds[name] == "switch" then
      flags[name] = equals == "" or flow.refuse(("--%s takes no value."):format(name))
    else
      if equals == "" then
        value, line = word(line)
      end
      value = value ~= "" and value or flow.refuse(("--%s needs a value."):format(name))
      store(flags, name, kinds[name], value)
    end
  end
  return flags, text.given(line)
end

--- The turns in a `--script` file.
function M.script(path)
  if not path then
    return nil
  end
  local read, lines = pcall(vim.fn.readfile, vim.fs.normalize(path))
  if not read then
    flow.refuse(("Cannot read the script %s. Check its path."):format(path))
  end
  local decoded, turns = pcall(vim.json.decode, table.concat(lines, "\n"))
  if not decoded or not vim.islist(turns) then
    flow.refuse(("The script %s is not a JSON list of turns in UTF-8."):format(path))
  end
  return turns
end

return M
