"""Fuzz the parsers that we wrote, with atheris.

    python -m fuzz [--seconds 60] [TARGET...]

An input that fails is written to `fuzz/found/`, where the tests replay it from then on.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FOUND = Path(__file__).with_name("found")


def fuzz(name: str, seconds: int) -> None:
    """libFuzzer ends the process itself."""
    import atheris

    with atheris.instrument_imports(include=["shepherd_ls"]):
        from fuzz.targets import TARGETS

    target, corpus = TARGETS[name], Path("corpus")
    corpus.mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed)
    # Mutation alone hardly makes a long number or deep nesting.
    words = (*target.words, b"9" * 60, b"[" * 60, b"\0", b"\xff", b"\r\n")
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    Path("words").write_text("".join(f'"{word}"\n' for word in spelled))
    flags = {"max_total_time": seconds, "max_len": 8192, "timeout": 60, "dict": "words"}
    flags |= {"artifact_prefix": f"{FOUND}/{name}-", "report_slow_units": 600}
    arguments = ["fuzz", *(f"-{flag}={value}" for flag, value in flags.items()), str(corpus)]
    atheris.Setup(arguments, target.prepare(Path.cwd()))
    atheris.Fuzz()


def main() -> int:
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)!r}. Use {', '.join(TARGETS)}.")
    FOUND.mkdir(exist_ok=True)
    failed = False
    for name in options.targets or TARGETS:
        code = f"from fuzz.__main__ import fuzz; fuzz({name!r}, {options.seconds})"
        with tempfile.TemporaryDirectory() as folder:
            env = {"HOME": folder, "PYTHONPATH": str(FOUND.parents[1])}
            command = [sys.executable, "-c", code]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
        log = (done.stderr + done.stdout).decode(errors="replace")
        if not done.returncode and (runs := re.search(r"Done (\d+) runs", log)):
            print(f"{name}: {int(runs[1]):,} inputs, and no fault", flush=True)
        else:
            print(f"{name}: failed\n{log[-3000:]}", flush=True)
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
