--- The inline diff: proposals drawn over the user's files, whose text is never touched.
local config = require("shepherd.config")
local current = require("shepherd.current")
local flow = require("shepherd.flow")
local keys = require("shepherd.keys")
local marks = require("shepherd.marks")
local paint = require("shepherd.paint")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

---@class shepherd.Document
---@field entries table[] One for each run, as the server gives them.
---@field attempt? table The chosen run's entry, if that run is an attempt.
---@field tick? integer The 'changedtick' at which the entries' lines were right.
---@field view? shepherd.View What `looks` was made for.
---@field looks? table<string, table> Painted hunks, kept from one keystroke to the next.

local documents = {} ---@type table<integer, shepherd.Document>

---@class shepherd.View How a buffer is shown.
---@field language? string Its Tree-sitter language, if that colours it.
---@field syntax string
---@field tabstop integer
---@field columns integer
---@field wrap? integer The width at which its lines wrap.
---@field diff? boolean

---@return shepherd.View
local function view_of(buf)
  local options = vim.bo[buf]
  local view = { syntax = options.syntax, tabstop = options.tabstop, columns = vim.o.columns }
  view.language = vim.b[buf].ts_highlight and vim.treesitter.language.get_lang(options.filetype)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    local info = vim.fn.getwininfo(win)[1]
    view.diff = view.diff or vim.wo[win].diff
    if vim.wo[win].wrap then
      view.wrap = math.max(20, math.min(view.wrap or math.huge, info.width - info.textoff))
    end
  end
  return view
end

local function look_of(hunk, view, earlier)
  if earlier and vim.deep_equal({ earlier.hunk.old, earlier.hunk.new }, { hunk.old, hunk.new }) then
    return earlier
  end
  local removed, added = paint.changed_words(hunk.old, hunk.new)
  return { hunk = hunk, removed = removed, lines = paint.virtual_lines(hunk.new, added, view) }
end

--- Neovim leaves virtual lines above the first line off screen until it is scrolled there.
local function reveal_top(buf, count)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_call(win, function()
      local view = vim.fn.winsaveview()
      local room = vim.api.nvim_win_get_height(win) - view.lnum
      if view.topline == 1 and room > 0 then
        vim.fn.winrestview({ topfill = math.min(count, room) })
      end
    end)
  end
end

local function draw_hunk(buf, place, look)
  local hunk = place.hunk
  local conflict, removes = hunk.state == "conflict", hunk["end"] > hunk.start
  if removes then
    marks.tint(buf, place, conflict and "ShepherdConflict" or "ShepherdDelete")
  end
  for _, span in ipairs(removes and not conflict and look.removed or {}) do
    local options = { end_col = span.to, hl_group = "ShepherdDeleteWord", priority = 151 }
    marks.set(buf, hunk.start + span.row - 1, span.from - 1, options)
  end
  if #look.lines > 0 then
    local above = hunk["end"] == 0
    marks.set(buf, place.last - 1, 0, {
      virt_lines = look.lines,
      virt_lines_above = above,
      virt_lines_overflow = "scroll",
    })
    if above then
      reveal_top(buf, #look.lines)
    end
  end
end

local function sign_of(place)
  local hunk = place.hunk
  if hunk.state == "conflict" then
    return "conflict"
  elseif hunk.kind ~= "text" then
    return ({ added = "add", deleted = "delete" })[place.file.change] or "change"
  end
  return #hunk.new == 0 and "delete" or #hunk.old == 0 and "add" or "change"
end

--- The chosen run's entry first, then the newest.
local function ordered(document)
  local chosen, entries = (runs.chosen() or {}).id, {}
  if document.attempt and document.attempt.run == chosen then
    entries[1] = document.attempt
  end
  for _, entry in ipairs(document.entries) do
    table.insert(entries, entry.run == chosen and 1 or #entries + 1, entry)
  end
  return entries
end

--- Two runs' versions of one line would be unreadable, so the later waits for its turn.
---@return { entry: table, hunk: table, rivals: table<string, true> }[]
local function visible(entries)
  local shown, owners = {}, {}
  for _, entry in ipairs(entries) do
    for _, hunk in ipairs(entry.hunks) do
      local first, free = math.min(hunk.start + 1, hunk["end"]), true
      for line = first, hunk["end"] do
        if owners[line] and owners[line].entry ~= entry then
          owners[line].rivals[entry.run], free = true, false
        end
      end
      if free then
        shown[#shown + 1] = { entry = entry, hunk = hunk, rivals = {} }
        for line = first, hunk["end"] do
          owners[line] = shown[#shown]
        end
      end
    end
  end
  return shown
end

local function draw(buf)
  local document = documents[buf]
  -- After more typing the marks have moved with the text, and are better than our lines.
  if not document or document.tick ~= vim.lsp.util.buf_versions[buf] then
    return
  end
  local view, shown = view_of(buf), visible(ordered(document))
  local old_looks = vim.deep_equal(view, document.view) and document.looks or {}
  local several = #shown > 0 and shown[1].entry ~= shown[#shown].entry
  document.view, document.looks = view, {}
  marks.clear(buf)
  for _, each in ipairs(shown) do
    local entry, hunk, rivals = each.entry, each.hunk, vim.tbl_count(each.rivals)
    local place = marks.place(buf, entry.run, entry, hunk, hunk.start, hunk["end"])
    if config.inline then
      -- Virtual lines would put the two sides of a diff out of step.
      if not view.diff then
        local key = entry.run .. hunk.id
        document.looks[key] = look_of(hunk, view, old_looks[key])
        draw_hunk(buf, place, document.looks[key])
      end
      local whose = { several and text.fit(entry.title, 30) or nil }
      whose[#whose + 1] = rivals > 0 and text.count(rivals, "other proposal") or nil
      marks.sign(buf, place, sign_of(place))
      marks.label(buf, place, table.concat(whose, " · "))
    end
  end
  if #shown > 0 then
    keys.ensure()
  end
  current.update()
end

--- The first sign widens the gutter at the next redraw, which changes where lines wrap.
local function fit(buf)
  local document = documents[buf]
  if document and vim.api.nvim_buf_is_loaded(buf) then
    if not vim.deep_equal(view_of(buf), document.view) then
      draw(buf)
    end
  end
end

local function attempt_in(buf)
  local run = runs.chosen()
  return run and run.attempt_of and server.is_file(buf) and run or nil
end

local function keep(buf, field, value, version)
  if version == vim.lsp.util.buf_versions[buf] then
    documents[buf] = documents[buf] or { entries = {} }
    documents[buf][field], documents[buf].tick = value, version
    draw(buf)
    vim.defer_fn(function()
      fit(buf)
    end, 30)
  end
end

--- The server sends an attempt's hunks only on request.
local fetch_attempt = flow.serial(function(buf)
  local run = attempt_in(buf)
  if run then
    local found = server.send("shepherd/hunks", { uri = vim.uri_from_bufnr(buf), run = run.id })
    if vim.api.nvim_buf_is_loaded(buf) then
      keep(buf, "attempt", found.runs[1], found.version)
    end
  end
end)

--- The loaded buffer of a URI, without making one.
function M.buffer(uri)
  local name = vim.uri_to_fname(uri)
  local buf = vim.fn.bufexists(name) == 1 and vim.fn.bufadd(name)
  return buf and vim.api.nvim_buf_is_loaded(buf) and buf or nil
end

function M.receive(found)
  local buf = M.buffer(found.uri)
  if buf then
    keep(buf, "entries", found.runs, found.version)
  end
end

--- Wait until the buffer's marks are those of its present text.
function M.refresh(buf)
  if server.is_file(buf) then
    M.receive(server.send("shepherd/hunks", { uri = vim.uri_from_bufnr(buf) }))
  end
end

function M.redraw()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    draw(buf)
    fetch_attempt(buf)
  end
end

local function forget(buf)
  if documents[buf] then
    documents[buf] = nil
    marks.clear(buf)
    current.update()
  end
end

function M.clear()
  vim.iter(vim.tbl_keys(documents)):each(forget)
end

function M.toggle()
  config.inline = not config.inline
  M.redraw()
end

local function on(events, pattern, callback)
  vim.api.nvim_create_autocmd(events, {
    group = vim.api.nvim_create_augroup("shepherd.inline", { clear = false }),
    pattern = pattern,
    callback = function(event)
      callback(event)
    end,
  })
end

local fit_all = vim.schedule_wrap(function()
  vim.iter(vim.tbl_keys(documents)):each(fit)
end)

on({ "WinResized", "BufWinEnter", "WinClosed", "FileType" }, "*", fit_all)
on("OptionSet", { "wrap", "diff", "tabstop", "number", "signcolumn" }, fit_all)
on({ "BufUnload", "BufFilePost" }, "*", function(event)
  forget(event.buf)
end)
-- A reloaded buffer keeps its version, so hunks on their way for the old text would pass as new.
on("FileChangedShellPost", "*", function(event)
  if documents[event.buf] then
    forget(event.buf)
    vim.schedule(function()
      flow.spawn(M.refresh, event.buf)
    end)
  end
end)
on({ "LspAttach", "TextChanged", "TextChangedI" }, "*", function(event)
  fetch_attempt(event.buf)
end)
on("User", "ShepherdRunChosen", M.redraw)
runs.watch(function(run)
  if run.attempt_of and run.id == (runs.chosen() or {}).id then
    M.redraw()
  end
end)

return M
