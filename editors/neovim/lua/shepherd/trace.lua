--- The trace buffer: a live tree of a run and its forks, with keys that act on a row.
local colors = require("shepherd.colors")
local flow = require("shepherd.flow")
local pane = require("shepherd.chat.pane")
local report = require("shepherd.report")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local text = require("shepherd.text")
local tree = require("shepherd.tree")

local M = {}

local namespace = vim.api.nvim_create_namespace("shepherd.trace")

---@class shepherd.TraceView
---@field root string
---@field traces table<string, table[]>
---@field stale table<string, true> The runs that have changed since their steps were fetched.
---@field rows shepherd.Row[]
---@field everything? boolean
---@field sought? string
---@field go_to? string The key of a row that the cursor is to go to.

local views = {} ---@type table<integer, shepherd.TraceView>

local function width_of(chunks)
  return vim.iter(chunks):fold(0, function(sum, chunk)
    return sum + vim.api.nvim_strwidth(chunk[1])
  end)
end

--- The row's chunks in `width` cells: its words give way to the facts on the right, unless those
--- would take over half of it.
local function fitted(row, width)
  local chunks, tail = vim.deepcopy(row.chunks), row.tail or {}
  local words = table.remove(chunks)
  local fits = width_of(row.chunks) + width_of(tail) <= width
  tail = (fits or not row.step or width_of(tail) <= width / 2) and tail or {}
  local room = math.max(12, width - width_of(chunks) - width_of(tail))
  words[1] = text.fit(words[1], room)
  chunks[#chunks + 1] = words
  if #tail > 0 then
    chunks[#chunks + 1] = { (" "):rep(room - vim.api.nvim_strwidth(words[1])) }
  end
  return vim.list_extend(chunks, tail)
end

--- A row is cut to the window, so `/` would miss most of a step.
local function mentions(step, sought)
  local parts =
    { step.headline.text, step.text or "", step.output or "", table.concat(step.files, "\n") }
  vim.list_extend(parts, vim.tbl_map(text.value, vim.tbl_values(step.input or {})))
  return table.concat(parts, "\n"):lower():find(sought, 1, true) ~= nil
end

local function draw(buf)
  local view, wins = views[buf], vim.fn.win_findbuf(buf)
  if not runs.get(view.root) then
    view.rows = {}
    return scratch.fill(buf, { "There is no such run." })
  end
  local old, width = view.rows, wins[1] and vim.api.nvim_win_get_width(wins[1]) or 80
  view.rows = tree.rows(runs.get(view.root), view.traces, view.everything)
  if view.sought then
    view.rows = vim.tbl_filter(function(row)
      return not row.step or mentions(row.step, view.sought:lower())
    end, view.rows)
  end
  for _, win in ipairs(wins) do
    local filter = view.sought and ": steps with " .. view.sought:gsub("%%", "%%%%") or ""
    vim.wo[win][0].statusline = (" Trace%s%%=g? lists the keys "):format(filter)
  end
  local lines, painted, line_of = {}, {}, {}
  for line, row in ipairs(view.rows) do
    lines[line], line_of[row.key] = "", line
    for _, chunk in ipairs(fitted(row, math.min(width - 2, 110))) do
      local from = #lines[line]
      lines[line] = lines[line] .. chunk[1]
      painted[#painted + 1] = chunk[2] and { line - 1, from, #lines[line], chunk[2] } or nil
    end
  end
  -- A key acts on the row under the cursor, so new rows above must not change which that is.
  local keys = vim.tbl_map(function(win)
    return view.go_to or (old[vim.api.nvim_win_get_cursor(win)[1]] or {}).key or ""
  end, wins)
  scratch.fill(buf, lines)
  vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  for _, each in ipairs(painted) do
    local options = { end_col = each[3], hl_group = each[4] }
    vim.api.nvim_buf_set_extmark(buf, namespace, each[1], each[2], options)
  end
  for index, win in ipairs(wins) do
    local line = line_of[keys[index]]
    if line and line ~= vim.api.nvim_win_get_cursor(win)[1] then
      vim.api.nvim_win_set_cursor(win, { line, 0 })
    end
  end
  view.go_to = nil
end

local function fetch(view, run)
  local steps = view.traces[run.id] or {}
  if #steps == 0 or view.stale[run.id] then
    view.stale[run.id] = nil
    local new = server.send("shepherd/trace", { run = run.id, since = #steps })
    local reverted = #steps > 0
      and vim.iter(new):any(function(step)
        return step.kind == "revert"
      end)
    view.traces[run.id] = reverted and server.send("shepherd/trace", { run = run.id })
      or vim.list_extend(steps, new)
  end
  for _, child in ipairs(tree.children(run)) do
    fetch(view, child)
  end
end

local refresh = flow.serial(function(buf)
  local view = views[buf]
  if view and runs.get(view.root) then
    fetch(view, runs.get(view.root))
  end
  if views[buf] then
    draw(buf)
  end
end)

--- The row under the cursor, if the buffer is a trace.
---@return shepherd.Row?
function M.row(buf, line)
  return views[buf] and views[buf].rows[line]
end

local function command(line)
  return function()
    vim.cmd("Shepherd " .. line)
  end
end

local function step_in(row)
  return (row.step or flow.refuse("Put the cursor on a step first.")).n
end

local KEYS = {
  {
    "<CR>",
    "Show the step's or the run's output",
    function(row)
      if row.step then
        report.step(row.run, row.step)
      else
        report.run(row.run)
      end
    end,
  },
  {
    "d",
    "Show the step's or the run's diff",
    function(row)
      report.patch(row.run, { step = row.step and row.step.n })
    end,
  },
  {
    "=",
    "Compare this run with another",
    function(row)
      local others = vim.tbl_filter(function(run)
        return run.id ~= row.run.id and run.family == row.run.family
      end, runs.list())
      local other = #others > 1 and flow.select("Compare with", others, runs.label)
        or others[1]
        or flow.refuse("This run has no fork to compare it with.")
      report.patch(row.run, { against = other.id })
    end,
  },
  { "o", "Review this run's proposal", command("review") },
  {
    "f",
    "Fork just after the step",
    function(row)
      local step, guidance = step_in(row), flow.optional("Guidance (optional)")
      vim.cmd(("Shepherd fork --run=%s %d %s"):format(row.run.id, step, text.line(guidance or "")))
    end,
  },
  {
    "r",
    "Revert to just after the step, after asking",
    function(row)
      require("shepherd.steer").revert_asking(row.run, step_in(row))
    end,
  },
  {
    "t",
    "Try a command there, keeping nothing",
    function(row)
      vim.cmd("Shepherd try" .. (row.step and " --step=" .. row.step.n or ""))
    end,
  },
  {
    "i",
    "Send an answer, a note or a follow-up",
    function(row)
      local live = runs.question(row.run) and "answer" or runs.is_live(row.run) and "note"
      vim.cmd.Shepherd(live or "follow-up")
    end,
  },
  { "s", "Stop the run", command("stop") },
  { "a", "Approve what the run waits for", command("approve") },
  { "x", "Deny it", command("deny") },
  { "c", "Open its conversation", command("chat") },
  { "T", "Give the run another title", command("title") },
  {
    "D",
    "Clear the run, after asking",
    function(row)
      vim.cmd("Shepherd clear " .. row.run.id)
    end,
  },
  {
    "g/",
    "Show only the steps that mention something",
    function(_, buf)
      views[buf].sought = flow.optional("Find in input, output and files (empty for all)")
      draw(buf)
    end,
  },
  { "R", "Replay the run", command("replay") },
  {
    "g.",
    "Show every step, or fewer",
    function(_, buf)
      views[buf].everything = not views[buf].everything
      draw(buf)
    end,
  },
}

local function help()
  scratch.list_keys(vim.list_extend(vim.list_slice(KEYS), { { "q", "Close the trace" } }))
end

function M.read(buf)
  local id = vim.api.nvim_buf_get_name(buf):match("[^/]*$")
  views[buf] = { root = id, traces = {}, stale = {}, rows = {} }
  colors.ensure()
  scratch.prepare(buf)
  local function map(keys, description, callback)
    vim.keymap.set("n", keys, callback, { buffer = buf, nowait = true, desc = description })
  end
  for _, key in ipairs(KEYS) do
    map(key[1], key[2], function()
      local row = M.row(buf, vim.fn.line("."))
      if row then
        flow.spawn(key[3], row, buf)
      end
    end)
  end
  map("q", "Close the trace", "<Cmd>close<CR>")
  map("g?", "List the keys", help)
  vim.bo[buf].filetype = "shepherd-trace"
  flow.spawn(function()
    server.connect(buf)
    vim.b[buf].shepherd_folder = (runs.get(id) or {}).folder
    refresh(buf)
  end)
end

---@param step? integer The step to put the cursor on.
function M.open(run, step)
  runs.choose(run.id)
  local buf = vim.fn.bufadd("shepherd://trace/" .. run.family)
  local win = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(each)
    return views[vim.api.nvim_win_get_buf(each)] ~= nil
  end)
  vim.fn.bufload(buf)
  if not win then
    -- Beside a conversation, a third column would leave the file too narrow to read.
    local place = vim.o.columns >= (pane.is_here() and 200 or 130)
        and { split = "right", width = math.floor(vim.o.columns * 0.42) }
      or { split = "below", height = math.floor(vim.o.lines * 0.4) }
    win = vim.api.nvim_open_win(buf, false, vim.tbl_extend("error", place, { win = -1 }))
  end
  vim.api.nvim_set_current_win(win)
  vim.api.nvim_win_set_buf(win, buf)
  scratch.plain_window(win)
  local options = vim.wo[win][0]
  options.statuscolumn = " "
  options.wrap, options.cursorline = false, true
  views[buf].go_to = step and ("%s:%d"):format(run.id, step) or run.id
  refresh(buf)
end

local group = vim.api.nvim_create_augroup("shepherd.trace", {})

runs.watch(function(run)
  for buf, view in pairs(views) do
    if view.root == run.family then
      view.stale[run.id] = true
      if #vim.fn.win_findbuf(buf) > 0 then
        refresh(buf)
      end
    end
  end
end)
vim.api.nvim_create_autocmd({ "WinResized", "BufWinEnter" }, {
  group = group,
  callback = function()
    for buf in pairs(views) do
      if #vim.fn.win_findbuf(buf) > 0 and server.client() then
        refresh(buf)
      end
    end
  end,
})
vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = "ShepherdRunRemoved",
  callback = function()
    vim.iter(vim.tbl_keys(views)):each(draw)
  end,
})
vim.api.nvim_create_autocmd("BufUnload", {
  group = group,
  pattern = "shepherd://trace/*",
  callback = function(event)
    views[event.buf] = nil
  end,
})

return M
