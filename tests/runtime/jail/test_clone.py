"""Work folders: they show exactly a snapshot, whatever they showed before."""

import os
import random
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.jail.clone import pool
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted
from shepherd_ls.runtime.jail.probe import Jails
from shepherd_ls.runtime.settings import Settings
from tests.kit.folders import fingerprint, write
from tests.kit.scripts import outputs, play

linux = pytest.mark.skipif(sys.platform != "linux", reason="it compares with overlayfs")
LISTING = "find . /tmp/[ab] -printf '%p %y %m %l\\n' 2>/dev/null | sort; grep -rs '' . | sort"


def say(jail, command):
    output = jail.shell(command).output.decode()
    jail.checkpoint()
    return output


def folder_of(jail):
    return Path(os.fsdecode(jail.run(["sh", "-c", "pwd -P >&3"]).channel.strip()))


@pytest.mark.long
@linux
@pytest.mark.parametrize("seed", range(3))
def test_both_backends_show_the_same_files_for_either_ones_layers(start, project, seed):
    write(project, dict.fromkeys(("a/a", "a/b/a", "b", "node_modules/a/a", "node_modules/b"), "0"))
    dice = random.Random(seed)

    def path():
        top = dice.choice([".", ".", "node_modules", "/tmp"])
        return "/".join([top, *dice.choices("ab", k=dice.randint(1, 3))])

    def change():
        one, other, number = path(), path(), dice.randrange(10)
        return dice.choice(
            [
                *(f"echo {number} >{one}", f"rm -rf {one}; echo {number} >{one}", f"rm -rf {one}"),
                *(f"mkdir -p {one}", f"rm -rf {one}; mkdir -p {one}", f"mv -T {one} {other}"),
                *(f"rm -rf {one}; ln -s nowhere/x {one}", f"chmod 7{number % 8}0 {one}"),
            ]
        )

    with start("clone") as clone, start("overlay") as overlay:
        base = clone.snapshot
        seen = [(base, say(overlay, LISTING))]
        for _ in range(14):
            snapshot, listing = dice.choice(seen[-3:] if dice.random() < 0.7 else seen)
            writer, reader = dice.sample([clone, overlay], 2)
            writer.load(base, snapshot, Live())
            before = say(writer, f"{LISTING}; echo ==; " + "; ".join(change() for _ in range(5)))
            assert before.partition("==")[0] == listing
            seen.append((writer.snapshot, say(writer, LISTING)))
            writer.shell("; ".join(change() for _ in range(3)))  # Never captured.
            reader.load(base, seen[-1][0], Live())
            assert say(reader, LISTING) == seen[-1][1]
    assert len({listing for _, listing in seen}) > 8


def stamps(folder):
    return {
        str(path.relative_to(folder)): path.stat().st_ctime_ns
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_a_later_run_copies_only_what_differs(start, project, monkeypatch):
    monkeypatch.setattr("shepherd_ls.runtime.layers.disk.trusted", lambda seen, _: seen)
    names = [f"{top}/{n}" for top in ("src", "node_modules") for n in range(20)]
    write(project, dict.fromkeys(names, "first"))
    with start() as jail:
        folder = folder_of(jail)
        before = stamps(folder)
        say(jail, "echo agent >src/1; rm node_modules/1; echo new >src/new")
    write(project, {"src/2": "user's", "node_modules/2": "user's", "node_modules/new": "user's"})
    (project / "node_modules/3").unlink()
    with start() as jail:
        assert folder_of(jail) == folder
        assert fingerprint(folder, times=False) == fingerprint(project, times=False)
        copied = {name for name, stamp in stamps(folder).items() if stamp != before.get(name)}
        assert copied == {"src/1", "src/2", "node_modules/1", "node_modules/2", "node_modules/new"}
        assert {path.stat().st_nlink for path in folder.rglob("*") if path.is_file()} == {1}


def test_a_write_that_keeps_size_and_time_is_captured(start, project):
    write(project, {"a": "0"})
    with start() as jail:
        for number in range(1, 6):
            say(jail, f"touch -r a /tmp/t; printf {number} >a; touch -r /tmp/t a")
            with start(snapshot=jail.snapshot) as other:
                assert say(other, "cat a") == str(number)


def test_the_pool_is_bounded_and_can_be_drained(start, layer_store, project):
    write(project, {"a": "a"})
    with ExitStack() as stack:
        folders = {folder_of(stack.enter_context(start())) for _ in range(pool.SIZE + 2)}
        pool.drain(layer_store.store)
        assert sum(folder.exists() for folder in folders) == pool.SIZE + 2
    assert sum(folder.exists() for folder in folders) == pool.SIZE
    pool.drain(layer_store.store)
    assert not any(folder.exists() for folder in folders)


@pytest.mark.parametrize("lost", ["indexes", "fs", "file", "layer"])
def test_a_damaged_work_folder_is_made_anew(start, layer_store, project, lost):
    write(project, {"src/a": "user", "other": "other"})
    with start() as jail:
        other = folder_of(jail) / "other"
        say(jail, "echo agent >src/a; : >b")
    folder = layer_store.store.path / "folders/0"
    if lost == "indexes":
        (folder / "indexes").write_bytes(b"\xff")
    elif lost == "fs":
        shutil.rmtree(folder / "fs")
    elif lost == "file":
        other.unlink()
        (folder / "reviewed").touch()
        os.utime(folder / "reviewed", (1, 1))
    else:
        with layer_store.store.transaction() as db:
            layer = jail.snapshot.tree().layers[-1]
            db.execute("DELETE FROM layers WHERE id = ?", (layer,))
            db.execute("DELETE FROM entries WHERE layer = ?", (layer,))
    with start() as jail:
        assert say(jail, "ls; cat src/a") == "other\nsrc\nuser"


def test_a_link_left_in_place_of_a_folder_is_not_followed(start, project, tmp_path):
    write(project, {"src/a": "user", "target": str(outside := tmp_path / "outside")})
    write(outside, {"a": "precious"})
    with start() as jail:
        jail.shell('rm -r src; ln -s "$(cat target)" src')
    with start() as jail:
        assert say(jail, "cat src/a") == "user"
    assert (outside / "a").read_text() == "precious"


def test_nothing_that_a_command_prints_or_stores_names_its_work_folder(
    start, layer_store, home, project
):
    write(project, {"a": "a"})
    command = f"env | sort; pwd -P; cd ~ && pwd -P; realpath /tmp $TMPDIR; cat {project}/a"
    with start() as one, start() as other:
        assert folder_of(one) != folder_of(other)
        said = say(one, command)
        assert said == say(other, command)
        assert said.endswith(f"{project}\n{home}\n/tmp\n/tmp\na")
        assert one.live == other.live
        say(one, f"cd {project}; echo /tmp/x $PWD >paths; ln -s $PWD/a link")
        tree = one.snapshot.tree()
        assert layer_store.read(layer_store.entry(tree, "paths")).decode() == f"/tmp/x {project}\n"
        other.load(one.snapshot, one.snapshot, one.live)
        assert say(other, "readlink link; cat link") == f"{project}/a\na"


def test_a_workspace_in_the_home_folder_and_a_store_with_spaces(home, monkeypatch):
    monkeypatch.setenv("SHEPHERD_LS_BACKEND", "clone")
    monkeypatch.setenv("SHEPHERD_LS_HOME", str(home / "Application Support"))
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    write(home, {"code/app/a": "a", ".local/bin/tool": "#!/bin/sh\necho tool"})
    (home / ".local/bin/tool").chmod(0o755)
    with sp.open(home / "code/app") as ws:
        commands = f"cat {home}/code/app/a ~/code/app/a", "tool; ~/.local/bin/tool", "pwd"
        assert outputs(play(ws, *commands)) == ["aa", "tool\ntool\n", f"{home}/code/app\n"]


def test_the_real_workspace_is_unreadable_even_inside_a_readable_folder(layer_store, project):
    write(project, {"a": "a", "real": f"/.{project}"})  # So spelled, it is not redirected.
    write(project.parent, {"tool": "tool"})
    snapshot = freeze_granted(layer_store, Policy(), lambda _: None)
    settings = Settings(backend="clone", toolchain=(str(project.parent),))
    with Jails(layer_store).open(Policy(), settings) as jail:
        jail.load(snapshot, snapshot, Live())
        assert say(jail, 'cat "$(cat real)"/{../tool,a} 2>/dev/null') == "tool"


@pytest.mark.parametrize(
    ("text", "inside"),
    [
        ("cat /tmp/x /tmp/p/a >/tmp/project", "cat /W/t/x /W/fs/tmp/p/a >/W/t/project"),
        ("PATH=/h/.tools/bin:/h/bin:/tmp/p", "PATH=/h/.tools/bin:/W/h/bin:/W/fs/tmp/p"),
        ('-I/tmp/p file:///tmp "/tmp" ${X:-/tmp}', '-I/W/fs/tmp/p file:///W/t "/W/t" ${X:-/W/t}'),
        ('a/tmp ./tmp /tmpx /tmp.d "$X"/tmp $(x)/tmp s/a/h/', None),
    ],
)
def test_only_whole_paths_are_respelled_and_only_once(text, inside):
    places = {"/tmp": "/W/t", "/tmp/p": "/W/fs/tmp/p", "/h": "/W/h"}
    outer = {"/W/t": "/tmp", "/W/fs": "", "/W/h": "/h"}
    spelling = Spelling(places | {"/h/.tools": "/h/.tools", "/W": "/W"}, outer)
    once = spelling.inward(text.encode())
    assert once.decode() == (inside or text)
    assert spelling.inward(once) == once
    assert spelling.outward(once).decode() == text


@linux
def test_system_v_memory_goes_with_its_cell(start):
    def segments():
        return {line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()}

    with start() as jail:
        made = jail.shell("ipcmk -M 1").output.decode().split()[-1]
        assert made in segments()
        jail.checkpoint()
        assert made not in segments()
