--- The extmarks of hunks in a buffer, and which hunk is where as the user types.
local colors = require("shepherd.colors")
local config = require("shepherd.config")
local text = require("shepherd.text")

local M = {}

local drawn = vim.api.nvim_create_namespace("shepherd")
local anchors = vim.api.nvim_create_namespace("shepherd.anchors")

---@class shepherd.Place
---@field run string
---@field file table
---@field hunk table
---@field first integer The lines on which the hunk shows, from 1. An insertion borrows one.
---@field last integer
---@field sign? string

local placed = {} ---@type table<integer, table<integer, shepherd.Place>>

local pointed ---@type string? The hunk that a motion last went to.

function M.any(buf)
  return placed[buf] ~= nil
end

--- Of the hunks on one line, this one is then meant.
function M.point_at(place)
  pointed = place and place.run .. place.hunk.id
end

function M.clear(buf)
  placed[buf] = nil
  if vim.api.nvim_buf_is_valid(buf) then
    vim.api.nvim_buf_clear_namespace(buf, drawn, 0, -1)
    vim.api.nvim_buf_clear_namespace(buf, anchors, 0, -1)
  end
end

function M.set(buf, row, column, options)
  colors.ensure()
  options.strict = false
  return vim.api.nvim_buf_set_extmark(buf, drawn, row, column, options)
end

--- Note that a hunk takes the place of lines `start` to `finish`, which count as in the protocol.
---@return shepherd.Place
function M.place(buf, run, file, hunk, start, finish)
  local count = vim.api.nvim_buf_line_count(buf)
  local first = math.max(1, math.min(count, finish > start and start + 1 or start))
  local last = math.max(first, math.min(count, finish))
  local place = { run = run, file = file, hunk = hunk, first = first, last = last }
  placed[buf] = placed[buf] or {}
  local id = vim.api.nvim_buf_set_extmark(buf, anchors, first - 1, 0, { end_row = last - 1 })
  placed[buf][id] = place
  return place
end

--- The buffer's hunks from top to bottom, where they are now.
---@return shepherd.Place[]
function M.places(buf)
  local found = {}
  if placed[buf] and vim.api.nvim_buf_is_loaded(buf) then
    local count = vim.api.nvim_buf_line_count(buf)
    for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(buf, anchors, 0, -1, { details = true })) do
      local place = placed[buf][mark[1]]
      place.first = math.min(count, mark[2] + 1)
      place.last = math.max(place.first, math.min(count, mark[4].end_row + 1))
      found[#found + 1] = place
    end
  end
  return found
end

--- The hunks that show on any of these lines. One that a motion went to comes first.
function M.between(buf, first, last)
  local found = {}
  for _, place in ipairs(M.places(buf)) do
    if place.first <= last and place.last >= first then
      table.insert(found, place.run .. place.hunk.id == pointed and 1 or #found + 1, place)
    end
  end
  return found
end

function M.is_pointed_at(buf, line)
  local place = M.between(buf, line, line)[1]
  return place ~= nil and place.run .. place.hunk.id == pointed
end

--- Colour whole lines. Unlike `line_hl_group`, this lets changed words show on top.
function M.tint(buf, place, group)
  local options = { end_row = place.last, hl_group = group, hl_eol = true, priority = 150 }
  M.set(buf, place.first - 1, 0, options)
end

---@param kind "add"|"change"|"delete"|"conflict"
function M.sign(buf, place, kind)
  place.sign = kind
  M.set(buf, place.first - 1, 0, {
    end_row = place.last - 1,
    -- Else an edit of these lines turns the range over, and its sign stays on screen once cleared.
    end_right_gravity = true,
    sign_text = config.signs[kind],
    sign_hl_group = "ShepherdSign" .. kind:gsub("^.", string.upper),
    priority = 9, -- Above Git's signs and below diagnostics.
  })
end

--- Put what the colours cannot say at the end of the hunk's first line.
---@param aside? string
function M.label(buf, place, aside)
  local hunk, chunks = place.hunk, {}
  local function add(words, group)
    chunks[#chunks + 1] = text.given(words) and { "  " .. text.line(words), group } or nil
  end
  if hunk.state == "conflict" then
    local reason = (hunk.kind ~= "text" or place.file.guess) and hunk.reason
    add(reason and "conflict: " .. reason or "conflict", "ShepherdSignConflict")
  end
  add(hunk == place.file.hunks[1] and text.change(place.file) or nil, "ShepherdNote")
  add(hunk.kind == "mode" and hunk.summary or nil, "ShepherdNote")
  add(hunk.label, "ShepherdNote")
  for _, comment in ipairs(hunk.comments) do
    add("» " .. comment, "ShepherdNote")
  end
  add(aside, "ShepherdMuted")
  if #chunks > 0 then
    M.set(buf, place.first - 1, 0, { virt_text = chunks, hl_mode = "combine" })
  end
end

return M
