"""Pass rates of two workers on one codebase, with and without a supervisor.

    python -m bench.pairs FOLDER [--model ID] [--scripted]

Each sub-folder of FOLDER holds `project/` and a `pair.json`:

    {"prompts": ["...", "..."], "check": "pytest -q", "grade": "optional, else the check"}

Without a supervisor, each worker runs alone and their changes are merged. With one, they run as a
`Pair`, which may run the check. Both results are judged by `grade`. With `--scripted`, the two
lists of turns under `scripts` stand in for the model.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import shepherd_ls as sp


def passes(folder: Path, model: str | None, *, scripted: bool, supervised: bool) -> bool:
    task = json.loads((folder / "pair.json").read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHEPHERD_LS_HOME"] = f"{scratch}/stores"
        project = shutil.copytree(folder / "project", f"{scratch}/project", symlinks=True)
        with sp.open(project) as ws:
            if scripted:
                providers = [sp.Scripted(turns) for turns in task["scripts"]]
            else:
                providers = [ws.provider(model), ws.provider(model)]
            if supervised:
                run = ws.run(meta=sp.Pair(task["prompts"], task["check"], providers))
            else:
                run, other = (
                    ws.start(prompt=prompt, provider=provider)
                    for prompt, provider in zip(task["prompts"], providers, strict=True)
                )
                try:
                    run.wait().merge(other.wait())
                except sp.ConflictError:
                    return False
            return run.try_(["bash", "-c", task.get("grade", task["check"])]).exit_code == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="default: that of the settings")
    parser.add_argument("--scripted", action="store_true", help="play each pair's own scripts")
    options = parser.parse_args()
    folders = sorted(path.parent for path in options.folder.glob("*/pair.json"))
    if not folders:
        parser.error(f"No sub-folder of {options.folder} has a pair.json.")
    if options.scripted:
        print("The workers are scripted, so these rates say nothing of any model.")
    for label, supervised in (("Without a supervisor", False), ("With a supervisor", True)):
        try:
            failed = [
                folder.name
                for folder in folders
                if not passes(
                    folder, options.model, scripted=options.scripted, supervised=supervised
                )
            ]
        except sp.ShepherdError as error:
            parser.exit(2, f"{error}\n")
        passed = len(folders) - len(failed)
        print(
            f"{label}: {passed} of {len(folders)} ({passed / len(folders):.0%}); failed: {failed}"
        )


if __name__ == "__main__":
    main()
