--- Applying an accept or an undo, and saving the result byte for byte.
local flow = require("shepherd.flow")
local inline = require("shepherd.inline")

local M = {}

local edited = {} ---@type table<integer, integer> Each buffer's 'changedtick' after our edit.

--- Neovim skips a stale edit and still answers yes.
local function is_stale(change)
  local document = change.textDocument
  local buf = document and document.version and inline.buffer(document.uri)
  return buf and vim.lsp.util.buf_versions[buf] ~= document.version
end

--- The final newline is an option in Neovim, which text edits do not set.
local function set_final_newline(buf, edit)
  local count, stop = vim.api.nvim_buf_line_count(buf), edit.range["end"]
  local last = vim.api.nvim_buf_get_lines(buf, -2, -1, true)[1]
  local unended = not vim.bo[buf].endofline and stop.line == count - 1 and stop.character >= #last
  if stop.line >= count or unended then
    vim.bo[buf].endofline = edit.newText == "" or vim.endswith(edit.newText, "\n")
  end
end

--- Make `u` take back the edit, and nothing that the user typed around it.
local function close_undo_block(buf)
  vim.api.nvim_buf_call(buf, function()
    vim.go.undolevels = vim.go.undolevels
  end)
end

--- Run `write` so that neither a formatter nor 'fixendofline' changes what is written.
local function exactly(buf, ignored, write)
  local events, fix = vim.o.eventignore, vim.bo[buf].fixendofline
  vim.opt.eventignore:append(ignored)
  vim.bo[buf].fixendofline = false
  local ok, failure = pcall(write)
  vim.o.eventignore, vim.bo[buf].fixendofline = events, fix
  if not ok then
    error(failure, 0)
  end
end

--- Deleting a buffer would close its windows.
local function vacate(buf)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_call(win, function()
      local other = vim.fn.bufnr("#")
      vim.cmd(other ~= buf and vim.fn.buflisted(other) == 1 and "hide buffer #" or "hide enew")
    end)
  end
end

local function apply(change, encoding)
  local function builtin()
    vim.lsp.util.apply_workspace_edit({ documentChanges = { change } }, encoding)
  end
  if change.textDocument then
    local buf = vim.uri_to_bufnr(change.textDocument.uri)
    vim.fn.bufload(buf)
    vim.bo[buf].buflisted = true
    close_undo_block(buf)
    set_final_newline(buf, change.edits[#change.edits])
    vim.lsp.util.apply_text_edits(change.edits, buf, encoding)
    close_undo_block(buf)
    edited[buf] = vim.b[buf].changedtick
    return
  end
  local buf = inline.buffer(change.oldUri or change.uri)
  if buf and change.kind == "rename" then
    return exactly(buf, "BufWritePre", builtin) -- Neovim renames a buffer by saving it.
  elseif buf and change.kind == "delete" then
    vacate(buf)
  end
  builtin()
end

local function apply_all(changes, encoding)
  if vim.iter(changes):any(is_stale) then
    return { applied = false, failureReason = "the text changed just now" }
  end
  for index, change in ipairs(changes) do
    local ok, failure = pcall(apply, change, encoding)
    if not ok then
      local reason = tostring(failure):gsub("^.-%.lua:%d+: ", "")
      return { applied = false, failureReason = reason, failedChange = index - 1 }
    end
  end
  return { applied = true }
end

--- `workspace/applyEdit`
function M.apply(params, context)
  local client = vim.lsp.get_client_by_id(context.client_id)
  local result = apply_all(params.edit.documentChanges, client.offset_encoding)
  -- The server waits for the new text. Neovim holds that back, but not past a notification.
  client:notify("$/setTrace", { value = "off" })
  return result
end

--- Unlike 'autoread', `:edit` also takes on new line endings and a new encoding.
local function reload(uris)
  local written = {}
  for _, uri in ipairs(uris) do
    written[vim.uri_to_fname(uri)] = true
  end
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    local name = vim.api.nvim_buf_get_name(buf)
    local stale = written[name] and vim.api.nvim_buf_is_loaded(buf) and not vim.bo[buf].modified
    if stale and vim.uv.fs_stat(name) then
      vim.api.nvim_buf_call(buf, function()
        vim.cmd("silent! keepalt edit")
      end)
    end
  end
end

local function write(buf)
  exactly(buf, "all", function()
    vim.api.nvim_buf_call(buf, function()
      vim.cmd("silent lockmarks keepalt write ++p")
    end)
  end)
  -- With autocommands off, other language servers have not heard of it.
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf, method = "textDocument/didSave" })) do
    client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buf) } })
  end
end

--- `shepherd/didEdit`
function M.save(params)
  reload(params.written)
  local buffers = {}
  for _, document in ipairs(params.documents) do
    local buf = inline.buffer(document.uri)
    buffers[#buffers + 1] = buf
    -- What the user has typed since is theirs to save.
    if buf and document.save and vim.bo[buf].modified and edited[buf] == vim.b[buf].changedtick then
      local ok, failure = pcall(write, buf)
      if not ok then
        local words = "not saved: %s"
        flow.say(words:format(failure:match("E%d+: .*") or failure), vim.log.levels.ERROR)
      end
    end
  end
  edited = {}
  local data = { run = params.run, buffers = buffers }
  vim.api.nvim_exec_autocmds("User", { pattern = "ShepherdEdited", data = data, modeline = false })
end

return M
