"""The language server: its start, its answers to a typing user, and its memory."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from statistics import median, quantiles

from bench.client import Client

_EMPTY = "from pygls.lsp.server import LanguageServer; LanguageServer('empty', '0').start_io()"


def initialize(root: Path) -> tuple[float, float]:
    """Ours and an empty pygls server's, in turns, from the start of the process."""

    def once(command: list[str] | None) -> float:
        began = time.perf_counter()
        with Client(root, command):
            return time.perf_counter() - began

    pairs = [(once(None), once([sys.executable, "-c", _EMPTY])) for _ in range(11)]
    return median(ours for ours, _ in pairs), median(empty for _, empty in pairs)


def keystrokes(root: Path) -> dict[str, float]:
    """The 95th percentiles: 10,000 lines, 200 hunks, and 4 runs that each take 5 steps a second."""
    lines = [f"value_{n} = compute({n})\n" for n in range(10_000)]
    (path := root / "large.py").write_text("".join(lines))
    with Client(root) as client:
        client.open(path, "".join(lines))
        change = ["sed", "-i", "0~50s/compute/derive/", "large.py"]
        client.finished(client.command("run", command=change))
        for n in range(4):
            turn = {"tool": "bash", "input": {"command": f"echo more >>log{n}; sleep 0.2"}}
            client.command("run", prompt="Go.", script=[turn] * 500)
        times: dict[str, list[float]] = {"codeAction": [], "codeLens": []}
        for stroke in range(200):
            lines[5020] = f"typed_{stroke} = 0\n" + "\n" * (stroke // 10)
            method, line = (("codeAction", 49), ("codeLens", None))[stroke % 2]
            took, answer = client.after_keystroke(path, "".join(lines), method, line)
            times[method].append(took)
            assert len(answer) >= (400 if method == "codeLens" else 2), answer
            time.sleep(0.08)
        statuses = [run["status"] for run in client.request("shepherd/runs")]
        assert statuses.count("running") == 4, statuses
    return {method: quantiles(each, n=20)[-1] for method, each in times.items()}


def memory(root: Path, command: str) -> int:
    """The server's peak over two runs, of which the first makes the first snapshot."""
    with Client(root) as client:
        for _ in range(2):
            done = client.finished(client.command("run", command=["sh", "-c", command]))
            assert done["status"] == "done", done
        return client.peak_memory()
