--- What live runs have streamed since their last step. It is held for every run, so that a
--- conversation which opens in mid-step has that step from its beginning.
local M = {}

local MOST = 64000

local held = {} ---@type table<string, { after: integer, kind: string, text: string }[]>
local listener = function(_) end

function M.listen(callback)
  listener = callback
end

--- `shepherd/didStream`
function M.receive(piece)
  local pieces = held[piece.run] or {}
  -- The step before may not have been drawn yet. No earlier one is needed.
  local last = pieces[#pieces]
  if last and last.after ~= piece.after then
    pieces = M.since(piece.run, last.after)
  end
  if last and last.after == piece.after and last.kind == piece.kind then
    last.text = (last.text .. piece.text):sub(piece.kind == "output" and -MOST or 1)
  else
    pieces[#pieces + 1] = piece
  end
  held[piece.run] = pieces
  listener(piece.run)
end

function M.since(run, settled)
  return vim.tbl_filter(function(piece)
    return piece.after >= settled
  end, held[run] or {})
end

function M.forget(run)
  held[run] = nil
end

return M
