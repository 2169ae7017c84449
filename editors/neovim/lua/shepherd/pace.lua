--- Review commands at any speed. Each takes its turn, and sees what the one before it left.
---
--- While a command about one hunk runs, which takes a moment, later keys wait in Neovim's own
--- typeahead. So they act in the order typed, whether they are ours, motions or text. A command
--- that may take long holds back only our later commands.
local flow = require("shepherd.flow")

local M = {}

local PATIENCE = 5000

local namespace = vim.api.nvim_create_namespace("shepherd.pace")
local queue = {} ---@type { ended?: boolean, start?: function }[]
local jumps = 0

--- Note that a command has moved the cursor. Those that wait then act where it has gone.
function M.jumped()
  jumps = jumps + 1
end

local function finish(turn)
  if not turn.ended then
    turn.ended = true
    table.remove(queue, 1)
    if queue[1] then
      queue[1].start()
    end
  end
end

--- Wait for the earlier commands, and follow the call's lines through their edits.
local function wait_for_turn(turn, call)
  local before, options = jumps, { end_row = call.last - 1, strict = false }
  local mark = vim.api.nvim_buf_set_extmark(call.buf, namespace, call.first - 1, 0, options)
  flow.await(function(done)
    turn.start = done
  end)
  local loaded = vim.api.nvim_buf_is_loaded(call.buf)
  if loaded then
    local found = vim.api.nvim_buf_get_extmark_by_id(call.buf, namespace, mark, { details = true })
    vim.api.nvim_buf_del_extmark(call.buf, namespace, mark)
    if found[1] then
      call.first, call.last = found[1] + 1, math.max(found[1], found[3].end_row) + 1
    end
  end
  if not loaded or (jumps ~= before and not call.ranged) then
    call.buf, call.first, call.last =
      vim.api.nvim_get_current_buf(), vim.fn.line("."), vim.fn.line(".")
    call.shown = vim.b.shepherd_run
  end
end

--- Run `act(call)` in its turn. A question to the user ends the turn: they may never answer.
---@param call shepherd.Call
---@param long? boolean Let the user type meanwhile.
function M.run(act, call, long)
  local turn = {}
  queue[#queue + 1] = turn
  flow.spawn(function()
    if queue[1] ~= turn then
      wait_for_turn(turn, call)
    end
    flow.before_asking(function()
      finish(turn)
    end)
    local ok, failure = pcall(act, call)
    finish(turn)
    if not ok then
      error(failure, 0)
    end
  end)
  if not long then
    vim.wait(PATIENCE, function()
      return turn.ended == true
    end, 2)
  end
end

return M
