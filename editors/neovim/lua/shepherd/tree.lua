--- A run and its forks as rows of text, like `git log --graph` but oldest first.
local colors = require("shepherd.colors")
local runs = require("shepherd.runs")
local text = require("shepherd.text")

local M = {}

---@class shepherd.Row
---@field chunks [string, string?][] Text and its highlight group.
---@field tail? [string, string?][] Facts, kept at the right edge.
---@field run table
---@field step? table
---@field key string Names the row from one drawing to the next.

local STATUS = {
  running = { "●", "ShepherdNote" },
  waiting = { "?", "ShepherdWarn" },
  done = { "✓", "ShepherdGood" },
  failed = { "✗", "ShepherdBad" },
  stopped = { "■", "ShepherdWarn" },
  interrupted = { "■", "ShepherdWarn" },
}

local TONES = colors.TONES

--- The server's words for a step, and their highlight group.
local function words_of(step)
  local it = step.headline
  if step.kind == "tool" then
    return text.tool(it.label) .. " " .. it.text
  end
  return step.kind == "model" and it.text or ("%s: %s"):format(it.label, it.text), TONES[it.tone]
end

function M.step_label(step)
  return ("%d  %s"):format(step.n, text.fit(words_of(step), 70))
end

--- The steps worth a row: not a request that has its result, nor a turn without words.
function M.notable(steps)
  local answered = {}
  for _, step in ipairs(steps) do
    if step.kind == "tool" then
      answered[step.call] = true
    end
  end
  return vim.tbl_filter(function(step)
    return not (step.kind == "tool_request" and answered[step.call])
      and not (step.kind == "model" and not text.given(step.text))
  end, steps)
end

local function facts_of(step)
  local facts = {}
  local function add(words, group)
    facts[#facts + 1] = words and { "  " .. words, group } or nil
  end
  if step.kind == "tool" then
    local files = #step.files > 1 and text.count(#step.files, "file") or step.files[1]
    add(files and files ~= step.input.path and text.fit(files, 20) or nil, "ShepherdSignChange")
  end
  add(text.given(step.headline.outcome), TONES[step.headline.tone])
  add(text.given(step.headline.tokens), "ShepherdMuted")
  add((step.seconds or 0) >= 0.5 and ("%.1fs"):format(step.seconds) or nil, "ShepherdMuted")
  return facts
end

local function step_row(run, step, rail, digits)
  local words, group = words_of(step)
  if not step.active and step.kind ~= "verdict" then
    group = "ShepherdReverted"
  end
  local number = ("%" .. digits .. "d "):format(step.n)
  return {
    run = run,
    step = step,
    key = run.id .. ":" .. step.n,
    chunks = {
      { rail .. "│ ", "ShepherdMuted" },
      { number, "ShepherdMuted" },
      { text.fit(words, 300), group },
    },
    tail = facts_of(step),
  }
end

--- Such as "#1 passed, 2 files, 14 lines".
function M.rank(entry)
  local outcome = entry.passed and "passed" or "failed"
  local size = ("%s, %s"):format(text.count(entry.files, "file"), text.count(entry.lines, "line"))
  return ("#%d %s, %s"):format(entry.rank, outcome, size)
end

local function heading(run, rail)
  local mark, entry = STATUS[run.status], run.rank
  local state = { "  " .. run.progress, "ShepherdMuted" }
  if entry then
    mark = entry.passed and mark or STATUS.failed
    state = { "  " .. M.rank(entry), entry.passed and "ShepherdGood" or "ShepherdBad" }
  elseif run.status ~= "done" then
    state = { "  " .. run.status, mark[2] }
  end
  return {
    run = run,
    key = run.id,
    chunks = {
      { rail, "ShepherdMuted" },
      { mark[1] .. " ", mark[2] },
      { runs.short(run.id) .. " ", "ShepherdId" },
      {
        text.fit(
          run.attempt_of and run.standing:match("^[^:]*") .. ": " .. run.title or run.title,
          300
        ),
        "ShepherdTitle",
      },
    },
    tail = { state },
  }
end

--- A run's last row: what it does now, or how it ended.
local function ending(run, rail)
  local words, group = text.given(run.tokens) or run.status, "ShepherdMuted"
  if runs.question(run) then
    words, group = "asks you: i answers", "ShepherdWarn"
  elseif run.waiting then
    words, group = "waits for you: a approves, x denies", "ShepherdWarn"
  elseif run.status == "running" then
    words, group = text.given(run.activity) or "running", "ShepherdNote"
  elseif run.resumable and not run.error then
    words, group = run.status .. ": :Shepherd resume goes on", "ShepherdWarn"
  elseif run.error then
    words, group = run.error, "ShepherdBad"
  elseif run.diverged_at then
    words, group = "diverged at step " .. run.diverged_at, "ShepherdWarn"
  end
  local chunks = { { rail .. "╰ ", "ShepherdMuted" }, { text.fit(words, 300), group } }
  return { run = run, key = run.id .. ":end", chunks = chunks }
end

--- A run's forks and attempts, in the order of their rows.
function M.children(run)
  local children = vim.tbl_filter(function(each)
    return each.parent == run.id
  end, runs.list())
  local function order(each)
    return (each.rank or {}).rank or each.created
  end
  table.sort(children, function(a, b)
    if (a.forked_at or 0) ~= (b.forked_at or 0) then
      return (a.forked_at or 0) < (b.forked_at or 0)
    end
    return order(a) < order(b)
  end)
  return children
end

---@param traces table<string, table[]> Steps by run.
---@param everything boolean Whether every step gets a row.
---@return shepherd.Row[]
function M.rows(root, traces, everything)
  local rows = {}
  local function add(run, rail, corner)
    local steps, children = traces[run.id] or {}, M.children(run)
    local digits = #tostring(math.max(#steps - 1, 10))
    local function branch_before(n)
      while children[1] and (children[1].forked_at or 0) < n do
        add(table.remove(children, 1), rail .. "│ ", rail .. "├─")
      end
    end
    rows[#rows + 1] = heading(run, corner)
    for _, step in ipairs(everything and steps or M.notable(steps)) do
      if step.run == run.id or run == root then
        branch_before(step.n)
        rows[#rows + 1] = step_row(run, step, rail, digits)
      end
    end
    branch_before(math.huge)
    rows[#rows + 1] = ending(run, rail)
  end
  add(root, "", "")
  return rows
end

return M
