--- Starting a run: a prompt or a task, its arguments, its supervision, and the user's context.
local answers = require("shepherd.answers")
local flags = require("shepherd.flags")
local flow = require("shepherd.flow")
local form = require("shepherd.form")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local text = require("shepherd.text")

local M = {}

M.FLAGS = {
  ["best-of"] = "number",
  ["max-bytes"] = "number",
  agent = "text",
  arg = "pairs",
  bind = "pairs",
  check = "text",
  effect = "list",
  guard = "text",
  image = "list",
  model = "text",
  pair = "list",
  protect = "list",
  provider = "text",
  script = "list",
  supervise = "text",
  supervisor = "text",
}

local MOST_DIAGNOSTICS = 30

local function folder_of(buf)
  return vim.uri_from_fname(server.root(buf))
end

--- The file, the range, and the errors and warnings in the range or else in the file.
function M.context_of(call)
  if not server.is_file(call.buf) then
    return nil
  end
  local context = { uri = vim.uri_from_bufnr(call.buf), diagnostics = {} }
  if call.ranged then
    local lines = vim.api.nvim_buf_get_lines(call.buf, call.first - 1, call.last, false)
    context.selection =
      { start_line = call.first, end_line = call.last, text = table.concat(lines, "\n") .. "\n" }
  end
  local least = { severity = { min = vim.diagnostic.severity.WARN } }
  for _, each in ipairs(vim.diagnostic.get(call.buf, least)) do
    local inside = not call.ranged or (each.lnum < call.last and each.end_lnum >= call.first - 1)
    if inside and #context.diagnostics < MOST_DIAGNOSTICS then
      table.insert(context.diagnostics, {
        line = each.lnum + 1,
        message = each.message,
        severity = each.severity,
        source = each.source,
      })
    end
  end
  return context
end

function M.images(call)
  return call.flags.image
    and vim.tbl_map(function(path)
      return vim.fn.fnamemodify(vim.fs.normalize(path), ":p")
    end, call.flags.image)
end

--- Take in a run that the user has just started or continued.
function M.follow(run)
  run = runs.update(run)
  runs.choose(run.id)
  form.done()
  answers.expect(run)
  if runs.is_live(run) and not run.waiting then
    flow.say(("started %s · %s"):format(runs.short(run.id), run.title))
  end
  return run
end

function M.launch(argument)
  local buf = vim.api.nvim_get_current_buf()
  argument.folder = argument.folder or folder_of(buf)
  server.connect(buf)
  return M.follow(server.execute("shepherd.run", argument))
end

--- What the task may do, which is what the user agrees to by picking it.
local function grants_of(task)
  local words = vim.tbl_map(function(grant)
    local access = grant.access
    if access == "read-only" and #grant.writable > 0 then
      access = "writes only " .. table.concat(grant.writable, ", ")
    end
    access = access .. (#grant.hidden > 0 and ", hides " .. table.concat(grant.hidden, ", ") or "")
    access = access .. (#grant.hosts > 0 and ", network " .. table.concat(grant.hosts, ", ") or "")
    return grant.folder == "." and access or ("%s: %s"):format(grant.folder, access)
  end, task.grants)
  return #words > 0 and table.concat(words, "; ") or "read-only"
end

local function tasks_in(folder)
  return server.send("shepherd/tasks", { folder = folder })
end

local function find(tasks, name)
  return vim.iter(tasks):find(function(task)
    return task.name:gsub("_", "-") == name:gsub("_", "-")
  end)
end

--- Values go as typed: the server reads them by the parameter's type, and refuses a misfit.
local function ask_value(task, parameter, folder)
  local question = ("%s: %s (%s)"):format(task.name, parameter.name, parameter.type)
  local choices = parameter.choices or parameter.type == "bool" and { "true", "false" }
  if choices then
    local items, default = {}, parameter.default ~= nil and text.value(parameter.default)
    for _, choice in ipairs(choices) do
      local label = text.value(choice)
      table.insert(items, label == default and 1 or #items + 1, { label = label, value = choice })
    end
    return flow.select(question, items).value
  end
  local default = parameter.default ~= nil and text.value(parameter.default)
  return form.ask(default and ("%s [%s]"):format(question, default) or question, {
    optional = not parameter.required,
    argument = function(words)
      return { folder = folder, task = task.name, args = { [parameter.name] = words } }
    end,
  })
end

--- Ask for what the task still needs, and with `everything` for its optional values too.
local function complete(argument, task, everything)
  if task.problems[1] then
    flow.refuse(("%s cannot run. %s"):format(task.name, task.problems[1].message))
  end
  argument.task, argument.args = task.name, argument.args or vim.empty_dict()
  form.check(argument) -- Before the user types more.
  for _, parameter in ipairs(task.parameters) do
    local given = argument.args[parameter.name] ~= nil
    if parameter.name == "prompt" and (parameter.required or task.name == "edit") then
      if not (given or argument.prompt or argument.pair) then
        argument.prompt = form.ask(task.name == "ask" and "Question" or "Prompt")
      end
    elseif not given and (parameter.required or everything) then
      argument.args[parameter.name] = ask_value(task, parameter, argument.folder)
    end
  end
end

local CHECK = "Check command"

local SUPERVISION = {
  {
    label = "With a guard: a step that breaks a rule is reverted",
    ask = function(argument)
      local protect = form.ask("Protected paths (globs, between commas)", { optional = true })
      local limit = form.ask("Most bytes that the changes may reach", {
        optional = true,
        argument = function(words)
          return { guard = { max_bytes = flags.number(words, "The limit") } }
        end,
      })
      argument.guard = {
        protect = protect and vim.split(protect, "%s*,%s*", { trimempty = true }),
        max_bytes = tonumber(limit),
        check = form.ask("Command that must keep passing", { optional = true }),
      }
      if not next(argument.guard) then
        flow.refuse("A guard needs a path, a limit or a command.")
      end
    end,
  },
  {
    label = "With a supervisor: a model watches the steps",
    ask = function(argument)
      argument.supervise = form.ask("What to watch for")
    end,
  },
  {
    label = "Best of N: several attempts, checked and ranked",
    ask = function(argument)
      argument.best_of = tonumber(form.ask("Attempts", {
        default = "3",
        argument = function(words)
          return { best_of = flags.number(words, "Best of N") }
        end,
      }))
      argument.check = argument.check or form.ask(CHECK)
    end,
  },
  {
    label = "Pair: two workers, merged and checked",
    ask = function(argument)
      argument.pair = { form.ask("First worker's prompt"), form.ask("Second worker's prompt") }
      argument.check = argument.check or form.ask(CHECK)
    end,
  },
}

local function pick(argument, tasks)
  local items, width = {}, 0
  for _, task in ipairs(tasks) do
    width = math.max(width, #task.name)
  end
  for _, task in ipairs(tasks) do
    local about = task.problems[1] and task.problems[1].message or task.doc:match("^[^\n]*")
    local name = task.name .. (" "):rep(width - #task.name)
    local label = ("%s  %-12s  %s"):format(name, "[" .. grants_of(task) .. "]", about)
    table.insert(items, task.name == "edit" and 1 or #items + 1, { label = label, task = task })
  end
  local item = flow.select("Run", vim.list_extend(items, SUPERVISION))
  if item.ask then
    item.ask(argument)
  end
  complete(argument, item.task or find(tasks, "edit"), true)
end

local function argument_of(call)
  local given = call.flags
  local several = given["best-of"] or given.pair
  local guard = { protect = given.protect, max_bytes = given["max-bytes"], check = given.guard }
  return {
    folder = folder_of(call.buf),
    context = M.context_of(call),
    images = M.images(call),
    agent = given.agent,
    prompt = call.rest,
    args = given.arg,
    bindings = given.bind,
    provider = given.provider,
    model = given.model,
    guard = next(guard) and guard or nil,
    effects = given.effect,
    supervise = given.supervise,
    supervisor = given.supervisor,
    best_of = given["best-of"],
    pair = given.pair,
    check = given.check or several and form.ask(CHECK) or nil,
    scripts = given.script and vim.tbl_map(flags.script, given.script),
  }
end

--- The first word is a task only if nothing but flags follows it: "edit the README" is a prompt.
function M.run(call)
  local name, after = (call.rest or ""):match("^(%S+)%s*(.*)$")
  local may_be_task = name and not call.ended and (after == "" or vim.startswith(after, "--"))
  local tasks = (may_be_task or not call.rest) and tasks_in(folder_of(call.buf))
  local task = may_be_task and find(tasks, name)
  if task then
    call.flags, call.rest = flags.parse(after, M.FLAGS, call.flags)
  end
  local argument = argument_of(call)
  if task then
    complete(argument, task)
  elseif not call.rest and not argument.pair then
    pick(argument, tasks)
  end
  M.launch(argument)
end

local function shortcut(task, question)
  return function(call)
    local argument = argument_of(call)
    argument.task = task
    argument.prompt = argument.prompt or not argument.pair and form.ask(question) or nil
    M.launch(argument)
  end
end

M.edit = shortcut("edit", "Prompt")
M.ask = shortcut("ask", "Question")

function M.exec(call)
  M.launch({ folder = folder_of(call.buf), command = call.rest or form.ask("Command") })
end

--- `shepherd.ask`: a code action or a lens needs the user's words.
function M.answer(request)
  local argument = request.argument
  if request.field == "args" then
    local task = find(tasks_in(argument.folder), argument.task)
    complete(argument, task or flow.refuse("Save the tasks file first."), true)
  else
    argument[request.field] = form.ask(request.title)
  end
  if request.command == "shepherd.run" then
    M.launch(argument)
  else
    runs.update(server.execute(request.command, argument))
  end
end

--- For completion, which cannot wait for a coroutine. Empty while the server is not up.
function M.known_tasks()
  local client, folder = server.client(), folder_of(vim.api.nvim_get_current_buf())
  local reply = client
    and client.initialized
    and client:request_sync("shepherd/tasks", { folder = folder }, 500)
  return reply and type(reply.result) == "table" and reply.result or {}
end

return M
