"""How much of a fork's first request a real KV cache already holds.

    python -m bench.cache MODEL.gguf [--provider anthropic|openai] [--backend overlay|clone]

Needs `llama-server` on PATH; `bench/llama/to_gguf.py` makes a small model. A model that small
cannot call tools, so a script chooses the turns. Each request still goes through the provider's SDK
to the server's endpoint of that kind, and the counts are the server's own.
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
from itertools import product
from pathlib import Path

import shepherd_ls as sp
from shepherd_ls.runtime.providers.services import connect
from shepherd_ls.runtime.settings import Settings

ENDPOINTS = {"anthropic": "", "openai": "/v1"}
BACKENDS = ("overlay", "clone")
STEPS = (50, 25, 10)  # Latest first: the server has one slot, and a fork overwrites its tail.
GUIDANCE = "Try another way: keep the old names, and add a test for the empty case."


class Measured:
    """Sends each request to the server, and answers with the script's turn and the real counts."""

    model = "local"

    def __init__(self, settings: Settings, turns: list[dict]) -> None:
        self._server, self._script = connect(settings, self.model), sp.Scripted(turns)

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


def measure(server: Settings, project: Path, backend: str) -> None:
    commands = (f'echo "case {n} in $PWD" >>notes.txt; tail -1 notes.txt' for n in range(51))
    turns = [{"tool": "bash", "input": {"command": command}} for command in commands]
    with sp.open(project) as ws:
        run = ws.run(prompt="Keep notes on each case.", provider=Measured(server, turns))
        if run.status != "done":
            raise SystemExit(run.error)
        steps = [step.n for step in run.trace if step.kind == "tool"]
        for step in STEPS:
            cells = []
            for prompt in (None, GUIDANCE):
                fork = run.fork(
                    steps[step - 1], prompt, provider=Measured(server, [{"text": "Ok."}])
                )
                usage = fork.to_json()["usage"]
                total = usage["input"] + usage["cache_read"] + usage["cache_write"]
                cells.append(f"{usage['cache_share']:.2%} of {total:,}")
            print(f"| {server.provider} | {backend} | {step} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--provider", choices=ENDPOINTS, action="append")
    parser.add_argument("--backend", choices=BACKENDS, action="append")
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
        del os.environ[name]
    print("| API | Backend | Fork after tool step | Unguided | Guided |\n|---|---|---|---|---|")
    for provider, backend in product(given.provider or ENDPOINTS, given.backend or BACKENDS):
        with tempfile.TemporaryDirectory() as scratch, llama(given.model) as url:
            for name in ("home", "project"):
                Path(scratch, name).mkdir()
            os.environ.update(
                HOME=f"{scratch}/home",
                SHEPHERD_LS_HOME=f"{scratch}/stores",
                SHEPHERD_LS_BACKEND=backend,
            )
            server = Settings(
                provider=provider,
                base_url=url + ENDPOINTS[provider],
                max_output_tokens=1,
                thinking=False,
            )
            measure(server, Path(scratch, "project"), backend)


if __name__ == "__main__":
    main()
