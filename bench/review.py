"""Accept and undo of many files through a server: `python -m bench.review`.

The server runs with `writeClosedFiles`, as under both plugins. A time runs from sending the
command to its answer, by when the files are flushed and the step is recorded. Of each eleven
files one is added, one is deleted and the others are edited; twenty share a folder.
"""

from __future__ import annotations

from pathlib import Path
from statistics import median

from bench.client import Client
from bench.figures import heading, row, seconds, span
from bench.scratch import scratch

SIZES = (100, 1000)
ROUNDS = 3
CHANGE = """
import pathlib
for n, path in enumerate(sorted(pathlib.Path().glob("*/*.py"))):
    if n % 10 == 0:
        path.unlink()
        path.with_suffix(".txt").write_text(f"notes {n}\\n")
    else:
        path.write_text(path.read_text().replace("value_20 ", "changed_20 "))
"""


def contents(root: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in root.glob("*/*")}


def measure(root: Path, files: int) -> None:
    for n in range(files * 10 // 11):
        path = root / f"package{n // 20}" / f"module{n}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{line} = {n}\n" for line in range(40)))
    before = contents(root)
    times: dict[str, list[float]] = {"accept": [], "undo": []}
    with Client(root, options={"writeClosedFiles": True, "hints": False}) as client:
        run = client.finished(client.command("run", command=["python3", "-c", CHANGE]))
        hunks = [file["hunks"][0]["id"] for file in run["files"][:9]]
        one = median(
            seconds(lambda hunk=hunk: client.command("accept", run=run["id"], hunk=hunk))
            for hunk in hunks
        )
        for _ in hunks:
            client.command("undo")
        used = client.processor_time()
        for _ in range(ROUNDS):
            for name, taken in times.items():
                taken.append(seconds(lambda name=name: client.command(name, run=run["id"])))
                if (contents(root) == before) != (name == "undo"):
                    raise SystemExit(f"After {name}, the files are not what they should be.")
        used = (client.processor_time() - used) / (2 * ROUNDS)
    count, slowest = len(run["files"]), max(map(median, times.values()))
    medians = (span(median(each)) for each in times.values())
    row(f"{count:,}", *medians, span(slowest / count), span(used), span(one))


def measure_all(folder: Path) -> None:
    columns = "Files", "Accept all", "Undo", "Per file", "Server's CPU", "Accept one hunk"
    heading("Review at size", *columns)
    for files in SIZES:
        measure(folder / f"project{files}", files)


if __name__ == "__main__":
    with scratch() as place:
        measure_all(place)
