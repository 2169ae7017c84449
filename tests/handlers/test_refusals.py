"""A refused host, as any editor shows and allows it."""

import pytest

from tests.kit.folders import write
from tests.kit.lsp import until
from tests.kit.scripts import bash

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.mark.parametrize("choice", ["Allow", "Always allow"])
async def test_a_live_run_is_allowed_with_a_code_action(editor, project, site, choice):
    write(project, {"a.txt": "text\n"})
    editor.open("a.txt")
    host = f"127.0.0.1:{site.server_port}"
    fetch = f"curl -s http://{host}/"
    turns = [bash(fetch), bash(f"until {fetch}; do sleep .05; done")]
    run = await editor.command("run", prompt="Fetch", script=turns)
    (warning,) = await until(lambda: editor.diagnostics("a.txt"))
    assert host in warning.message and site.requests == []

    await editor.pick("a.txt", 0, f"{choice} {host}")
    assert (await editor.finished(run))["refused"] == [] and len(site.requests) == 1
    await until(lambda: not editor.diagnostics("a.txt"))
    later = await editor.command("run", command=fetch)
    assert ((await editor.finished(later))["status"] == "done") == (choice == "Always allow")
