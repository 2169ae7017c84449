--- One item of a conversation as lines of Markdown, with their colours and what <CR> does there.
---
--- Only a message is Markdown. Every other line of an agent's starts with a mark of ours, so that
--- it can neither open a code block nor pass for a heading or a button.
local colors = require("shepherd.colors")
local text = require("shepherd.text")

local M = {}

---@class shepherd.Line
---@field chunks [string, string?][] Text and its highlight group.
---@field action? table
---@field path? string

local RAIL = { "  │ ", "ShepherdMuted" }
local LIVE_LINES = 8
local TERSE = { tool = true, thinking = true, notice = true, attempt = true }
local AGENTS = { text = true, thinking = true, tool = true, question = true }
local MARKS = { trouble = "! ", revert = "↶ ", approval = "! ", host = "! ", trust = "! " }

local function add(lines, ...)
  lines[#lines + 1] = { chunks = { ... } }
  return lines[#lines]
end

local function railed(lines, words, group, last)
  local all = text.output(words)
  for index = last and math.max(#all - last, 0) + 1 or 1, #all do
    -- A carriage return starts its line again, as in a progress bar.
    add(lines, RAIL, { all[index]:match("[^\r]*$"), group or "ShepherdText" })
  end
end

--- A code block that a message leaves open would run on through all that follows.
local function markdown(lines, words)
  local open
  for _, line in ipairs(text.lines(words)) do
    local was_open = open
    local fence, rest = line:match("^ ? ? ?(```+)([^`]*)$")
    if not fence then
      fence, rest = line:match("^ ? ? ?(~~~+)(.*)$")
    end
    if fence and not open then
      open = fence
    elseif fence and vim.startswith(fence, open) and not rest:find("%S") then
      open = nil
    end
    add(lines, { line, open and was_open and "ShepherdCode" or fence and "ShepherdMuted" or nil })
  end
  if open then
    add(lines, { open, "ShepherdMuted" })
  end
end

local function aside(words, group)
  return { words and words ~= "" and "  " .. text.line(words) or "", group or "ShepherdMuted" }
end

local function fold_mark(item, open)
  return { item.detail == "" and "· " or open and "▾ " or "▸ ", "ShepherdMuted" }
end

local function images(item)
  return item.images > 0 and text.count(item.images, "image") or ""
end

local KINDS = {}

function KINDS.prompt(lines, item, open)
  local state = item.state == "queued" and "read before its next turn"
    or item.kind == "note" and "note"
  local title = item.tone == "user" and "ShepherdYou" or "ShepherdWarn"
  add(lines, { "## " .. text.line(item.title), title }, aside(state or ""), aside(images(item)))
  markdown(lines, item.text)
  if item.detail ~= "" then
    add(lines, fold_mark(item, open), { "Sent with it", "ShepherdMuted" })
    railed(lines, open and item.detail or "", "ShepherdMuted")
  end
end

KINDS.note = KINDS.prompt

function KINDS.text(lines, item)
  markdown(lines, item.text)
end

function KINDS.thinking(lines, item, open)
  local live = item.state == "running"
  add(lines, { (open or live) and "▾ Thinking" or "▸ Thinking", "ShepherdMuted" })
  railed(lines, (open or live) and item.text or "", "ShepherdMuted", live and 3 or nil)
end

function KINDS.tool(lines, item, open, view)
  local running, output = item.state == "running", view.output
  local chunks = add(
    lines,
    running and { "● ", "ShepherdNote" } or { open and "▾ " or "▸ ", "ShepherdMuted" },
    {
      text.tool(item.title) .. " ",
      "ShepherdId",
    },
    { text.line(item.text), "ShepherdText" },
    aside(item.outcome, colors.TONES[item.tone]),
    aside((item.seconds or 0) >= 1 and text.duration(item.seconds) or ""),
    aside(images(item))
  ).chunks
  local room = view.width
  for index, chunk in ipairs(chunks) do
    room = room - (index ~= 3 and vim.api.nvim_strwidth(chunk[1]) or 0)
  end
  chunks[3][1] = open and chunks[3][1] or text.fit(item.text, math.max(room, 12))
  railed(lines, open and item.detail or "")
  railed(lines, running and output or "", "ShepherdMuted", not open and LIVE_LINES or nil)
  local most = open and #item.files or 3
  for _, path in ipairs(vim.list_slice(item.files, 1, most)) do
    if path ~= item.text then
      add(lines, { "  ~ ", "ShepherdSignChange" }, { text.line(path), "ShepherdMuted" }).path = path
    end
  end
  if #item.files > most then
    add(lines, { ("  ~ and %d more"):format(#item.files - most), "ShepherdMuted" })
  end
end

function KINDS.question(lines, item)
  add(lines, { "? Question", item.state == "waiting" and "ShepherdWarn" or "ShepherdMuted" })
  markdown(lines, item.text)
  for index, line in ipairs(text.lines(item.outcome)) do
    add(lines, { index == 1 and "  → " or "  │ ", "ShepherdMuted" }, { line, "ShepherdYou" })
  end
end

function KINDS.status(lines, item)
  add(lines, { "● ", "ShepherdNote" }, { text.line(item.title), "ShepherdMuted" })
end

KINDS["end"] = function(lines, item)
  local first, rest = item.text:match("^([^\n]*)\n?(.*)$")
  local mark = ({ good = "✓ ", bad = "✗ " })[item.tone] or "■ "
  add(lines, { mark .. text.line(item.title), colors.TONES[item.tone] }, aside(first))
  railed(lines, rest)
end

--- Ours, and not the server's: the proposal's files.
function KINDS.files(lines, item)
  for _, file in ipairs(item.changed) do
    local mark, group = unpack(({
      added = { "  + ", "ShepherdSignAdd" },
      deleted = { "  - ", "ShepherdSignDelete" },
    })[file.change] or { "  ~ ", "ShepherdSignChange" })
    local state = aside(file.state ~= "pending" and file.state or "")
    add(lines, { mark, group }, { text.line(file.path), "ShepherdText" }, state).path = file.path
  end
  if item.text ~= "" then
    add(lines, { "  " .. item.text, "ShepherdMuted" })
  end
end

local function notice(lines, item, open)
  -- What the user is asked to approve is never folded away.
  local group, asks = colors.TONES[item.tone], item.state == "waiting"
  local mark = MARKS[item.kind] and { MARKS[item.kind], group } or fold_mark(item, open)
  local due = item["until"]
    and item["until"] > item.time + 1
    and os.date("until %H:%M:%S", math.ceil(item["until"]))
  add(lines, mark, { text.line(item.title), group }, aside(due or ""))
  railed(lines, item.text)
  for _, line in ipairs((open or asks) and text.lines(item.detail) or {}) do
    add(lines, RAIL, { line, "ShepherdText" })
  end
  for _, path in ipairs(item.kind == "trust" and item.files or {}) do
    add(lines, { "  · ", "ShepherdMuted" }, { text.line(path), "ShepherdId" }).path = path
  end
end

--- An item of the client's own, with the fields that the server's always have.
function M.item(fields)
  local blank = { id = "", title = "", text = "", detail = "", outcome = "", state = "" }
  return vim.tbl_extend("keep", fields, blank, { files = {}, actions = {}, images = 0 })
end

---@param before? table The item above.
---@param open boolean Whether its detail is shown.
---@param view { width: integer, output?: string } `output` is what a running call has printed.
---@return shepherd.Line[]
function M.lines(item, before, open, view)
  local lines = {}
  -- Under anything but the run's end, its files would pass for a part of that item.
  local joined = before
    and (TERSE[before.kind] and TERSE[item.kind] or item.kind == "files" and before.kind == "end")
  if before and not joined then
    add(lines)
  end
  if before and AGENTS[item.kind] and (before.kind == "prompt" or before.kind == "note") then
    add(lines, { "## Agent", "ShepherdTitle" })
  end
  (KINDS[item.kind] or notice)(lines, item, open, view)
  for _, action in ipairs(item.actions) do
    local title = ("  [%s]"):format(text.line(action.title))
    add(lines, { title, "ShepherdAction" }).action = action
  end
  return lines
end

return M
