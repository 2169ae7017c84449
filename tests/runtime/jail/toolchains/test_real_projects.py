"""Small real projects, each built outside and then, with no network, inside both jails."""

import os
import pwd
import shutil
import sys
from pathlib import Path

import pytest

from tests.kit.registry import BUILD_BACKEND

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it plants files where Linux has them"
)
GREETER = "def main():\n    print('hello from the dependency')\n"
PYPROJECT = """
[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["greeter"]
"""
BUILD_SYSTEM = '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
EDIT_AND_IMPORT = "echo 'print(\"edited\")' >> src/app.py; {} python -c 'import app'"


def everywhere(printed, *wanted, unwanted=()):
    for backend, output in printed.items():
        assert all(text in output for text in wanted), f"{backend}:\n{output}"
        assert not any(text in output for text in unwanted), f"{backend}:\n{output}"


@pytest.mark.long
def test_uv_runs_a_synced_package_and_a_cached_tool(developer):
    developer.needs("uv")
    developer.registry.wheel("greeter", GREETER)
    developer.registry.wheel("backend", BUILD_BACKEND)
    developer.registry.wheel("linter", "def main():\n    print('linted')\n")
    index = f'[[index]]\nurl = "{developer.private_url}/simple"\ndefault = true\n'
    developer.has({".config/uv/uv.toml": index, ".local/share/uv/credentials/a": developer.secret})
    developer.writes({"pyproject.toml": PYPROJECT + BUILD_SYSTEM})
    developer.writes({"src/app.py": "import greeter; greeter.main()\n"})
    developer.outside("uv sync; uvx linter")
    script = f"""
        {EDIT_AND_IMPORT.format("uv run --offline")}
        uvx --offline linter
        uv add --offline linter; .venv/bin/linter | tr a-z A-Z
    """
    wanted = "hello from the dependency\nedited", "linted", "LINTED"
    everywhere(developer.inside(script), *wanted, unwanted=["warning"])


@pytest.mark.long
def test_poetry_finds_its_environment_and_no_other_projects(developer):
    developer.needs("poetry")
    developer.registry.wheel("greeter", GREETER)
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{developer.registry.url}/simple"\n'
    developer.writes({"pyproject.toml": PYPROJECT + source})
    developer.writes({"src/app.py": "import greeter; greeter.main()\n"})
    developer.has({".cache/pypoetry/virtualenvs/other-AAAAAAAA-py3.11/a": developer.secret})
    developer.env["POETRY_KEYRING_ENABLED"] = "false"
    developer.outside(f"poetry config http-basic.own me {developer.secret}; poetry install")
    printed = developer.inside(EDIT_AND_IMPORT.format("poetry run") + "; poetry run greeter | rev")
    everywhere(printed, "hello from the dependency\nedited", "olleh", unwanted=["Creating"])


def test_micromamba_runs_an_environment_and_installs_from_its_cache(developer):
    developer.needs("micromamba")
    for name in ("first", "second"):
        developer.registry.conda(name, f"#!/bin/sh\necho {name} is here\n")
    developer.has({".condarc": f"channels:\n  - {developer.private_url}/conda\n"})
    developer.writes({"environment.yml": "name: app\ndependencies:\n  - first\n"})
    developer.env["MAMBA_ROOT_PREFIX"] = f"{developer.home}/micromamba"
    developer.outside("micromamba create -qyf environment.yml; micromamba create -qyn other second")
    script = """
        micromamba run -n app first
        micromamba create -qy --offline -n new second; micromamba run -n new second
        micromamba install -y --offline -n app second; micromamba run -n app second | rev
    """
    printed = developer.inside(script, check=False)
    everywhere(printed, "first is here\nsecond is here\n")
    assert printed["overlay"].endswith("ereh si dnoces\n")
    assert "but not change it. Make a new environment" in printed["clone"]


@pytest.mark.long
def test_pre_commit_runs_the_hooks_that_it_has_installed(developer):
    developer.needs("pre-commit")
    developer.registry.wheel("greeter", GREETER)
    developer.registry.wheel("backend", BUILD_BACKEND)
    hook = "- {id: greet, name: greet, entry: greeter, language: python, verbose: true}\n"
    developer.has(
        {"hooks/.pre-commit-hooks.yaml": hook, "hooks/pyproject.toml": PYPROJECT + BUILD_SYSTEM}
    )
    developer.has(
        {".config/pip/pip.conf": f"[global]\nindex-url = {developer.private_url}/simple\n"}
    )
    config = f"repos: [{{repo: {developer.home}/hooks, rev: v1, hooks: [{{id: greet}}]}}]\n"
    developer.writes({".pre-commit-config.yaml": config})
    developer.outside("""
        commit() { git init -q; git add -A; git -c user.name=A -c user.email=a@b commit -qm Start; }
        (cd ../hooks; commit; git tag v1); commit; pre-commit run -a
    """)
    printed = developer.inside("pre-commit run -a; pip config list")
    everywhere(printed, "hello from the dependency", developer.registry.url, unwanted=["[INFO]"])


@pytest.mark.long
@pytest.mark.parametrize("tool", ["pnpm", "npm"])
def test_a_node_package_is_added_from_the_cache(developer, tool):
    developer.needs(tool, "node")
    for name in ("first", "second"):
        developer.registry.npm(name, f"console.log('{name} is here')")
    token = f"//{developer.registry.host}/npm/:_authToken={developer.secret}"
    settings = (
        f"registry={developer.registry.url}/npm/\n{token}\nupdate-notifier=false\naudit=false\n"
    )
    developer.has({".npmrc": settings, "other/package.json": "{}"})
    developer.writes({"package.json": "{}", "main.js": "require('first'); require('second')"})
    developer.outside(f"{tool} add first; cd ../other; {tool} add second")
    printed = developer.inside(f"{tool} add --offline second; node main.js")
    everywhere(printed, "first is here\nsecond is here", unwanted=["WARN", "warn"])


def _rust_project(developer, config):
    developer.needs("cargo")
    holders = (each for each in os.get_exec_path() if shutil.which("cargo", path=each))
    if not os.geteuid() and all(shutil.which("rustup", path=each) for each in holders):
        pytest.skip("the only cargo is root's rustup, which the test's ordinary user cannot run")
    if os.geteuid() and (rustup := Path(pwd.getpwuid(os.geteuid()).pw_dir, ".rustup")).is_dir():
        developer.env["RUSTUP_HOME"] = str(rustup)
    for name in ("greeter", "second"):
        developer.registry.crate(name, f'pub const WORDS: &str = "hello from {name}";')
    mirror = f'[source.own]\nregistry = "sparse+{developer.registry.url}/crates/"\n'
    developer.has(
        {
            ".cargo/config.toml": f'[source.crates-io]\nreplace-with = "own"\n{mirror}{config}',
            ".cargo/credentials.toml": f'[registry]\ntoken = "{developer.secret}"\n',
        }
    )
    package = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
    main = 'fn main() { println!("{}", greeter::WORDS) }'
    developer.writes(
        {"Cargo.toml": package + '[dependencies]\ngreeter = "1"\n', "src/main.rs": main}
    )
    developer.outside("cargo build")


@pytest.mark.long
@pytest.mark.parametrize("token", [False, True])
def test_cargo_builds_no_dependency_again(developer, token):
    _rust_project(developer, f'[registries.b]\ntoken = "{developer.secret}"\n' * token)
    printed = developer.inside("""
        sed -i 's/{}/edited: {}/' src/main.rs; cargo run --offline
        cargo locate-project --message-format plain | tr / :
    """)
    # Incremental compiling starts over in any other folder.
    folder = f"\n{developer.project}/Cargo.toml".replace("/", ":")
    unwanted = "Compiling greeter", "warning"
    everywhere(printed, "edited: hello from greeter", folder, unwanted=unwanted)


def test_cargo_downloads_from_an_allowed_mirror_and_builds_only_that(developer):
    _rust_project(developer, "")
    developer.has({".config/shepherd-ls/config.toml": f'network = ["{developer.registry.host}"]'})
    printed = developer.inside("""echo 'second = "1"' >> Cargo.toml; cargo build""")
    everywhere(printed, "Compiling second", unwanted=["Compiling greeter", "warning"])


@pytest.mark.long
def test_go_builds_neither_its_library_nor_a_dependency_again(developer):
    developer.needs("go")
    for name in ("greeter", "second"):
        developer.registry.go_module(name, f'package {name}\n\nconst Words = "hello from {name}"\n')
    developer.has({".config/go/env": f"GOPROXY={developer.private_url}/go\nGOSUMDB=off\n"})
    developer.has({".config/go/telemetry/mode": "off"})
    developer.env["GOINSECURE"] = "*"
    main = 'package main\nimport "example.invalid/greeter"\nfunc main() { println(greeter.Words) }'
    developer.writes({"go.mod": "module app\n\ngo 1.21\n", "main.go": main})
    developer.outside(f"GOPROXY={developer.registry.url}/go go mod tidy; go build -o /dev/null")
    script = "sed -i 's/println(/&\"edited:\", /' main.go; go build -v; ./app"
    printed = developer.inside(f'go build -v -o /dev/null; {script}; go list "$PWD"')
    assert set(printed.values()) == {"app\nedited: hello from greeter\napp\n"}
    developer.has({".config/shepherd-ls/config.toml": f'network = ["{developer.registry.host}"]'})
    printed = developer.inside(
        f"go get example.invalid/second; sed -i s/greeter/second/ main.go; {script}"
    )
    everywhere(printed, "example.invalid/second\napp\nedited: hello from second")


@pytest.mark.long
def test_maven_resolves_what_came_from_a_mirror_and_java_runs_it(developer):
    developer.needs("mvn", "java")
    developer.registry.jar("example", "greeter", "1.0", {"words.txt": "hello from the jar"})
    developer.registry.jar("org.codehaus.plexus", "plexus-utils", "1.1", {})  # Maven 3.8 adds it.
    settings = f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
        <mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf>
            <url>{developer.registry.url}/maven</url></mirror></mirrors>
        <servers><server><id>own</id><password>{developer.secret}</password></server></servers>
    </settings>"""
    names = "<groupId>example</groupId><artifactId>{}</artifactId><version>1.0</version>"
    pom = f"""<project><modelVersion>4.0.0</modelVersion>{names.format("app")}
        <build><extensions><extension>{names.format("greeter")}</extension></extensions></build>
    </project>"""
    main = """class Main { public static void main(String[] words) throws Exception {
        System.out.write(ClassLoader.getSystemResourceAsStream("words.txt").readAllBytes());
        System.out.println(); } }"""
    developer.has({".m2/settings.xml": settings})
    developer.writes({"pom.xml": pom, "Main.java": main})
    # Java takes the home folder from the user's account, and this user's is another.
    script = """export MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        mvn -B {} validate
        java -cp ~/.m2/repository/example/greeter/1.0/greeter-1.0.jar Main.java"""
    developer.outside(script.format(""))
    everywhere(developer.inside(script.format("--offline")), "BUILD SUCCESS", "hello from the jar")


@pytest.mark.long
def test_cmake_goes_on_in_its_build_folder_with_a_warm_compiler_cache(developer):
    developer.needs("cmake", "ccache", "cc", "make")
    library = {
        "CMakeLists.txt": "add_library(greeter greeter.c)\n",
        "greeter.c": 'const char *words = "hello from the library";\n',
    }
    lists = f"""cmake_minimum_required(VERSION 3.24)
        project(app C)
        include(FetchContent)
        FetchContent_Declare(greeter URL {developer.registry.archive("greeter.tar.gz", library)})
        FetchContent_MakeAvailable(greeter)
        add_executable(app main.c)
        target_link_libraries(app greeter)
    """
    main = '#include <stdio.h>\nextern const char *words;\nint main() { printf("%s", words); }\n'
    developer.writes({"CMakeLists.txt": lists, "main.c": main, ".gitignore": "build/\n"})
    remote = f"remote_storage = {developer.private_url}|read-only\n"
    developer.outside("""
        cmake -B build -DCMAKE_C_COMPILER_LAUNCHER=ccache; cmake --build build
        ccache cc -c main.c -o ../main.o; ccache --zero-stats
    """)
    developer.has({".config/ccache/ccache.conf": remote})
    printed = developer.inside("""
        ccache cc -c main.c -o main.o; ccache --print-stats | grep _miss
        sed -i 's/%s/edited: &/' main.c; cmake --build build; build/app
    """)
    wanted = "cache_miss\t0\ndirect", "edited: hello from the library"
    everywhere(printed, *wanted, unwanted=["greeter.c.o"])


def test_mise_gives_the_global_version_and_reads_a_trusted_project(developer):
    developer.needs("mise")
    installs = ".local/share/mise/installs/node"
    developer.has(
        {f"{installs}/{v}/bin/node": f"#!/bin/sh\necho node {v}" for v in ("1.0.0", "2.0.0")}
    )
    settings = f'[tools]\nnode = "1.0.0"\n[env]\nDEPLOY = "{developer.secret}"\n'
    developer.has({".config/mise/config.toml": settings})
    developer.writes({"new/mise.toml": '[tools]\nnode = "2.0.0"\n[env]\nMODE = "test"\n'})
    developer.env["PATH"] = f"{developer.home}/.local/share/mise/shims:{developer.env['PATH']}"
    developer.env["MISE_OFFLINE"] = "1"
    script = "node; cd new; node; mise env"
    setup = f"chmod +x ~/{installs}/*/bin/node; mise reshim; mise trust new"
    assert "node 1.0.0\nnode 2.0.0\n" in developer.outside(f"{setup}; {script}")
    everywhere(developer.inside(script), "node 1.0.0\nnode 2.0.0\n", "MODE=test")
