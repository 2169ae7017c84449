if vim.g.loaded_shepherd then
  return
end
vim.g.loaded_shepherd = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("Shepherd needs Neovim 0.11 or newer.", vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command("Shepherd", function(call)
  require("shepherd.command").execute(call)
end, {
  nargs = "*",
  range = true,
  desc = "Run agents and review their proposals",
  complete = function(lead, line, column)
    return require("shepherd.command").complete(lead, line:sub(1, column))
  end,
})

local function plug(modes, name, keys, description)
  local options = { desc = "Shepherd: " .. description, silent = true }
  vim.keymap.set(modes, ("<Plug>(shepherd-%s)"):format(name), keys, options)
end

for name, line in pairs({
  ["accept-all"] = "accept all",
  ["accept-file"] = "accept file",
  ["accept-next"] = "accept --next",
  ["discard-all"] = "discard all",
  ["discard-file"] = "discard file",
  ["discard-next"] = "discard --next",
  ["follow-up"] = "follow-up",
  amend = "amend",
  comment = "comment",
  diff = "diff",
  next = "next",
  prev = "prev",
  redo = "redo",
  review = "review",
  runs = "runs",
  toggle = "toggle",
  trace = "trace",
  try = "try",
  undo = "undo",
  why = "why",
}) do
  plug("n", name, ("<Cmd>Shepherd %s<CR>"):format(line), line)
end

for _, name in ipairs({ "chat", "new", "run", "edit", "ask", "accept", "discard" }) do
  plug("n", name, ("<Cmd>Shepherd %s<CR>"):format(name), name)
  plug("x", name, (":Shepherd %s<CR>"):format(name), name .. " on the selection")
end

plug({ "o", "x" }, "hunk", function()
  require("shepherd.places").select_hunk()
end, "the hunk's lines")

local group = vim.api.nvim_create_augroup("shepherd", {})

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufFilePost", "BufWritePost" }, {
  group = group,
  callback = function(event)
    require("shepherd.server").follow(event.buf)
  end,
})

vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = { "ShepherdRunChanged", "ShepherdRunEnded" },
  callback = function(event)
    require("shepherd.allow").announce(event.data, event.match == "ShepherdRunEnded")
  end,
})

for view, pattern in pairs({ trace = "shepherd://trace/*", preview = "shepherd://preview/*" }) do
  vim.api.nvim_create_autocmd("BufReadCmd", {
    group = group,
    pattern = pattern,
    callback = function(event)
      require("shepherd." .. view).read(event.buf)
    end,
  })
end

-- A plugin manager may load this file after the first buffers were read.
vim.schedule(function()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buf) and vim.api.nvim_buf_get_name(buf) ~= "" then
      require("shepherd.server").follow(buf)
    end
  end
end)
