"""How much of a fork's first request a real KV cache already holds.

    python -m bench.cache MODEL.gguf

Needs `llama-server` on PATH; `bench/llama/to_gguf.py` makes a small model. A model that small
cannot call tools, so a script chooses the turns. Each request still goes through the SDK to the
server, and the counts are the server's own.
"""

from __future__ import annotations

import argparse
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import shepherd_ls as sp
from shepherd_ls.runtime.providers.anthropic import MessagesApi
from shepherd_ls.runtime.settings import Settings

STEPS = (50, 25, 10)  # Latest first: the server has one slot, and a fork overwrites its tail.
GUIDANCE = "Try another way: keep the old names, and add a test for the empty case."


class Measured:
    """Sends each request to the server, and answers with the script's turn and the real counts."""

    model = "local"

    def __init__(self, url: str, turns: list[dict]) -> None:
        settings = Settings(base_url=url, max_output_tokens=1, thinking=False)
        self._server, self._script = MessagesApi(settings, self.model), sp.Scripted(turns)

    def complete(self, request: sp.Request, stream: sp.Stream) -> sp.Reply | None:
        turn = self._script.complete(request, sp.Stream())
        return turn and replace(turn, usage=self._server.complete(request, stream).usage)


@contextmanager
def llama(model: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    template = Path(__file__).parent / "llama" / "tools.jinja"
    options = f"--host 127.0.0.1 --port {port} -t 1 -c 8192 -np 1 --temp 0 --offline --no-ui"
    command = ["llama-server", "-m", model, *options.split(), "--chat-template-file", template]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        else:
            raise SystemExit(f"llama-server could not load {model}.")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def measure(url: str, project: Path, backend: str) -> None:
    commands = (f'echo "case {n} in $PWD" >>notes.txt; tail -1 notes.txt' for n in range(51))
    turns = [{"tool": "bash", "input": {"command": command}} for command in commands]
    with sp.open(project) as ws:
        run = ws.run(prompt="Keep notes on each case.", provider=Measured(url, turns))
        if run.status != "done":
            raise SystemExit(run.error)
        steps = [step.n for step in run.trace if step.kind == "tool"]
        for step in STEPS:
            cells = []
            for prompt in (None, GUIDANCE):
                fork = run.fork(steps[step - 1], prompt, provider=Measured(url, [{"text": "Ok."}]))
                usage = fork.to_json()["usage"]
                total = usage["input"] + usage["cache_read"] + usage["cache_write"]
                cells.append(f"{usage['cache_share']:.2%} of {total:,}")
            print(f"| {backend} | {step} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a GGUF file")
    model = parser.parse_args().model
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        del os.environ[name]
    print("| Backend | Fork after tool step | Unguided | Guided |\n|---|---|---|---|")
    for backend in ("overlay", "clone"):
        with tempfile.TemporaryDirectory() as scratch, llama(model) as url:
            for name in ("home", "project"):
                Path(scratch, name).mkdir()
            os.environ.update(
                HOME=f"{scratch}/home",
                SHEPHERD_LS_HOME=f"{scratch}/stores",
                SHEPHERD_LS_BACKEND=backend,
            )
            measure(url, Path(scratch, "project"), backend)


if __name__ == "__main__":
    main()
