import runpy
from pathlib import Path

from tests.kit.scripts import play

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "editors/vscode/scripts/records.py")


def test_the_extensions_types_are_those_of_the_server():
    cure = "Run `python editors/vscode/scripts/records.py`."
    assert SCRIPT["TARGET"].read_text() == SCRIPT["render"](), cure


def test_real_json_has_the_fields_that_the_types_name(ws):
    run = play(ws, "echo a >a")
    shown = run.to_json()
    summary = run.summary()
    (file,) = summary.files
    pairs = (
        (summary, shown),
        (file, shown["files"][0]),
        (file.hunks[0], shown["files"][0]["hunks"][0]),
    )
    for record, values in pairs:
        fields = SCRIPT["fields_of"](type(record))
        assert {name for name in fields if not name.endswith("?")} == set(values)
