-- A user who answers from a queue, and a record of what they were told.
vim.opt.runtimepath:append(vim.env.PLUGIN)
vim.o.swapfile, vim.o.shadafile = false, "NONE"

_G.answers, _G.asked, _G.told, _G.events = {}, {}, {}, {}

vim.notify = function(message, level)
  table.insert(_G.told, { message, level or vim.log.levels.INFO })
end

vim.ui.input = function(options, done)
  table.insert(_G.asked, options.prompt)
  done(table.remove(_G.answers, 1))
end

vim.ui.select = function(items, options, done)
  local wanted, labels =
    table.remove(_G.answers, 1), vim.tbl_map(options.format_item or tostring, items)
  table.insert(_G.asked, options.prompt .. "\n" .. table.concat(labels, "\n"))
  for index, label in ipairs(labels) do
    if wanted and label:find(wanted, 1, true) then
      return done(items[index], index)
    end
  end
  done(nil)
end

vim.api.nvim_create_autocmd("User", {
  pattern = "Shepherd*",
  callback = function(event)
    table.insert(_G.events, event.match)
  end,
})
