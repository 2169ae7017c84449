--- A run or a step in full, for the output window.
local flow = require("shepherd.flow")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local text = require("shepherd.text")
local tree = require("shepherd.tree")

local M = {}

local function add(lines, words, indent)
  for _, line in ipairs(text.output(words)) do
    lines[#lines + 1] = (indent or "") .. line
  end
  return lines
end

local function section(lines, title, items)
  if #items > 0 then
    vim.list_extend(lines, { "", title })
    for _, item in ipairs(items) do
      add(lines, item, "  ")
    end
  end
end

--- Nothing is left out of these, as the user may approve them.
local function arguments(lines, input)
  for name, value in vim.spairs(input) do
    vim.list_extend(
      lines,
      text.lines(("  %s: %s"):format(name, text.value(value):gsub("\n", "\n    ")))
    )
  end
  return lines
end

--- What a waiting run asks for.
function M.request(waiting)
  return arguments({ text.line(waiting.effect) }, waiting.input)
end

local function each(list, describe)
  return vim.iter(list or {}):map(describe):totable()
end

function M.run(run)
  local lines = { runs.label(run), text.given(run.tokens) }
  if run.result ~= nil and run.result ~= "" then
    add(lines, "\n" .. text.value(run.result))
  end
  section(lines, "Error", { run.error })
  section(
    lines,
    "Waiting for :Shepherd " .. (runs.question(run) and "answer" or "approve or deny"),
    run.waiting and M.request(run.waiting) or {}
  )
  section(lines, "Warnings", run.warnings)
  local files = each(run.files, function(file)
    local change = text.change(file)
    return ("%-9s %s%s"):format(file.state, text.line(file.path), change and "  " .. change or "")
  end)
  if run.left_out > 0 then
    files[#files + 1] = text.count(run.left_out, "ignored file") .. " left out"
  end
  section(lines, "Files", files)
  local attempts = each(run.ranking, function(entry)
    local last = text.output(entry.output or "")
    return ("%s  %s  %s"):format(runs.short(entry.run), tree.rank(entry), last[#last] or "")
  end)
  section(lines, "Attempts", attempts)
  local verdicts = each(server.send("shepherd/trace", { run = run.id }), function(step)
    return step.kind == "verdict" and ("%d  %s: %s"):format(step.n, step.verdict, step.reason)
      or nil
  end)
  section(lines, "Verdicts", verdicts)
  section(lines, ("Not stopped by the %s jail"):format(run.isolation.backend), run.isolation.gaps)
  scratch.show(runs.short(run.id), lines, { run = run, enter = true })
end

function M.step(run, step)
  local lines = {}
  if step.tool == "bash" and type(step.input.command) == "string" then
    add(lines, "$ " .. step.input.command)
  elseif step.input then
    arguments(add(lines, step.tool or ("%s (%s)"):format(step.effect, step.state)), step.input)
  else
    add(lines, step.prompt or step.text or step.cause or tree.step_label(step))
  end
  add(lines, step.output or step.reason or "")
  if step.exit_code then
    lines[#lines + 1] = ("[exit %d]"):format(step.exit_code)
  end
  section(lines, "Result", { step.result ~= nil and text.value(step.result) or nil })
  section(lines, "Files", vim.tbl_map(text.line, step.files))
  section(lines, "Warnings", step.warnings or {})
  local network = each(step.network, function(link)
    return ("%s:%d %s"):format(
      link.host,
      link.port,
      link.allowed and "allowed" or link.cure or "refused"
    )
  end)
  section(lines, "Network", network)
  scratch.show(("%s/%d"):format(runs.short(run.id), step.n), lines, { run = run, enter = true })
end

--- A patch of the run, of a `step` of it, or `against` another run.
function M.patch(run, argument)
  local found = server.send("shepherd/diff", vim.tbl_extend("error", argument, { run = run.id }))
  local lines, title = text.lines(found.text), runs.short(run.id)
  if #lines == 0 then
    flow.refuse("There are no changes to show.")
  end
  title = argument.against and runs.short(argument.against) .. "-" .. title or title
  title = title .. (argument.step and "/" .. argument.step or "")
  scratch.show(title .. ".diff", lines, { run = run, filetype = "diff", enter = true })
end

return M
