import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from shepherd_ls.handlers.apply.textedits import text_edits
from shepherd_ls.handlers.protocol.client import Client
from tests.kit.lsp import HELIX, TEXT_ONLY, VSCODE, offset

texts = st.lists(st.sampled_from(["a", "é", "😀", "\f", "\r", "\n", "\n", "\r\n"])).map("".join)


@given(texts, texts, st.sampled_from([VSCODE, HELIX, TEXT_ONLY]))
def test_the_edits_turn_one_text_into_the_other(text, goal, behaviour):
    client = Client(encoding=behaviour.encoding, cr_ends_lines=behaviour.cr_ends_lines)
    result = text
    for edit in reversed(text_edits(text, goal, client)):
        start, end = (offset(text, each, behaviour) for each in (edit.range.start, edit.range.end))
        result = result[:start] + edit.new_text + result[end:]
    assert result == goal


def test_the_server_starts_without_the_runtimes_heavy_parts():
    code = "import sys, shepherd_ls.server; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"pygit2", "pydantic", "anthropic", "rich", "typer", "pathspec", "watchfiles"}
    assert not {*heavy, "shepherd_ls.runtime.workspace"} & set(loaded.stdout.split())
