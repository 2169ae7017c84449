--- Trying a command on what an accept would write, in a terminal of its own.
local flow = require("shepherd.flow")
local runs = require("shepherd.runs")
local scope = require("shepherd.scope")
local scratch = require("shepherd.scratch")
local server = require("shepherd.server")
local target = require("shepherd.target")

local M = {}

--- The text of the unsaved buffers, by the paths that a run in `root` has for them.
local function unsaved(root)
  local texts = vim.empty_dict()
  root = vim.fn.resolve(root)
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if server.is_file(buf) and vim.bo[buf].modified then
      local name = vim.fn.resolve(vim.api.nvim_buf_get_name(buf))
      local beside = vim.fs.relpath(vim.fs.dirname(root), name)
      local path = vim.fs.relpath(root, name) or beside and "../" .. beside
      local ending = ({ dos = "\r\n", mac = "\r" })[vim.bo[buf].fileformat] or "\n"
      if path then
        texts[path] = table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), ending)
          .. (vim.bo[buf].endofline and ending or "")
      end
    end
  end
  return texts
end

--- A global in capitals is kept in the |shada| file, so the command outlasts the editor.
local function command_for(root, given)
  local known = vim.g.SHEPHERD_TRY or {}
  known[root] = given or flow.input("Command to try in the proposal", known[root])
  vim.g.SHEPHERD_TRY = known
  return known[root]
end

local function in_terminal(run, argv, command, ended)
  local buf = vim.api.nvim_create_buf(false, true)
  local win = scratch.present(buf, math.floor(vim.o.lines * 0.4), run)
  local job = vim.api.nvim_win_call(win, function()
    local started = vim.fn.jobstart(argv, {
      term = true,
      on_exit = function(_, code)
        ended()
        -- One that was closed, or replaced by the next, has nothing to say.
        if vim.api.nvim_buf_is_loaded(buf) then
          local outcome = code == 130 and "stopped" or "exit " .. code
          flow.say(("%s · %s"):format(outcome, command), code ~= 0 and vim.log.levels.WARN or nil)
        end
      end,
    })
    vim.cmd("normal! G") -- From the last line, the window follows the output.
    return started
  end)
  vim.bo[buf].bufhidden = "wipe"
  local title = (" Try in %s: %s"):format(runs.short(run.id), command):gsub("%%", "%%%%")
  vim.wo[win][0].statusline = title:gsub("%c", " ")
    .. "%<%=in here, i types, CTRL-C stops, q closes "
  vim.keymap.set("n", "<C-c>", function()
    pcall(vim.api.nvim_chan_send, job, "\3")
  end, { buffer = buf, desc = "Stop the command" })
end

function M.try(call)
  local run, hunks
  if call.ranged or call.flags.hunk then
    run, hunks = scope.hunks(call)
  end
  run = run or target.proposal(call)
  local root = vim.uri_to_fname(run.folder)
  local command, file = command_for(root, call.rest), vim.fn.tempname()
  local argv = vim.list_extend(server.program(), { "-C", root, "try", run.id, "--tty" })
  if call.flags.step then
    vim.list_extend(argv, { "--step", tostring(call.flags.step) })
  else
    vim.fn.writefile({ vim.json.encode(unsaved(root)) }, file)
    vim.list_extend(argv, { "--merged", "--buffers", file })
  end
  for _, hunk in ipairs(hunks or {}) do
    vim.list_extend(argv, { "--hunk", hunk.id })
  end
  in_terminal(run, vim.list_extend(argv, { "--", "sh", "-c", command }), command, function()
    os.remove(file)
  end)
end

return M
