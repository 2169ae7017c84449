--- The buffer in which the user writes: its draft, its history, `@` for files, and images.
local flow = require("shepherd.flow")
local memory = require("shepherd.chat.memory")
local server = require("shepherd.server")

local M = {}

local MOST_FILES = 20000
local UNLISTED = { node_modules = true, target = true, __pycache__ = true }
local CLIPBOARDS = {
  { "wl-paste", "--type", "image/png" },
  { "xclip", "-selection", "clipboard", "-target", "image/png", "-out" },
  { "pngpaste", "-" },
}

local buf ---@type integer?
local key ---@type string? Whose draft it holds.
local recalled, unsent = 0, ""

function M.text()
  local loaded = buf and vim.api.nvim_buf_is_loaded(buf)
  return loaded and table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n") or ""
end

function M.set(words)
  vim.api.nvim_buf_set_lines(M.buffer(), 0, -1, true, vim.split(words, "\n"))
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_set_cursor(win, { vim.api.nvim_buf_line_count(buf), #words })
  end
end

local function save()
  if key and buf and vim.api.nvim_buf_is_loaded(buf) then
    memory.keep(key, recalled > 0 and M.text() == memory.history()[recalled] and unsent or M.text())
  end
end

--- Put the draft of another conversation in the box. The last one's is kept.
function M.turn_to(other)
  M.buffer()
  if other ~= key then
    save()
    key, recalled = other, 0
    M.set(memory.draft(key))
  end
end

--- Take words that were sent out of their draft. What was typed meanwhile stays.
function M.sent(whose, words)
  local now = key == whose and M.text() or memory.draft(whose)
  local rest = vim.startswith(now, words) and now:sub(#words + 1) or now
  if key == whose then
    recalled = 0
    M.set(rest)
  end
  memory.keep(whose, rest)
  if words:find("%S") then
    memory.remember(words)
  end
end

--- Go to an earlier prompt (1) or a later one (-1). After the latest comes the draft again.
function M.recall(direction)
  local history = memory.history()
  unsent = M.text() ~= history[recalled] and M.text() or unsent
  recalled = math.max(0, math.min(recalled + direction, #history))
  M.set(history[recalled] or unsent)
end

local function files(root)
  local found = {}
  local function enters(folder)
    local name = vim.fs.basename(folder)
    return not (UNLISTED[name] or vim.startswith(name, "."))
  end
  for path, kind in vim.fs.dir(root, { depth = 12, skip = enters }) do
    found[#found + 1] = kind == "file" and "@" .. path or nil
    if #found == MOST_FILES then
      break
    end
  end
  return found
end

--- 'completefunc'
function M.complete(starts, base)
  if starts == 1 then
    local column = vim.fn.getline("."):sub(1, vim.fn.col(".") - 1):find("@%S*$")
    return column and column - 1 or -3
  end
  local found = files(server.root(buf))
  return base == "@" and found or vim.fn.matchfuzzy(found, base)
end

--- An image, as the server takes it: a file's path, or else what is on the clipboard.
function M.image(path)
  if path then
    return vim.fn.fnamemodify(vim.fs.normalize(path), ":p")
  end
  for _, argv in ipairs(CLIPBOARDS) do
    local pasted = vim.fn.executable(argv[1]) == 1
      and flow.await(function(done)
        vim.system(argv, { timeout = 5000 }, done)
      end)
    if pasted and pasted.code == 0 and pasted.stdout ~= "" then
      return "data:image/png;base64," .. vim.base64.encode(pasted.stdout)
    end
  end
  flow.refuse("Found no image on the clipboard. That takes wl-paste, xclip or pngpaste.")
end

local function edge(keys, direction)
  vim.keymap.set("i", keys, function()
    local at_edge = vim.fn.line(".") == (direction > 0 and 1 or vim.fn.line("$"))
    local recall = ("<Cmd>lua require('shepherd.chat.box').recall(%d)<CR>"):format(direction)
    return at_edge and vim.fn.pumvisible() == 0 and recall or keys
  end, { buffer = buf, expr = true })
end

function M.buffer()
  if buf and vim.api.nvim_buf_is_loaded(buf) then
    return buf
  end
  buf, key = vim.api.nvim_create_buf(false, true), nil
  vim.bo[buf].filetype, vim.bo[buf].modeline = "markdown", false
  vim.bo[buf].completefunc = "v:lua.require'shepherd.chat.box'.complete"
  vim.bo[buf].completeopt = "menuone,noselect,fuzzy"
  vim.keymap.set("i", "@", function()
    local begins_word = not vim.fn.getline("."):sub(1, vim.fn.col(".") - 1):find("%S$")
    return begins_word and "@<C-x><C-u>" or "@"
  end, { buffer = buf, expr = true })
  edge("<Up>", 1)
  edge("<Down>", -1)
  local group = vim.api.nvim_create_augroup("shepherd.box", {})
  local events = { "InsertLeave", "BufLeave", "BufUnload", "CursorHold", "CursorHoldI" }
  vim.api.nvim_create_autocmd(events, { group = group, buffer = buf, callback = save })
  vim.api.nvim_create_autocmd("VimLeavePre", { group = group, callback = save })
  return buf
end

return M
