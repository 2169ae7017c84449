--- Drafts and earlier prompts, which outlive the editor.
local M = {}

local MOST = 100

local held ---@type { drafts: table<string, string>, history: string[] }?

local function path()
  return vim.fs.joinpath(vim.fn.stdpath("state"), "shepherd", "prompts.json")
end

local function read()
  local ok, found = pcall(function()
    return vim.json.decode(table.concat(vim.fn.readfile(path())))
  end)
  local whole = ok and type(found) == "table" and found.drafts and found.history
  return whole and found or { drafts = vim.empty_dict(), history = {} }
end

--- Read first, since another Neovim may have written meanwhile.
local function change(edit)
  held = read()
  edit(held)
  pcall(function() -- With no disk to write to, they last as long as this Neovim.
    vim.fn.mkdir(vim.fs.dirname(path()), "p", "0700")
    vim.fn.writefile({ vim.json.encode(held) }, path(), "S")
  end)
end

function M.draft(key)
  held = held or read()
  return held.drafts[key] or ""
end

function M.keep(key, words)
  if words ~= M.draft(key) then
    change(function(all)
      all.drafts[key] = words ~= "" and words or nil
    end)
  end
end

--- Newest first.
function M.history()
  held = held or read()
  return held.history
end

function M.remember(words)
  change(function(all)
    local others = vim.tbl_filter(function(each)
      return each ~= words
    end, all.history)
    all.history = vim.list_extend({ words }, others, 1, MOST - 1)
  end)
end

return M
