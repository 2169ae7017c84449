import json
import subprocess
import sys
from pathlib import Path

from tests.kit.folders import write
from tests.kit.scripts import bash


def test_the_runner_counts_scripted_pairs_with_and_without_a_supervisor(tmp_path):
    first = [bash("sed -i '1s/$/a/' f")]
    seconds = {"apart": "sed -i '3s/$/b/' f", "clash": "sed -i '1s/$/b/' f", "hopeless": "true"}
    for name, command in seconds.items():
        scripts = [first, [bash(command), {"text": "Done."}] * 2]
        task = {
            "prompts": ["Add a.", "Add b."],
            "check": "grep a f && grep b f",
            "scripts": scripts,
        }
        write(tmp_path / name, {"project/f": "1\n2\n3\n", "pair.json": json.dumps(task)})
    command = [sys.executable, "-m", "bench.pairs", tmp_path, "--scripted"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).splitlines()
    assert lines[1:] == [
        "Without a supervisor: 1 of 3 (33%); failed: ['clash', 'hopeless']",
        "With a supervisor: 2 of 3 (67%); failed: ['hopeless']",
    ]
