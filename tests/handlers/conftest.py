import os
from contextlib import AsyncExitStack

import pytest_asyncio

from tests.kit.lsp import VSCODE, editing


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def editors(tmp_path_factory):
    """One server for each kind of editor: starting one costs more than most of these tests."""
    home = tmp_path_factory.mktemp("editors").resolve()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "SHEPHERD_LS_HOME": str(home / "stores")}
    started = {}
    async with AsyncExitStack() as stack:

        async def get(behaviour, options):
            key = behaviour.name, repr(options)
            if key not in started:
                editor = editing(home, behaviour, folders=[], options=options, env=env)
                started[key] = await stack.enter_async_context(editor)
            return started[key], env["SHEPHERD_LS_HOME"]

        yield get


@pytest_asyncio.fixture(loop_scope="session")
async def editor_like(editors, project, home, monkeypatch):
    """Gives an editor on `project`. This process then uses the same stores as its server."""
    used = []

    async def get(behaviour=VSCODE, root=project, **options):
        editor, stores = await editors(behaviour, options)
        monkeypatch.setenv("SHEPHERD_LS_HOME", stores)
        editor.enter(root)
        used.append(editor)
        return editor

    yield get
    for editor in used:
        await editor.leave()


@pytest_asyncio.fixture(loop_scope="session")
async def editor(editor_like):
    return await editor_like()
