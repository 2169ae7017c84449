--- The keys of a conversation.
local box = require("shepherd.chat.box")
local chat = require("shepherd.chat.state")
local flow = require("shepherd.flow")
local pane = require("shepherd.chat.pane")
local preview = require("shepherd.preview")
local render = require("shepherd.chat.render")
local report = require("shepherd.report")
local runs = require("shepherd.runs")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local steer = require("shepherd.steer")

local M = {}

local function run()
  return runs.get(chat.transcript().run) or flow.refuse("Send a first message for that.")
end

--- A subcommand that opens files, and so must not start in one of our windows.
local function elsewhere(line)
  pane.leave()
  vim.cmd("Shepherd " .. line)
end

local function act(action)
  if action.line then
    return elsewhere(action.line)
  elseif action.command == "shepherd.open" then
    return chat.show(runs.get(action.argument.run))
  end
  chat.transcript():follow()
  local argument = vim.deepcopy(action.argument)
  if action.field then
    argument[action.field] = flow.optional(action.title .. ": why? (optional)")
  end
  local result = server.execute(action.command, argument)
  if result.message then
    flow.say(result.message)
  end
  chat.took(result.id and result)
end

--- Open a file where the proposal can be seen. False if there is no such file.
local function open_file(path, line)
  local now = runs.get(chat.transcript().run) or { files = {} }
  local file = vim.iter(now.files):find(function(each)
    return each.path == path
  end)
  local root = server.root(chat.transcript().buf)
  local name = file and preview.target(now, file)
    or vim.fs.abspath(vim.startswith(path, "/") and path or vim.fs.joinpath(root, path))
  if not file and vim.fn.filereadable(name) == 0 then
    return false
  end
  pane.leave()
  vim.cmd("hide edit " .. vim.fn.fnameescape(name))
  vim.fn.cursor(line or file and file.hunks[1] and file.hunks[1].start + 1 or 1, 1)
  return true
end

local function enter(row)
  local path, line = vim.fn.expand("<cWORD>"):match("([%w_./~+-]*[%w_]):?(%d*)")
  if row.action then
    act(row.action)
  elseif row.path then
    return open_file(row.path) or flow.refuse(row.path .. " is not there. d shows the change.")
  elseif row.item.kind == "tool" or not (path and open_file(path, tonumber(line))) then
    chat.transcript():toggle(row.item)
  end
end

local function step_of(row)
  return row.item.step or flow.refuse("Put the cursor on a message or a finished call first.")
end

local function yank_code()
  local rows, at, first = chat.transcript().rows, vim.fn.line("."), nil
  for index, row in ipairs(rows) do
    if row.item == rows[at].item and vim.fn.getline(index):find("^%s*[`~][`~][`~]") then
      if first and first <= at and at <= index then
        vim.fn.setreg(vim.v.register, vim.fn.getline(first + 1, index - 1), "l")
        return flow.say("yanked the code")
      end
      first = not first and index or nil
    end
  end
  flow.refuse("Put the cursor in a code block first.")
end

local function jump(direction)
  return function()
    local rows = chat.transcript().rows
    for index = vim.fn.line(".") + direction, direction > 0 and #rows or 1, direction do
      local heads = rows[index].item.kind == "prompt" and rows[index].chunks[1]
      if heads and heads[2] == "ShepherdYou" then
        vim.cmd("normal! m'")
        return vim.fn.cursor(index, 1)
      end
    end
  end
end

local function stop()
  if not chat.stop_editing() and runs.is_live(run()) then
    chat.took(server.execute("shepherd.stop", { run = run().id }))
  end
end

local function offers()
  local found = chat.transcript():offers()
  act(#found > 0 and flow.select("Do", found, function(each)
    return each.title
  end) or flow.refuse("Nothing waits for you."))
end

local function hop(to)
  return function()
    vim.api.nvim_set_current_win(pane.windows()[to])
  end
end

local function subcommand(name)
  return function()
    elsewhere(("%s --run=%s"):format(name, run().id))
  end
end

local BOTH = {
  { "ga", "Pick from what the run waits for or offers", offers },
  { "go", "Change the agent, model, task or supervision", chat.pick },
  {
    "gi",
    "Attach an image: a file, or the clipboard",
    function()
      chat.attach_image(flow.optional("Image file (empty for the clipboard)", nil, "file"))
    end,
  },
  { "gx", "Drop the attached images and selection", chat.detach },
  {
    "gn",
    "Begin a new conversation",
    function()
      chat.show(nil)
      chat.write()
    end,
  },
  {
    "gr",
    "Go to another run",
    function()
      chat.show(flow.select("Runs", runs.list(), runs.label))
    end,
  },
  { "<C-c>", "Stop the run, or give up editing a prompt", stop },
  { "q", "Close the conversation", pane.close },
}

local TRANSCRIPT = {
  { "<CR>", "Press a button, open a file:line, or unfold a call", enter },
  { "i", "Write in the box", chat.write },
  { "<Tab>", "Go to the box", hop("box") },
  {
    "e",
    "Edit this prompt; sending it forks here",
    function(row)
      chat.edit(row.item.editable and row.item or flow.refuse("Put the cursor on a prompt first."))
    end,
  },
  {
    "f",
    "Fork here",
    function(row)
      local argument = { run = run().id, step = step_of(row) }
      chat.show(runs.update(server.execute("shepherd.fork", argument)))
      chat.write()
    end,
  },
  {
    "r",
    "Revert to here, after asking",
    function(row)
      steer.revert_asking(run(), step_of(row))
      chat.transcript():follow()
    end,
  },
  {
    "d",
    "Show this call's diff, or the run's",
    function(row)
      report.patch(run(), { step = #row.item.files > 0 and row.item.n or nil })
    end,
  },
  { "o", "Review the proposal", subcommand("review") },
  { "t", "Open the trace", subcommand("trace") },
  { "gy", "Yank the code block", yank_code },
  { "[[", "Go to the prompt above", jump(-1) },
  { "]]", "Go to the prompt below", jump(1) },
}

local BOX = {
  { "<CR>", "Send; <C-s> does so in Insert mode too", chat.send },
  { "<Tab>", "Go to the transcript", hop("transcript") },
  {
    "<C-p>",
    "Recall an earlier prompt; <Up> does so in Insert mode",
    function()
      box.recall(1)
    end,
  },
  {
    "<C-n>",
    "Recall a later one",
    function()
      box.recall(-1)
    end,
  },
}

local function map(buf, own)
  local keys = vim.list_extend(vim.list_slice(own), BOTH)
  for _, key in ipairs(keys) do
    vim.keymap.set("n", key[1], function()
      local row = chat.transcript().rows[vim.fn.line(".")]
      flow.spawn(key[3], row or { item = render.item({}) })
    end, { buffer = buf, nowait = true, desc = key[2] })
  end
  vim.keymap.set("n", "g?", function()
    scratch.list_keys(keys)
  end, { buffer = buf, desc = "List the keys" })
end

function M.map(transcript, input)
  map(transcript, TRANSCRIPT)
  map(input, BOX)
  vim.keymap.set({ "n", "i" }, "<C-s>", function()
    flow.spawn(chat.send)
  end, { buffer = input, desc = "Send" })
end

return M
