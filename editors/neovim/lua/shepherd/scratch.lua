--- Read-only buffers for what the server says: traces, previews and output.
local M = {}

function M.prepare(buf)
  local options = vim.bo[buf]
  options.buftype, options.bufhidden = "nofile", "hide"
  options.swapfile, options.buflisted, options.modifiable = false, false, false
  -- The text is an agent's, and must not set options.
  options.modeline, options.undolevels = false, -1
end

--- Put lines in place of those from `top` to `bottom`. The buffer does not count as modified.
function M.replace(buf, top, bottom, lines)
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(buf, top, bottom, false, lines)
  vim.bo[buf].modifiable, vim.bo[buf].modified = false, false
end

--- Replace only the lines that differ, so that cursors and views stay where they are.
function M.fill(buf, lines)
  local old, same = vim.api.nvim_buf_get_lines(buf, 0, -1, false), 0
  while same < #lines and old[same + 1] == lines[same + 1] do
    same = same + 1
  end
  if same < math.max(#old, #lines) then
    M.replace(buf, same, -1, vim.list_slice(lines, same + 1))
  end
end

function M.plain_window(win)
  local options = vim.wo[win][0]
  options.number, options.relativenumber, options.spell, options.list = false, false, false, false
  options.signcolumn, options.foldcolumn, options.colorcolumn = "no", "0", ""
end

local function output_window()
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(win)
    return vim.b[vim.api.nvim_win_get_buf(win)].shepherd_output
  end)
end

local function close(buf)
  if vim.api.nvim_get_current_buf() == buf then
    vim.cmd.wincmd("p")
  end
  pcall(vim.api.nvim_buf_delete, buf, { force = true })
end

--- Put a buffer in the output window at the bottom, in place of the last. Gives the window.
function M.present(buf, height, run)
  local win = output_window()
  vim.bo[buf].bufhidden, vim.b[buf].shepherd_output = "wipe", true
  if run then
    vim.b[buf].shepherd_run, vim.b[buf].shepherd_folder = run.id, run.folder
  end
  if win then
    vim.api.nvim_win_call(win, function()
      vim.cmd("buffer! " .. buf) -- The last may be a terminal whose command still runs.
    end)
    vim.api.nvim_win_set_height(win, height)
  else
    win = vim.api.nvim_open_win(buf, false, { split = "below", win = -1, height = height })
  end
  M.plain_window(win)
  vim.wo[win][0].winfixheight = true -- Else it takes half the screen when another window opens.
  vim.keymap.set("n", "q", function()
    close(buf)
  end, { buffer = buf, nowait = true, desc = "Close" })
  return win
end

--- Show lines in the output window. The cursor goes there only with `enter`.
---@param options? { filetype?: string, enter?: boolean, run?: table, hint?: string }
---@return function close, integer buf
function M.show(title, lines, options)
  options = options or {}
  local buf = vim.api.nvim_create_buf(false, true)
  M.prepare(buf)
  M.fill(buf, lines)
  local most = math.floor(vim.o.lines * 0.4)
  local height = math.max(3, math.min(#lines + 1, most))
  local win = M.present(buf, height, options.run)
  pcall(vim.api.nvim_buf_set_name, buf, "shepherd://output/" .. title)
  vim.wo[win][0].wrap, vim.wo[win][0].linebreak = true, true
  vim.bo[buf].filetype = options.filetype or ""
  vim.api.nvim_win_set_cursor(win, { 1, 0 })
  local wrapped = vim.api.nvim_win_text_height(win, {}).all + 1
  vim.api.nvim_win_set_height(win, math.max(height, math.min(wrapped, most)))
  if options.hint then
    vim.wo[win][0].statusline = (" Shepherd%%=%s "):format(options.hint)
  end
  if options.enter then
    vim.api.nvim_set_current_win(win)
  end
  return function()
    close(buf)
  end, buf
end

--- List keys, each `{ keys, what it does }`, in a floating window.
function M.list_keys(keys)
  local lines = vim.tbl_map(function(key)
    return (" %-5s %s "):format(key[1], key[2])
  end, keys)
  local buf =
    vim.lsp.util.open_floating_preview(lines, "", { border = "rounded", title = " Keys " })
  local namespace = vim.api.nvim_create_namespace("shepherd.keys")
  for row = 0, #lines - 1 do
    vim.api.nvim_buf_set_extmark(buf, namespace, row, 0, { end_col = 6, hl_group = "ShepherdId" })
  end
end

return M
