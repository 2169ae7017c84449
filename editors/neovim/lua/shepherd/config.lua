---@class shepherd.Config
---@field cmd string[] How to start the server.
---@field autostart boolean Start it when a file of a project is opened.
---@field inline boolean Draw hunks in files.
---@field notify boolean Say when a run ends or waits.
---@field signs { add: string, change: string, delete: string, conflict: string }
---@field keys table<string, string|false>|false The keys of a review.
return {
  cmd = { "shepherd-ls", "serve" },
  autostart = true,
  inline = true,
  notify = true,
  signs = { add = "+", change = "~", delete = "-", conflict = "!" },
  keys = {
    accept = "<LocalLeader>y",
    discard = "<LocalLeader>d",
    amend = "<LocalLeader>e",
    comment = "<LocalLeader>c",
    redo = "<LocalLeader>r",
    why = "<LocalLeader>w",
    undo = "<LocalLeader>u",
    next = "]h",
    prev = "[h",
  },
}
