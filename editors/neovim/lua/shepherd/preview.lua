--- A file as it would be after an accept: by itself for a new one, or beside today's text.
--- Writing it amends the proposal.
local current = require("shepherd.current")
local flow = require("shepherd.flow")
local keys = require("shepherd.keys")
local marks = require("shepherd.marks")
local pace = require("shepherd.pace")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

---@class shepherd.Preview
---@field run string
---@field path string
---@field uri? string
---@field lines? string[] As the server gave them, if they are a text that can be amended.
---@field ending? string What follows the last line.

local shown = {} ---@type table<integer, shepherd.Preview>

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

--- The name of the buffer in which a file is reviewed.
function M.target(run, file)
  return M.needed(file) and M.name(run.id, file.path) or vim.uri_to_fname(file.uri)
end

--- `u` is for the user's own edits, and must not bring back an earlier preview.
local function fill(buf, lines, editable)
  local options = vim.bo[buf]
  options.undolevels = -1
  scratch.fill(buf, lines)
  options.undolevels, options.modified, options.modifiable = vim.go.undolevels, false, editable
end

local function draw(buf, found)
  local what, lines = shown[buf], found.text and text.lines(found.text) or {}
  what.lines = found.text and lines
  what.ending = found.text and found.text:find("[^\n]$") and "" or "\n"
  fill(buf, lines, found.text ~= nil)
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
  keys.ensure()
  current.update()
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
  local argument = { run = what.run, path = what.path, resolve = "theirs" }
  local found = proposed and server.send("shepherd/preview", argument)
  if shown[buf] ~= what or vim.bo[buf].modified then
    return
  elseif found then
    what.uri, vim.b[buf].shepherd_folder = found.uri, run.folder
    draw(buf, found)
    hand_over(buf, found)
  else
    marks.clear(buf)
    what.lines = nil
    fill(buf, { "This file is no longer in the proposal." }, false)
  end
end

local refresh_soon = flow.serial(M.refresh)

function M.read(buf)
  local run, path = vim.api.nvim_buf_get_name(buf):match("^shepherd://preview/([^/]+)/(.+)$")
  scratch.prepare(buf)
  vim.bo[buf].buftype = "acwrite"
  shown[buf], vim.b[buf].shepherd_run = run and { run = run, path = path }, run
  flow.spawn(function()
    server.connect(buf)
    refresh_soon(buf)
  end)
end

--- Make the user's edit of a preview part of the proposal. If that is refused, the edit stays.
function M.save(buf)
  local what = shown[buf]
  if not (what and what.lines and vim.bo[buf].modified) then
    return
  end
  local function joined(lines)
    local empty = #lines == 0 or (#lines == 1 and lines[1] == "")
    return empty and "" or table.concat(lines, "\n") .. what.ending
  end
  local lines, tick = vim.api.nvim_buf_get_lines(buf, 0, -1, true), vim.b[buf].changedtick
  local argument = { run = what.run, path = what.path, text = joined(lines) }
  argument.was = joined(what.lines)
  local result = server.execute("shepherd.amend", argument)
  flow.say(result.message)
  what.lines, result.message, result.decided = lines, nil, nil
  if shown[buf] == what and vim.b[buf].changedtick == tick then
    vim.bo[buf].modified = false
  end
  runs.update(result)
  M.refresh(buf)
end

local group = vim.api.nvim_create_augroup("shepherd.preview", {})

local function refresh_where(field, value)
  for buf, what in pairs(shown) do
    if what[field] == value and #vim.fn.win_findbuf(buf) > 0 then
      refresh_soon(buf)
    end
  end
end

runs.watch(function(run)
  refresh_where("run", run.id)
end)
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
vim.api.nvim_create_autocmd("BufWriteCmd", {
  group = group,
  pattern = "shepherd://preview/*",
  callback = function(event)
    pace.run(function()
      M.save(event.buf)
    end, { buf = event.buf, first = 1, last = 1, ranged = true, flags = {} })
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
