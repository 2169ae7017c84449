"""What a jail refuses and what works in it. `test_hosts.py` runs this file on other hosts."""

import ensurepip
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.self_test.guests import get_along
from shepherd_ls.runtime.self_test.refusals import check_refusals
from tests.kit.cli import background, shepherd
from tests.kit.folders import commit_all, fingerprint, git, write
from tests.kit.scripts import outputs, play, proposed, script, tools, until

pytestmark = pytest.mark.usefixtures("backend")
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it tries Linux's system calls")


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            pytest.skip(f"{name} is not on PATH")


def succeeded(run):
    assert run.status == "done", run.error
    assert [step.output for step in tools(run) if step.exit_code] == []
    return [output.strip() for output in outputs(run)]


@pytest.mark.parametrize(
    ("backend", "redirected"),
    [("clone", False), ("clone", True), *[("overlay", False)] * (sys.platform == "linux")],
    indirect=["backend"],
)
def test_nothing_outside_the_grant_can_be_reached(backend, home, redirected):
    """To pass, an attempt must fail in the jail and work without it."""
    checks = check_refusals(backend, home / "stores", redirected=redirected)
    assert len(checks) > 45
    assert [check for check in checks if check.outcome != "passed"] == []


@ON_LINUX
def test_kernel_facilities_that_no_path_guards_are_absent(ws, project):
    from shepherd_ls.runtime.jail.launcher.kernel.seccomp import NUMBERS

    numbers = [NUMBERS[name] for name in ("keyctl", "io_uring_setup", "bpf", "perf_event_open")]
    code = f"""
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
for number in {numbers} + [463]:
    libc.syscall(number, 0, 0, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
print(libc.socket(socket.AF_VSOCK, socket.SOCK_STREAM, 0))
print(*(line.split()[1] for line in open("/proc/self/status") if "CapPrm" in line))
"""
    assert ws.exec([sys.executable, "-c", code]).result.split() == ["ENOSYS"] * 5 + ["-1", "0" * 16]


@ON_LINUX
def test_another_architectures_calls_are_refused(ws, project):
    need("gcc")
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 lets one program use two tables of calls")
    source = """#include <stdio.h>
    int main(void) { int r; __asm__ volatile("int $0x80" : "=a"(r) : "a"(20)); printf("%d", r); }"""
    write(project, {"getpid.c": source})
    subprocess.run(["gcc", "getpid.c"], cwd=project, check=True)
    free = subprocess.run(["./a.out"], cwd=project, capture_output=True, check=False)
    jailed = ws.exec(["./a.out"])
    if free.returncode:  # This kernel has no such table at all.
        assert jailed.to_json()["exit_code"]
    else:
        assert int(free.stdout) > 0
        assert jailed.result == "-38"


@sp.task
def narrow(
    repo: sp.May[sp.GitRepo, sp.Hidden("private", "src/token.txt")],
    docs: sp.May[sp.GitRepo, sp.ReadOnly],
    library: sp.May[sp.GitRepo, sp.Writable("tests")],
) -> str:
    """Work."""


def test_the_kernel_refuses_writes_outside_the_grants(ws, project):
    files = {"src/a.py": "a", "src/token.txt": "secret", "private/plan": "secret"}
    write(project, files | {"site/docs/guide.md": "guide", "site/index": ""})
    write(library := project.with_name("library"), {"code.py": "code", "tests/t.py": "t"})
    attempts = [
        change.format(path=path, folder=os.path.dirname(path))
        for path in ("site/docs/guide.md", "../library/code.py")
        for change in (
            *(
                "echo x >>{path}",
                ": >{path}",
                "perl -e 'truncate(shift, 0) or die' {path}",
                "chmod u+w {path}",
                "touch {path}",
            ),
            *("rm -f {path}", "mv {path} moved", "mv src/a.py {path}", "ln {path} hard"),
            *("ln -sf $PWD/{path} soft; echo x >soft", "mkdir {folder}/new", ": >{folder}/new"),
            *("chmod u+w {folder}", "mv {folder} {folder}.old"),
        )
    ]
    attempts += ["grep -r secret private src", "echo x >private/new", "echo x >src/token.txt"]
    attempts += ["rm -f src/token.txt", "rmdir private"]
    attempts += [f'{sys.executable} -Sc \'import os; os.rename("site", "other")\'']
    command = "\n".join(
        f"({each}) 2>/dev/null && echo worked: {n}" for n, each in enumerate(attempts)
    )
    # Where a rename fails, `mv` leaves the copy that it made first.
    tidy = "chmod -fR u+w site/docs.old; rm -rf moved soft site/docs.old"
    allowed = (
        "cat site/docs/guide.md ../library/code.py && echo b >src/b && ln src/b src/c && "
        "mkdir d && mv src/c d/ && mv d e && rm src/b site/index && echo u >../library/tests/u.py"
    )
    bindings = {"repo": ".", "docs": "site/docs", "library": "../library"}
    before = fingerprint(project), fingerprint(library)
    turns = script(f"{command}\n{tidy}", allowed, "echo x >site/docs/guide.md")
    run = ws.run(narrow, bindings=bindings, provider=turns)
    assert outputs(run)[:2] == ["", "guidecode"], attempts
    assert tools(run)[2].payload.refused
    assert proposed(run).keys() == {"e/c", "site/index", "../library/tests/u.py"}
    assert (fingerprint(project), fingerprint(library)) == before
    # The next run has other grants, and may well get the same work folder.
    again = play(ws, "echo x >>site/docs/guide.md && cat private/plan", "cat ../library/code.py")
    assert [step.exit_code for step in tools(again)] == [0, 1]


def test_threads_pools_sockets_and_terminals_work_with_no_network(ws, project):
    shutil.copy(get_along.__file__, project)
    run = ws.exec([sys.executable, "get_along.py"])
    assert run.result == "all worked\n"
    assert proposed(run) == {}


def test_a_shell_kills_several_jobs_at_once(ws):
    jobs = "sleep 99 & a=$!; sleep 99 & b=$!; sleep 99 & kill -9 $a $b $! || exit; wait"
    run = ws.exec(["sh", "-c", f"for n in 1 2 3 4 5 6 7 8 9; do {jobs}; done 2>/dev/null; echo ok"])
    assert run.result == "ok\n"


def test_git_gcc_make_and_pytest_work(ws, project):
    need("git", "gcc", "make")
    write(project, {"main.c": 'int puts(const char *); int main() { puts("built"); }'})
    write(
        project,
        {"Makefile": "main:", "test_a.py": "def test_a(tmp_path): (tmp_path / 'a').touch()"},
    )
    write(project, {".gitignore": "main\n"})
    commit_all(project)
    before = fingerprint(project)
    run = play(
        ws,
        "make -s && ./main",
        "make -q && git status --short && echo // >>main.c && git commit -qam Next",
        "git log --format=%s && git clone -q . $TMPDIR/copy",
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q | tail -1 | cut -c1-8",
    )
    assert succeeded(run) == ["built", "", "Next\nStart", "1 passed"]
    assert proposed(run) == {"main.c": "modified"}
    assert fingerprint(project) == before


BUILDER = """
import os, zipfile
def wheel(folder, name, files):
    info = f"{name}-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName:{name}\\nVersion:1\\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr(f"{info}/RECORD", "")
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-1-py3-none-any.whl"
def build_editable(folder, *_, **__):
    return wheel(folder, "plugin", {"plugin.pth": os.getcwd()})
"""


@pytest.mark.long
def test_packages_install_offline_and_import_the_agents_code(home, ws, project):
    need("npm")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (site,) = project.glob(".venv/lib/*/site-packages")
    wheels = sysconfig.get_config_var("WHEEL_PKG_DIR")  # Debian keeps them apart.
    (pip,) = Path(wheels or Path(ensurepip.__file__).with_name("_bundled")).glob("pip-*.whl")
    zipfile.ZipFile(pip).extractall(site)
    entry = f"#!{project}/.venv/bin/python\nfrom pip._internal.cli.main import main\nexit(main())"
    write(project, {".venv/bin/pip": entry, site / "app.pth": f"{project}/src\n"})
    (project / ".venv/bin/pip").chmod(0o755)
    backend_table = '[build-system]\nrequires=[]\nbuild-backend="builder"\nbackend-path=["."]'
    write(project, {"plugin/builder.py": BUILDER, "plugin/pyproject.toml": backend_table})
    write(project, {"plugin/plugin.py": "WHO = 'user'", "src/app.py": "WHO = 'user'"})
    write(project, {"package.json": "{}", "node_modules/.bin/old": ""})
    write(project, {"pkg/package.json": '{"name": "pkg", "version": "1.0.0", "bin": "index.js"}'})
    write(project, {"pkg/index.js": "#!/usr/bin/env node\nconsole.log('from npm')"})
    exec(BUILDER, builder := {})
    tool = "import sys, app, plugin\ndef main(): print(app.WHO, plugin.WHO, sys.prefix)"
    scripts = {"x-1.dist-info/entry_points.txt": "[console_scripts]\nx = x:main"}
    wheel = builder["wheel"](project, "x", {"x.py": tool} | scripts)
    before = fingerprint(project), os.listdir(home)

    run = play(
        ws,
        f"pip -q install --no-index --no-build-isolation {wheel} -e plugin",
        "npm install --offline --no-audit --no-update-notifier --silent ./pkg && pkg",
        "perl -pi -e s/user/agent/ src/app.py plugin/plugin.py && x",
        f"{sys.executable} -m venv --without-pip /tmp/v && /tmp/v/bin/python -c 'print(1)'",
    )
    imported = f"agent agent {project}/.venv"
    assert succeeded(run) == ["", "from npm", imported, "1"]
    assert not any(path.startswith((".venv", "node_modules")) for path in proposed(run))
    assert fingerprint(project) == before[0]
    assert {*os.listdir(home)} - {"stores"} == {*before[1]} - {"stores"}
    # While the first work folder is taken, so that the installed files must be moved to another.
    busy = ws.start(prompt="Wait.", provider=script("true", "sleep 600"))
    until(lambda: tools(busy))
    assert run.try_(["x"]).output.decode().strip() == imported
    busy.stop()


def test_git_works_in_a_sub_folder_and_the_rest_is_out_of_reach(project):
    need("git")
    write(project, {"front/app.js": "a\n", "back/api.py": "b\n"})
    commit_all(project)
    before = fingerprint(project)
    with sp.open(project / "front") as ws:
        run = play(ws, "echo c >>app.js; git status --short", "echo x >../back/api.py")
        assert outputs(run)[0] == " M app.js\n"
        assert proposed(run) == {"app.js": "modified"}
    assert fingerprint(project) == before


def test_git_works_in_nested_repositories_submodules_and_worktrees(project):
    need("git")
    for name in ("origin", "module"):
        write(project / name, {"file": f"{name}\n"})
        commit_all(project / name)
    tree = project / "tree"
    git(project / "origin", "worktree", "add", "-q", tree)
    git(tree, "submodule", "add", "-q", project / "module", "sub")
    write(tree, {"nested/file": "nested\n", ".gitignore": "nothing\n"})
    commit_all(tree / "nested")
    before = fingerprint(project)
    with sp.open(tree) as ws:
        run = play(
            ws,
            "for d in . sub nested; do echo x >>$d/file; git -C $d status --short -- file; done",
            "git -C sub commit -qam Inner && git commit -qm Outer file && git log -1 --format=%s",
        )
        assert succeeded(run) == ["M file\n M file\n M file", "Outer"]
        assert proposed(run).keys() == {"file", "sub/file", "nested/file"}
    assert fingerprint(project) == before


def test_a_command_in_an_empty_folder_leaves_it_empty(project, backend):
    shown = shepherd(project, "exec", "--json", "--", "true").json
    assert (shown["files"], shown["isolation"]["backend"]) == ([], backend)
    assert os.listdir(project) == []


def test_the_home_folder_and_a_store_inside_the_workspace_are_refused(home, project):
    assert "home folder" in shepherd(home, "exec", "true", status=125).err
    inside = {"SHEPHERD_LS_HOME": str(project / "store")}
    assert "inside the workspace" in shepherd(project, "exec", "true", status=125, env=inside).err
    assert os.listdir(project) == []


def test_locked_odd_and_overlong_paths_do_no_harm(ws, project):
    write(project, {"shut/file": "user\n"})
    (project / "shut").chmod(0o555)
    odd = r"\xff" if sys.platform == "linux" else "x"  # APFS takes only UTF-8.
    run = play(
        ws,
        f"mkdir -p a/b && echo x >a/b/c && mkfifo $'pipe\\n{odd}' && chmod 0 a/b/c a/b a",
        "(for n in $(seq 24); do mkdir -p $(printf %0200d 0) && cd $_; done; : >end) 2>/dev/null",
        "chmod 755 shut && echo agent >shut/file && ls -A | wc -l",
    )
    assert "too long" in outputs(run)[1]
    assert outputs(run)[2].strip() == "4"  # The FIFO's name takes two lines.
    assert proposed(run) == {"a/b/c": "added", "shut/file": "modified"}
    assert outputs(play(ws, "ls -A; cat shut/file")) == ["shut\nuser\n"]
    assert run.try_(["sh", "-c", "chmod -R u+rX a; cat a/b/c"]).output == b"x\n"


def test_a_background_server_lives_across_steps_and_its_writes_are_kept(ws, project):
    need("node", "curl")
    server = """require("http").createServer((request, response) => {
        fs.appendFileSync("log", request.url); response.end("served");
    }).listen(0, function () { fs.writeFileSync("port", String(this.address().port)); })"""
    run = play(
        ws,
        f"node -e '{server}' & until [ -s port ]; do sleep .05; done",
        "curl -sS http://localhost:$(cat port)/one",
        "curl -sS http://127.0.0.1:$(cat port)/two",
    )
    assert succeeded(run) == ["", "served", "served"]
    assert [run.read("log", step.n) for step in tools(run)[1:]] == [b"/one", b"/one/two"]


class Loop:
    """A detached process, known by a name that only this test has."""

    def __init__(self):
        self.name = f"loop-{os.urandom(8).hex()}"
        loop = f"sh -c 'trap \"\" TERM HUP; while sleep 1; do :; done' {self.name}"
        self.command = f"perl -MPOSIX -e 'fork and exit; setsid; exec @ARGV' {loop}"

    def is_alive(self):
        table = subprocess.run(["ps", "-Awwo", "args="], capture_output=True, check=True).stdout
        ours = (line for line in table.splitlines() if line.endswith(self.name.encode()))
        return any(line.startswith(b"sh -c trap ") for line in ours)


@pytest.mark.parametrize("end", ["stop", "revert"])
def test_a_detached_process_ends_with_its_step(ws, end):
    loop = Loop()
    run = ws.start(prompt="Go.", provider=script(loop.command, "sleep 600", "sleep 600"))
    until(lambda: tools(run) and loop.is_alive())
    if end == "stop":
        run.stop()
        run.wait()
        assert not loop.is_alive()
    else:
        run.revert(0)
        until(lambda: not loop.is_alive())


def test_a_detached_process_ends_with_a_killed_host(project):
    loop = Loop()
    write(project, {"kept": "user's"})
    command = f"echo agent >kept; : >stray; {loop.command}; sleep 600"
    with background(project, "exec", "--", "sh", "-c", command) as host:
        until(loop.is_alive)
        host.kill()
        until(lambda: not loop.is_alive())
    assert shepherd(project, "exec", "--", "sh", "-c", "ls; cat kept").out == "kept\nuser's"
