"""A run's first build or test pass against the warm one outside, for four toolchains.

    python -m bench.toolchains [python node go rust]

Click and TypeScript come from their registries. The Go and Rust projects and their dependencies are
made up, and come from a registry on loopback that no run can reach.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import shepherd_ls as sp
from bench import projects, steps
from bench.figures import call, heading, row, seconds, span
from bench.scratch import scratch
from tests.kit.folders import write
from tests.kit.registry import Registry

BACKENDS = ("overlay", "clone")
_MODULES, _FUNCTIONS = 10, 40


class Case(NamedTuple):
    name: str
    root: Path
    command: str
    edit: str
    """A command that changes one source file, differently each time."""


def _python(parent: Path, _: Registry, installer: dict[str, str]) -> Case:
    root = projects.real(parent, installer).root
    edit = 'echo "edited = $RANDOM" >>src/click/formatting.py'
    return Case("Python: Click", root, ".venv/bin/python -m pytest -q -k 'not pager'", edit)


def _node(parent: Path, _: Registry, installer: dict[str, str]) -> Case:
    root = parent / "node"
    code = _functions("export function f{0}(x: number): number {{ return x * {0} % 7 }}")
    test = 'require("node:test")("f1", () => require("assert").equal(require("./out/m0").f1(1), 1))'
    files = {
        "package.json": '{"scripts": {"test": "tsc && node --test"}}',
        "tsconfig.json": '{"compilerOptions": {"outDir": "out", "incremental": true}}',
        "main.test.js": test,
        ".gitignore": "node_modules\nout\n",
    }
    write(root, files | {f"src/m{n}.ts": code for n in range(_MODULES)})
    call(root, "npm", "install", "typescript@5", **installer)
    return Case("Node: TypeScript", root, "npm test", 'echo "f1($RANDOM)" >>src/m0.ts')


def _go(parent: Path, registry: Registry, _: dict[str, str]) -> Case:
    root = parent / "go-project"
    function = "func F{0}(x int) int {{ return x * {0} % 7 }}"
    registry.go_module("library", "package library\n" + _functions(function, 2000))
    test = 'import ("testing"; "example.invalid/library")\n'
    test += "func TestF1(t *testing.T) { if F1(1) != library.F1(1) { t.Fail() } }\n"
    files = {f"m{n}.go": _functions(function.replace("F", f"M{n}F")) for n in range(_MODULES)}
    files |= {"main.go": _functions(function), "main_test.go": test}
    write(root, {name: f"package app\n{text}" for name, text in files.items()})
    write(root, {"go.mod": "module app\n\ngo 1.21\n"})
    call(root, "go", "telemetry", "off")
    call(root, "go", "env", "-w", f"GOPROXY={registry.url}/go", "GOSUMDB=off")
    call(root, "go", "mod", "tidy")
    return Case("Go", root, "go test", 'echo "func init() { F1($RANDOM) }" >>main.go')


def _rust(parent: Path, registry: Registry, _: dict[str, str]) -> Case:
    root = parent / "rust"
    function = "pub fn f{0}(x: u64) -> String {{ (0..x).map(|n| (n * {0}).to_string()).collect() }}"
    registry.crate("library", _functions(function, 300))
    mirror = f'[source.own]\nregistry = "sparse+{registry.url}/crates/"\n'
    write(Path.home(), {".cargo/config.toml": f'{mirror}[source.crates-io]\nreplace-with = "own"'})
    package = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
    main = "".join(f"pub mod m{n};\n" for n in range(_MODULES))
    main += "#[test] fn agrees() { assert_eq!(m0::f1(3), library::f1(3)) }\n"
    files = {"Cargo.toml": f'{package}[dependencies]\nlibrary = "1"\n', "src/lib.rs": main}
    write(root, files | {f"src/m{n}.rs": _functions(function) for n in range(_MODULES)})
    return Case("Rust", root, "cargo test", 'echo "pub fn g$RANDOM$RANDOM() {}" >>src/m0.rs')


def _functions(template: str, count: int = _FUNCTIONS) -> str:
    return "".join(template.format(number) + "\n" for number in range(count))


def _measure(case: Case, times: int) -> None:
    def outside(command: str) -> float:
        return seconds(lambda: call(case.root, "bash", "-c", command))

    def inside(backend: str, command: str) -> float:
        """From the call until the command's end, so all that a run sets up counts."""
        os.environ["SHEPHERD_LS_BACKEND"] = backend
        with sp.open(case.root) as ws:
            steps.play(ws, "true")  # A server has probed its jail long before.
            return steps.play(ws, command)[1].exits[0]

    outside(case.command)
    time.sleep(2)  # A run leaves out bytecode that is fresher.
    for backend in BACKENDS:
        inside(backend, case.command)
    edited = f"{case.edit}; {case.command}"
    for work, command in (("unchanged", case.command), ("one file edited", edited)):
        rounds = [
            (*(inside(backend, command) for backend in BACKENDS), outside(command))
            for _ in range(times)
        ]
        *ours, warm = map(median, zip(*rounds, strict=True))
        row(case.name, work, span(warm), *(f"{span(each)}, {each / warm:.2f}×" for each in ours))


def main() -> None:
    cases: dict[str, Callable[[Path, Registry, dict[str, str]], Case]]
    cases = {"python": _python, "node": _node, "go": _go, "rust": _rust}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(cases))
    parser.add_argument("--times", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - cases.keys():
        parser.error(f"there is no toolchain {min(unknown)!r}. Use {', '.join(cases)}.")
    installer = {k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC_")}
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    with scratch() as folder, closing(Registry(folder / "registry")) as registry:
        if os.path.isdir(rustup):
            os.environ["RUSTUP_HOME"] = rustup
        heading("A run's first pass", "Project", "Work", "Outside", *(f"`{b}`" for b in BACKENDS))
        for name in options.names or cases:
            _measure(cases[name](folder, registry, installer), options.times)


if __name__ == "__main__":
    main()
