"""docs/protocol.md and the server say the same."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from shepherd_ls.handlers.commands import COMMANDS
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.offers import ASK
from shepherd_ls.handlers.protocol.parse import shape
from shepherd_ls.handlers.requests import REQUESTS
from shepherd_ls.handlers.state import editor as notifications
from tests.kit.folders import write

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE, re.M | re.S)[1]


def rows(heading):
    return dict(re.findall(r"^\| `([^`]+)` \| (.*?) \|", section(heading), re.M))


def keys(value):
    """The names in some JSON, nested, without the values."""
    if isinstance(value, dict):
        return {name: keys(each) for name, each in value.items()}
    return keys(value[0]) if value and isinstance(value, list) and type(value[0]) is dict else None


@pytest.mark.parametrize(("heading", "served"), [("Commands", COMMANDS), ("Requests", REQUESTS)])
def test_each_message_is_listed_with_its_fields(heading, served):
    listed = {name: set(cell.strip("`{}").split(", ")) for name, cell in rows(heading).items()}
    assert listed == {
        name: {field + "?" * (not needed) for field, needed in shape(kind).items()}
        for name, (kind, _) in served.items()
    }


def test_options_and_notifications_are_listed():
    options = {k: json.loads(v.strip("`")) for k, v in rows("Initialization options").items()}
    assert options == asdict(arguments.Options())
    sent = {value for name, value in vars(notifications).items() if name.startswith("DID_")}
    assert set(rows("Notifications")) == sent
    assert set(re.findall(r"`(shepherd[./]\w+)`", PAGE)) == {*COMMANDS, *REQUESTS, *sent, ASK}


@pytest.mark.asyncio(loop_scope="session")
async def test_the_examples_have_the_fields_of_real_answers(editor, project):
    write(project, {"a.py": "x = 1\n"})
    run = await editor.propose("echo x = 2 > a.py")
    answers = {
        "A run": run,
        "A document's hunks": await editor.request("hunks", uri=editor.uri("a.py")),
        "A file's preview": await editor.request("preview", run=run["id"], path="a.py"),
    }
    for heading, answer in answers.items():
        example = json.loads(re.search(r"```json\n(.*?)```", section(heading), re.S)[1])
        assert keys(example) == keys(answer), heading
    offered = editor.initialized.capabilities.execute_command_provider.commands
    assert set(offered) == set(rows("Commands"))
