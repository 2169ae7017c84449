--- A file as it would be after an accept: by itself for a new one, or beside today's text.
local flow = require("shepherd.flow")
local marks = require("shepherd.marks")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

local shown = {} ---@type table<integer, { run: string, path: string, uri?: string }>

function M.name(run, path)
  return ("shepherd://preview/%s/%s"):format(run, path)
end

--- The run and the path that a buffer previews.
function M.of(buf)
  return shown[buf]
end

--- Whether a file's change can be drawn over no text of the user's.
function M.needed(file)
  return file.change == "added" or file.binary or not vim.uv.fs_stat(vim.uri_to_fname(file.uri))
end

local function draw(buf, found)
  local lines = found.text and text.lines(found.text) or {}
  scratch.fill(buf, lines)
  marks.clear(buf)
  for _, hunk in ipairs(found.hunks) do
    local start, finish = hunk.preview_start, hunk.preview_end
    local place = marks.place(buf, found.run, found, hunk, start, finish)
    local whole = ({ added = "add", deleted = "delete" })[found.change]
    local lines_only = finish == start and #hunk.old > 0 and "delete" or "change"
    marks.sign(buf, place, hunk.state == "conflict" and "conflict" or whole or lines_only)
    marks.label(buf, place)
    if found.change == "added" and hunk.state == "pending" and #lines > 0 then
      marks.tint(buf, place, "ShepherdAdd")
    end
  end
  if vim.bo[buf].filetype == "" and #lines > 0 then
    vim.bo[buf].filetype = vim.filetype.match({ filename = found.path, contents = lines }) or ""
  end
end

--- Once a new file is accepted, its windows go on to the file itself.
local function hand_over(buf, found)
  local name = vim.uri_to_fname(found.uri)
  if found.state ~= "accepted" or found.binary or vim.fn.filereadable(name) == 0 then
    return
  end
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    if not vim.wo[win].diff then
      local file = vim.fn.bufadd(name)
      vim.bo[file].buflisted = true
      vim.api.nvim_win_set_buf(win, file)
    end
  end
end

--- Wait until the buffer shows the file's present preview.
function M.refresh(buf)
  local what = shown[buf]
  if not what then
    return
  end
  local run = runs.get(what.run)
  local proposed = run
    and vim.iter(run.files):any(function(file)
      return file.path == what.path
    end)
  local found = proposed and server.send("shepherd/preview", { run = what.run, path = what.path })
  if shown[buf] ~= what then
    return
  elseif found then
    what.uri, vim.b[buf].shepherd_folder = found.uri, run.folder
    draw(buf, found)
    hand_over(buf, found)
  else
    marks.clear(buf)
    scratch.fill(buf, { "This file is no longer in the proposal." })
  end
end

local refresh_soon = flow.serial(M.refresh)

function M.read(buf)
  local run, path = vim.api.nvim_buf_get_name(buf):match("^shepherd://preview/([^/]+)/(.+)$")
  scratch.prepare(buf)
  shown[buf], vim.b[buf].shepherd_run = run and { run = run, path = path }, run
  flow.spawn(function()
    server.connect(buf)
    refresh_soon(buf)
  end)
end

--- Open a tab page with today's text on the left and the preview on the right.
function M.side_by_side(run, file, line)
  if file.binary then
    flow.refuse(("%s is binary, so there are no lines to compare."):format(file.path))
  end
  local right = vim.fn.bufadd(M.name(run.id, file.path))
  vim.fn.bufload(right)
  M.refresh(right)
  local exists = file.change ~= "added" or file.state == "conflict"
  local left = exists and vim.fn.bufadd(vim.uri_to_fname(file.uri))
  vim.cmd(left and "tab sbuffer " .. left or "tabnew | setlocal buftype=nofile bufhidden=wipe")
  local today = vim.api.nvim_get_current_win()
  local proposed = vim.api.nvim_open_win(right, false, { split = "right" })
  -- By itself Neovim would colour a line that is to be removed as an added one.
  local colours = "DiffAdd:#,DiffChange:#,DiffText:#Word,DiffDelete:NonText"
  for win, group in pairs({ [today] = "ShepherdDelete", [proposed] = "ShepherdAdd" }) do
    vim.api.nvim_win_call(win, vim.cmd.diffthis)
    vim.wo[win][0].winhighlight = colours:gsub("#", group)
  end
  vim.fn.cursor(line or 1, 1)
  vim.keymap.set("n", "q", "<Cmd>quit<CR>", { buffer = right, nowait = true })
  -- Either side takes the other with it.
  vim.api.nvim_create_autocmd("WinClosed", {
    pattern = { tostring(today), tostring(proposed) },
    callback = function()
      for _, win in ipairs({ today, proposed }) do
        pcall(vim.api.nvim_win_call, win, function()
          vim.cmd("diffoff | setlocal winhighlight=")
        end)
        vim.schedule(function()
          pcall(vim.api.nvim_win_close, win, false)
        end)
      end
    end,
  })
end

local group = vim.api.nvim_create_augroup("shepherd.preview", {})

local function refresh_where(field, value)
  for buf, what in pairs(shown) do
    if what[field] == value and #vim.fn.win_findbuf(buf) > 0 then
      refresh_soon(buf)
    end
  end
end

vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = "ShepherdRunChanged",
  callback = function(event)
    refresh_where("run", event.data.id)
  end,
})
vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave", "BufWinEnter" }, {
  group = group,
  callback = function(event)
    if shown[event.buf] and event.event == "BufWinEnter" then
      refresh_soon(event.buf)
    elseif next(shown) and server.is_file(event.buf) then
      refresh_where("uri", vim.uri_from_bufnr(event.buf))
    end
  end,
})
vim.api.nvim_create_autocmd("BufUnload", {
  group = group,
  pattern = "shepherd://preview/*",
  callback = function(event)
    shown[event.buf] = nil
    marks.clear(event.buf)
  end,
})

return M
