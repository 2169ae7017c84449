--- The one conversation that is open: which run it shows, and what the next message carries.
local answers = require("shepherd.answers")
local box = require("shepherd.chat.box")
local flags = require("shepherd.flags")
local flow = require("shepherd.flow")
local form = require("shepherd.form")
local pane = require("shepherd.chat.pane")
local render = require("shepherd.chat.render")
local runs = require("shepherd.runs")
local server = require("shepherd.server")
local settings = require("shepherd.chat.settings")
local streams = require("shepherd.chat.streams")
local text = require("shepherd.text")
local transcripts = require("shepherd.chat.transcript")

local M = {}

local WELCOME = [[
## New conversation
Say what to do, and send it with `<C-s>`. The agent works on a private copy: nothing reaches your files until you accept it.

- `@` completes a file's name.
- In Normal mode, `go` picks the agent, model, task and supervision, `gi` attaches an image, and `g?` lists all keys.]]
local MODES = { note = "Note", answer = "Answer", follow_up = "Follow-up", none = "Running" }

local shown ---@type shepherd.Transcript?
local folder ---@type string
local editing ---@type table? The earlier prompt that the box holds.
local sending = false
local first_picks, later_picks = {}, {} ---@type shepherd.Picks, shepherd.Picks
local attached = { images = {} } ---@type { images: string[], context?: table, script?: string }
local clock = assert(vim.uv.new_timer())

M.on_show = function(_transcript, _box) end

function M.transcript()
  return shown
end

function M.is_showing(run)
  return shown ~= nil and shown.run == run and pane.is_here()
end

local function picks()
  return shown.run and later_picks or first_picks
end

local function draft_key()
  return (shown.run or folder) .. (editing and ":" .. editing.n or "")
end

local function extras()
  local words, selection = settings.titles(picks()), (attached.context or {}).selection
  if selection then
    local name = vim.fs.basename(vim.uri_to_fname(attached.context.uri))
    words[#words + 1] = ("%s:%d-%d"):format(name, selection.start_line, selection.end_line)
  end
  words[#words + 1] = #attached.images > 0 and text.count(#attached.images, "image") or nil
  return table.concat(words, " · ")
end

local function label()
  local run, talk = runs.get(shown.run), shown.run and shown.talk
  local ticking = run and talk and run.status == "running"
  local seconds = talk and talk.elapsed + (ticking and (vim.uv.now() - shown.asked) / 1000 or 0)
  local who = run and (run.agent ~= "builtin" and run.agent or run.model) or ""
  pane.label({
    title = run and (text.given(run.standing) or run.title) or "Shepherd",
    state = who,
    cost = run and run.tokens or "",
    time = seconds and text.duration(seconds) or "",
    mode = editing and "Edit: sending forks" or talk and MODES[talk.mode] or "Prompt",
    extras = sending and "sending…" or extras(),
    placeholder = talk and talk.placeholder or "What should the agent do?",
  })
  clock:stop()
  if ticking and pane.windows() then
    clock:start(1000, 0, vim.schedule_wrap(label))
  end
end

local function welcome(transcript)
  local tail = { render.item({ kind = "text", text = WELCOME }) }
  transcript:take({ items = {}, tail = tail, mode = "follow_up" })
  local offered = server.send("shepherd/choices", { folder = folder })
  if offered.problem and not offered.trust then
    tail[2] = render.item({ kind = "trouble", tone = "warn", title = "Set up a model" })
    tail[2].text = offered.problem
  end
  tail[#tail + 1] = offered.trust
  settings.preselect(first_picks, folder)
  if shown == transcript then
    transcript:draw()
  end
end

local function refresh()
  if shown.run then
    shown:refresh()
  else
    flow.spawn(welcome, shown)
  end
end

--- Show a run, or with none a new conversation. The cursor stays where it is.
---@param place? string The folder of a new conversation, if not the last one's.
function M.show(run, place)
  local old, id = shown, run and run.id
  folder = run and run.folder or place or folder
  if not (old and old.run == id and vim.api.nvim_buf_is_loaded(old.buf)) then
    shown, editing, later_picks = transcripts.new(id, label), nil, {}
  end
  if id then
    runs.choose(id)
  end
  box.turn_to(draft_key())
  local input = box.buffer()
  vim.b[shown.buf].shepherd_folder, vim.b[input].shepherd_folder = folder, folder
  vim.b[input].shepherd_run = id
  M.on_show(shown.buf, input)
  local reopened = not pane.is_here()
  pane.open(shown.buf, input)
  if old and old ~= shown then
    pcall(vim.api.nvim_buf_delete, old.buf, { force = true })
  elseif reopened then
    shown:follow()
  end
  pcall(vim.api.nvim_buf_set_name, shown.buf, "shepherd://chat/" .. (id or "new"))
  vim.api.nvim_create_autocmd({ "TextChanged", "TextChangedI", "TextChangedP" }, {
    group = vim.api.nvim_create_augroup("shepherd.chat.box", {}),
    buffer = input,
    callback = label,
  })
  label()
  refresh()
end

function M.write()
  vim.api.nvim_set_current_win(pane.windows().box)
  vim.cmd("startinsert!")
end

--- Take in what a command gave: a run, or nothing.
function M.took(run)
  if run then
    runs.update(run)
  end
  refresh()
end

---@param more { context?: table, script?: string }
function M.attach(more)
  attached = vim.tbl_extend("force", attached, more)
  label()
end

function M.attach_image(path)
  local image = box.image(path)
  form.check({ folder = folder, images = { image } })
  table.insert(attached.images, image)
  label()
end

function M.detach()
  attached = { images = {} }
  label()
end

function M.pick()
  local run = runs.get(shown.run)
  local now = run and { agents = run.agent, models = run.model, tasks = (shown.talk or run).task }
  settings.pick(picks(), folder, now)
  label()
end

function M.edit(item)
  editing = item
  box.turn_to(draft_key())
  if box.text() == "" then
    box.set(item.text)
  end
  label()
  M.write()
end

--- False if no prompt was being edited.
function M.stop_editing()
  local was = editing
  if was and box.text() == was.text then
    box.set("")
  end
  editing = nil
  box.turn_to(draft_key())
  label()
  return was ~= nil
end

local function message(words)
  local argument = settings.options(picks())
  argument.images = attached.images[1] and attached.images
  if attached.script then -- It stands in for any agent.
    argument.script, argument.agent = flags.script(attached.script), nil
  end
  if editing then
    local fork = { run = shown.run, step = editing.n, prompt = words, replace = true }
    return "shepherd.fork", vim.tbl_extend("force", argument, fork)
  end
  argument.context = attached.context
  if shown.run then
    return "shepherd.say", vim.tbl_extend("force", argument, { run = shown.run, text = words })
  end
  argument.folder = folder
  if argument.pair then
    argument.pair = { words, argument.pair[2] }
  elseif words:find("%S") then
    argument.prompt = words
  end
  return "shepherd.run", argument
end

--- The words leave the box only once the server has taken them.
function M.send()
  local words, key, from = box.text(), draft_key(), shown
  local has_task = picks().tasks and (shown.run or picks().tasks.title ~= "edit")
  if sending or not (words:find("%S") or has_task or attached.images[1] and shown.run) then
    return
  end
  local command, argument = message(words)
  sending = true
  label()
  local taken, run = pcall(function()
    server.connect(box.buffer())
    return server.execute(command, argument)
  end)
  sending = false
  if not taken then
    label()
    error(run, 0)
  end
  box.sent(key, words)
  form.done()
  attached, later_picks = { images = {} }, {}
  run = runs.update(run)
  answers.expect(run)
  if shown == from and pane.is_here() then
    local rest = box.text()
    if run.id ~= shown.run then -- What was typed meanwhile goes along to the new run.
      box.set("")
      M.show(run)
      box.set(rest)
    end
    shown:follow()
    refresh()
  end
  label()
end

runs.watch(function(run)
  if
    shown
    and pane.windows()
    and (shown.run and (run.id == shown.run or run.attempt_of == shown.run))
  then
    refresh()
  end
end)
streams.listen(function(run)
  if shown and shown.run == run and shown.talk and pane.windows() then
    shown:draw()
  end
end)

local group = vim.api.nvim_create_augroup("shepherd.chat", {})

vim.api.nvim_create_autocmd("WinResized", {
  group = group,
  callback = function()
    if shown and pane.windows() then
      shown:draw()
    end
  end,
})
vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = "ShepherdRunRemoved",
  callback = function(event)
    if M.is_showing(event.data.id) then
      M.show(nil)
    end
  end,
})

return M
