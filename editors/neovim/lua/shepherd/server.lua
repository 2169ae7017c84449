--- The connection: one server for the editor, with a workspace folder for each project.
local config = require("shepherd.config")
local flow = require("shepherd.flow")

local M = {}

-- Every change sends the whole text, so a buffer this large is shown only while it is unsaved.
local LARGE = 4 * 1024 * 1024

local client ---@type vim.lsp.Client?
local waiting ---@type function[]? Those who wait for the server to start.
local pending = {} ---@type table<function, true> Those who wait for an answer.
local crashed = false

function M.is_file(buf)
  return vim.api.nvim_buf_is_loaded(buf)
    and vim.bo[buf].buftype == ""
    and vim.startswith(vim.api.nvim_buf_get_name(buf), "/")
end

local function project_above(folder)
  local options = { path = folder, upward = true, stop = vim.uv.os_homedir() }
  return vim.fs.dirname(vim.fs.find({ ".shepherd", ".git" }, options)[1])
end

--- The folder in which a run from this buffer starts.
function M.root(buf)
  local cwd = vim.fn.getcwd()
  if not M.is_file(buf) then
    local folder = vim.b[buf].shepherd_folder
    return folder and vim.uri_to_fname(folder) or project_above(cwd) or cwd
  end
  local folder = vim.fs.dirname(vim.api.nvim_buf_get_name(buf))
  local in_cwd = cwd ~= "/" and cwd ~= vim.uv.os_homedir() and vim.fs.relpath(cwd, folder)
  return project_above(folder) or in_cwd and cwd or folder
end

--- Neovim 0.12 decodes JSON's null as `vim.NIL`, which is true.
local function plain(value)
  if type(value) == "table" then
    local list = vim.islist(value)
    for key, each in pairs(value) do
      if not (list and each == vim.NIL) then
        value[key] = plain(each)
      end
    end
  elseif value == vim.NIL then
    return nil
  end
  return value
end

local function route(module, name)
  return function(_, params, context)
    return require("shepherd." .. module)[name](plain(params), context)
  end
end

local function attach(buf)
  if not client or not M.is_file(buf) or vim.lsp.buf_is_attached(buf, client.id) then
    return
  end
  local size = vim.api.nvim_buf_get_offset(buf, vim.api.nvim_buf_line_count(buf))
  if vim.bo[buf].modified or (size < LARGE and not vim.bo[buf].binary) then
    vim.lsp.buf_attach_client(buf, client.id)
  end
end

--- A buffer that is behind its file would be taken for the user's edit. Neovim itself looks only
--- now and then, and never at hidden buffers.
local function reload(buf)
  local autoread = vim.bo[buf].autoread
  if
    M.is_file(buf)
    and not vim.bo[buf].modified
    and (autoread or autoread == nil and vim.go.autoread)
  then
    vim.cmd("silent! checktime " .. buf)
  end
end

--- Make what the server knows of the buffers true.
function M.catch_up()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    reload(buf)
    attach(buf)
  end
end

--- An accept in a terminal changes a run and its files together.
local function run_changed(_, run)
  local runs = require("shepherd.runs")
  if not runs.is_live(runs.update(plain(run))) then
    require("shepherd.chat.streams").forget(run.id)
    M.catch_up()
  end
end

local function release()
  local released = waiting or {}
  waiting = nil
  for _, done in ipairs(released) do
    done()
  end
end

local function load_runs()
  flow.spawn(function()
    local ok, failure = pcall(function()
      local found = M.send("shepherd/runs", vim.empty_dict())
      require("shepherd.runs").load(found)
      for _, run in ipairs(found) do
        if require("shepherd.runs").is_live(run) and not run.attempt_of then
          require("shepherd.answers").expect(run)
        end
      end
    end)
    release()
    if not ok then
      error(failure, 0)
    end
  end)
end

local function on_exit(code, signal, id)
  if not client or client.id ~= id then
    return
  end
  client, crashed = nil, code ~= 0 or (signal ~= 0 and signal ~= 15)
  local message = "The server has ended. The next :Shepherd command starts it again."
  if crashed and not next(pending) and #(waiting or {}) == 0 then
    flow.say(message, vim.log.levels.WARN)
  end
  for done in pairs(pending) do
    done({ message = message })
  end
  release()
  require("shepherd.runs").clear()
  require("shepherd.inline").clear()
end

--- Run lenses are the only ones asked for, and Neovim draws none unless told to.
local function show_lenses(_, buf)
  local name = vim.api.nvim_buf_get_name(buf)
  if not (name:match("shepherd[^/]*/tasks%.py$") or name:match("shepherd[^/]*/tasks/.*%.py$")) then
    return
  elseif vim.lsp.codelens.enable then
    return vim.lsp.codelens.enable(true, { bufnr = buf })
  end
  local function refresh()
    vim.lsp.codelens.refresh({ bufnr = buf })
  end
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave" }, {
    group = vim.api.nvim_create_augroup("shepherd.lenses." .. buf, {}),
    buffer = buf,
    callback = refresh,
  })
  refresh()
end

--- What a code action or a lens does. These go through the plugin, which follows the run.
local function action(module, name)
  return function(command)
    flow.spawn(require("shepherd." .. module)[name], plain(command.arguments[1]), command.command)
  end
end

local function start(root)
  local id = vim.lsp.start({
    name = "shepherd",
    cmd = config.cmd,
    root_dir = root,
    init_options = {
      hints = false,
      lenses = false,
      hover = false,
      prompts = true,
      writeClosedFiles = true,
      detach = true,
    },
    handlers = {
      ["shepherd/didChangeRun"] = run_changed,
      ["shepherd/didChangeHunks"] = route("inline", "receive"),
      ["shepherd/didStream"] = route("chat.streams", "receive"),
      ["shepherd/didRemoveRuns"] = route("runs", "remove"),
      ["shepherd/didEdit"] = route("edits", "save"),
      ["workspace/applyEdit"] = route("edits", "apply"),
    },
    commands = {
      ["shepherd.ask"] = action("start", "answer"),
      ["shepherd.run"] = action("start", "launch"),
      ["shepherd.accept"] = action("review", "settle"),
      ["shepherd.discard"] = action("review", "settle"),
    },
    on_init = function(started)
      -- Neovim would take `K` from 'keywordprg' in every file for a hover that shows nothing.
      started.server_capabilities.hoverProvider = nil
      -- Buffers are opened to the server just after this callback.
      vim.schedule(load_runs)
    end,
    on_attach = show_lenses,
    on_exit = vim.schedule_wrap(on_exit),
  }, { attach = false })
  client = id and vim.lsp.get_client_by_id(id)
  waiting = client and {}
  vim.iter(vim.api.nvim_list_bufs()):each(attach)
end

local function add_folder(root)
  local folder = { uri = vim.uri_from_fname(root), name = root }
  for _, known in ipairs(client.workspace_folders) do
    if known.uri == folder.uri then
      return false
    end
  end
  table.insert(client.workspace_folders, folder)
  local event = { added = { folder }, removed = {} }
  client:notify("workspace/didChangeWorkspaceFolders", { event = event })
  return true
end

--- The command line's program: the server's command up to its `serve`.
function M.program()
  local at = vim.fn.index(config.cmd, "serve")
  return at > 0 and vim.list_slice(config.cmd, 1, at) or { "shepherd-ls" }
end

function M.installed()
  return vim.fn.executable(config.cmd[1]) == 1
end

function M.client()
  return client
end

--- Show a buffer to the server, which the first file of a project starts.
function M.follow(buf)
  if not M.is_file(buf) then
    return
  end
  local root = project_above(vim.fs.dirname(vim.api.nvim_buf_get_name(buf)))
  if client then
    if root and not waiting and add_folder(root) then
      load_runs()
    end
    attach(buf)
  elseif root and config.autostart and not crashed and M.installed() then
    start(root)
  end
end

--- Wait until the server is up and knows the runs of this buffer's workspace.
function M.connect(buf)
  local root = M.root(buf)
  if not client then
    if not M.installed() then
      flow.refuse(("`%s` is not on PATH. See :help shepherd-install."):format(config.cmd[1]))
    end
    start(root)
  end
  if waiting then
    flow.await(function(done)
      table.insert(waiting, done)
    end)
  end
  if not client then
    flow.refuse("The server did not start. See :checkhealth shepherd.")
  end
  M.catch_up()
  if add_folder(root) then
    require("shepherd.runs").load(M.send("shepherd/runs", vim.empty_dict()))
  end
end

--- Send a request and wait for its result. A refusal ends the command with the server's words.
function M.send(method, params)
  local finish
  local failure, result = flow.await(function(done)
    finish, pending[done] = done, true
    if not (client and client:request(method, params, done)) then
      done({ message = "The server is not running. The next :Shepherd command starts it." })
    end
  end)
  pending[finish] = nil
  local request = failure and type(failure.data) == "table" and plain(failure.data).item
  if request and require("shepherd.consent").ask(request) then
    return M.send(method, params)
  end
  return failure and flow.refuse(failure.message) or plain(result)
end

function M.execute(command, argument)
  return M.send("workspace/executeCommand", { command = command, arguments = { argument } })
end

return M
