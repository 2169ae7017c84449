"""The least of an editor: JSON-RPC over a server's stdio, adding little to what is measured."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "shepherd_ls"]


class Refusal(Exception):
    pass


class Client:
    """It applies no edits, so the server writes what is accepted."""

    def __init__(
        self,
        root: Path,
        command: list[str] | None = None,
        options: dict[str, Any] | None = None,
        process: Any = None,
    ) -> None:
        self.process = process or subprocess.Popen(
            command or [*COMMAND, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root
        )
        self._answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._last = self._version = 0
        threading.Thread(target=self._read, daemon=True).start()
        literals = {"codeActionKind": {"valueSet": ["quickfix", "refactor", "source"]}}
        self.request(
            "initialize",
            initializationOptions=options,
            workspaceFolders=[{"uri": root.as_uri(), "name": root.name}],
            capabilities={"textDocument": {"codeAction": {"codeActionLiteralSupport": literals}}},
        )
        self.notify("initialized")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError, Refusal):
            self.request("shutdown")
            self.notify("exit")
        with suppress(OSError), self.process:
            pass

    def notify(self, method: str, **params: Any) -> None:
        self._send({"method": method, "params": params})

    def ask(self, method: str, **params: Any) -> int:
        """Send a request, and leave its answer for `answer`."""
        self._last += 1
        self._send({"id": self._last, "method": method, "params": params or None})
        return self._last

    def answer(self) -> Any:
        message = self._answers.get()
        if "error" in message:
            raise Refusal(message["error"]["message"])
        return message["result"]

    def request(self, method: str, **params: Any) -> Any:
        self.ask(method, **params)
        return self.answer()

    def order(self, name: str, **argument: Any) -> None:
        self.ask("workspace/executeCommand", command=f"shepherd.{name}", arguments=[argument])

    def command(self, name: str, /, **argument: Any) -> Any:
        self.order(name, **argument)
        return self.answer()

    def open(self, path: Path, text: str) -> None:
        opened = {"uri": path.as_uri(), "languageId": "python", "version": 0, "text": text}
        self.notify("textDocument/didOpen", textDocument=opened)

    def after_keystroke(
        self, path: Path, text: str, method: str, line: int | None = None
    ) -> tuple[float, Any]:
        """Change a document and at once ask about it, or about a line. Gives the wait too."""
        document, at = {"uri": path.as_uri()}, {"line": line, "character": 0}
        self._version += 1
        changed = document | {"version": self._version}
        self.notify("textDocument/didChange", textDocument=changed, contentChanges=[{"text": text}])
        on_line = {"range": {"start": at, "end": at}, "context": {"diagnostics": []}}
        began = time.perf_counter()
        answer = self.request(
            f"textDocument/{method}", textDocument=document, **({} if line is None else on_line)
        )
        return time.perf_counter() - began, answer

    def finished(self, run: dict[str, Any]) -> dict[str, Any]:
        while run["status"] == "running":
            time.sleep(0.02)
            run = self.request("shepherd/run", run=run["id"])
        return run

    def peak_memory(self) -> int:
        return self.memory("VmHWM")

    def memory(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    def processor_time(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _send(self, message: dict[str, Any]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._sending:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def _read(self) -> None:
        stream = self.process.stdout
        with suppress(OSError, ValueError):
            while header := stream.readline():
                while stream.readline().strip():
                    pass
                message = json.loads(stream.read(int(header.partition(b":")[2])))
                if "method" not in message:
                    self._answers.put(message)
                elif "id" in message:
                    self._send({"id": message["id"], "result": None})
        self._answers.put({"error": {"message": "The server is gone."}})
