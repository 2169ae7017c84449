--- The buffer that shows a run's conversation. The server says which items changed, and only the
--- lines from the first of those down are made again, so a long conversation costs no more.
local colors = require("shepherd.colors")
local flow = require("shepherd.flow")
local render = require("shepherd.chat.render")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local streams = require("shepherd.chat.streams")

local M = {}

local MOST_FILES = 8

local namespace = vim.api.nvim_create_namespace("shepherd.chat")

---@class shepherd.Transcript
---@field buf integer
---@field run? string None for a conversation that has not begun.
---@field talk? table The server's last answer.
---@field asked number When that came.
---@field items table[]
---@field index table<string, integer>
---@field open table<string, boolean> The items whose detail is shown.
---@field rows (shepherd.Line|{ item: table })[] One for each line of the buffer.
---@field starts integer[] How many rows lie above each item, and above what follows the last.
---@field width? integer That of its window when it was drawn.
---@field live? boolean
---@field on_change function
local Transcript = {}
Transcript.__index = Transcript

function M.new(run, on_change)
  local buf = vim.api.nvim_create_buf(false, true)
  scratch.prepare(buf)
  colors.ensure()
  local self = setmetatable({ buf = buf, run = run, on_change = on_change, open = {} }, Transcript)
  self.items, self.index, self.rows, self.starts = {}, {}, {}, { 0 }
  vim.b[buf].shepherd_run = run
  vim.bo[buf].filetype = "markdown"
  -- A wrapped line goes on under its text, and not under its mark.
  vim.bo[buf].formatlistpat = [[\v^\s*([-*+│·▸▾●!~→]|\d+\.)\s+]]
  -- The parser reads the whole buffer at each streamed word, and patterns only what is in view.
  -- They cannot know where a code block began, so `render` colours those.
  vim.treesitter.stop(buf)
  vim.bo[buf].syntax = "markdown"
  vim.api.nvim_buf_call(buf, function()
    vim.cmd("silent! syntax clear markdownCodeBlock markdownError")
    vim.cmd(
      [=[syntax match shepherdLine /\v^(```|\~\~\~|[▸▾●·!↶✓✗■] |  [│~+·→[]).*/]=]
    )
  end)
  return self
end

local function files_item(run)
  local function action(title, line)
    return { title = title, line = ("%s --run=%s"):format(line, run.id) }
  end
  local more = #run.files - MOST_FILES
  return render.item({
    kind = "files",
    changed = vim.list_slice(run.files, 1, MOST_FILES),
    text = more > 0 and ("and %d more"):format(more) or "",
    actions = runs.is_unsettled(run) and not runs.is_live(run) and {
      action("Review", "review"),
      action("Accept all", "accept all"),
      action("Discard all", "discard all"),
    } or {},
  })
end

--- What follows the items, and the output of the call that is running.
function Transcript:ending()
  local ending, output, run = {}, "", runs.get(self.run)
  for _, piece in ipairs(self.live and streams.since(self.run, self.talk.settled) or {}) do
    if piece.kind == "output" then
      output = output .. piece.text
    else
      ending[#ending + 1] = render.item({ kind = piece.kind, text = piece.text, state = "running" })
    end
  end
  vim.list_extend(ending, self.talk and self.talk.tail or {})
  ending[#ending + 1] = self.talk and run and #run.files > 0 and files_item(run) or nil
  return ending, output
end

local function joined(row)
  return table.concat(vim.tbl_map(function(chunk)
    return chunk[1]
  end, row.chunks))
end

local function paint(buf, top, bottom, rows)
  vim.api.nvim_buf_clear_namespace(buf, namespace, top, bottom)
  scratch.replace(buf, top, bottom, vim.tbl_map(joined, rows))
  for index, row in ipairs(rows) do
    local column = 0
    for _, chunk in ipairs(row.chunks) do
      if chunk[2] and chunk[1] ~= "" then
        local options = { end_col = column + #chunk[1], hl_group = chunk[2] }
        vim.api.nvim_buf_set_extmark(buf, namespace, top + index - 1, column, options)
      end
      column = column + #chunk[1]
    end
  end
end

--- Put `rows` in place of all from `top` down. A window that was at the end stays there.
function Transcript:write(top, rows)
  local held, count, same = self.rows, #self.rows, 0
  local following = vim.tbl_filter(function(win)
    local watched = win ~= vim.api.nvim_get_current_win() and vim.fn.line("w$", win) >= count
    return watched or vim.api.nvim_win_get_cursor(win)[1] >= count
  end, vim.fn.win_findbuf(self.buf))
  while same < math.min(#rows, count - top) do
    if not vim.deep_equal(rows[same + 1].chunks, held[top + same + 1].chunks) then
      break
    end
    same = same + 1
  end
  for index = 1, math.max(#rows, count - top) do
    held[top + index] = rows[index]
  end
  if same < #rows or top + same < count then
    paint(self.buf, top + same, -1, vim.list_slice(rows, same + 1))
    for _, win in ipairs(following) do
      vim.api.nvim_win_set_cursor(win, { math.max(#held, 1), 0 })
    end
  end
end

function Transcript:follow()
  for _, win in ipairs(vim.fn.win_findbuf(self.buf)) do
    vim.api.nvim_win_set_cursor(win, { math.max(#self.rows, 1), 0 })
  end
end

function Transcript:rows_of(item, before, output)
  local rows =
    render.lines(item, before, self.open[item.id], { width = self.width, output = output })
  for _, row in ipairs(rows) do
    row.item = item
  end
  return rows
end

--- Draw from the item at `from` down. By default, only what can change between two steps.
function Transcript:draw(from)
  local items, running = self.items, nil
  for index = #items, math.max(#items - 20, 1), -1 do
    running = running or items[index].state == "running" and index or nil
  end
  local win = vim.fn.win_findbuf(self.buf)[1]
  local width = win and vim.api.nvim_win_get_width(win) - 2 or 80
  from = width ~= self.width and 1 or math.min(from or math.huge, running or #items + 1)
  self.width = width
  local ending, output = self:ending()
  local top, rows, before = self.starts[from], {}, items[from - 1]
  for index = from, #items + #ending do
    local item = items[index] or ending[index - #items]
    vim.list_extend(rows, self:rows_of(item, before, index == running and output or nil))
    self.starts[index + 1], before = top + #rows, item
  end
  -- A cursor that follows the end rests here, and not on a button.
  rows[#rows + 1] = { chunks = {}, item = render.item({}) }
  self:write(top, rows)
  self.on_change()
end

--- Show or hide an item's detail. What lies below it only moves.
function Transcript:toggle(item)
  self.open[item.id] = not self.open[item.id]
  local index = self.index[item.id]
  if not index or item.state == "running" then
    return self:draw(index)
  end
  local line = vim.fn.line(".")
  local top, bottom = self.starts[index], self.starts[index + 1]
  local rows = self:rows_of(item, self.items[index - 1])
  paint(self.buf, top, bottom, rows)
  self.rows =
    vim.list_extend(vim.list_extend(vim.list_slice(self.rows, 1, top), rows), self.rows, bottom + 1)
  for below = index + 1, #self.starts do
    self.starts[below] = self.starts[below] + #rows - (bottom - top)
  end
  vim.fn.cursor(math.min(line, top + #rows), 0)
end

function Transcript:take(talk)
  local from
  if talk.reset then
    self.items, self.index, from = {}, {}, 1
  end
  for _, item in ipairs(talk.items) do
    local index = self.index[item.id] or #self.items + 1
    self.items[index], self.index[item.id], from = item, index, math.min(from or index, index)
  end
  self.talk, self.asked, self.live = talk, vim.uv.now(), talk.mode ~= "follow_up"
  self:draw(from)
end

--- Ask for what is new.
Transcript.refresh = flow.serial(function(self)
  if runs.get(self.run) then
    local since = self.talk and self.talk.cursor
    local talk = server.send("shepherd/conversation", { run = self.run, since = since })
    if vim.api.nvim_buf_is_loaded(self.buf) then
      self:take(talk)
    end
  end
end)

--- The actions that the run waits for or offers now, as opposed to those of its history.
function Transcript:offers()
  local found = {}
  for _, row in ipairs(self.rows) do
    local current = row.item.state == "waiting" or not self.index[row.item.id]
    found[#found + 1] = current and row.action or nil
  end
  return found
end

return M
