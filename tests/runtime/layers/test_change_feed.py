import mmap
import os
import random
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.jail.clone.file_index import FileIndex
from shepherd_ls.runtime.layers import change_feed
from shepherd_ls.runtime.layers.change_feed import ChangeFeed
from shepherd_ls.runtime.layers.freeze import freeze
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, tools

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the feed is Linux's inotify")

FOLDERS = ("a", "a/deep", "b", "c")
FILES = {f"{folder}/{name}": "text\n" for folder in FOLDERS for name in "xy"}
QUEUE = "$(cat /proc/sys/fs/inotify/max_queued_events)"
# Events that alternate are not merged, and the write after them is lost to the queue.
OVERFLOW = f"exec 5>>c/x 6>>c/y; for ((n = {QUEUE} / 2 + 9; n--;)); do echo >&5; echo >&6; done"


@pytest.fixture(autouse=True)
def vouched(monkeypatch):
    """Every tree is worth a feed. Gives, for each look, whether the walk was spared."""
    monkeypatch.setattr(change_feed, "WORTHWHILE", 1)
    looks, begin = [], ChangeFeed.begin

    def noting(self, *args, **options):
        looks.append((folders := begin(self, *args, **options)) is not None)
        return folders

    monkeypatch.setattr(ChangeFeed, "begin", noting)
    return looks


def any_command(dice, n):
    one, other = (f"{dice.choice(FOLDERS)}/{dice.choice('xyz')}" for _ in range(2))
    return dice.choice(
        [
            *[f"echo {n} >>{one}"] * 5,
            *[f"sed -i '$a{n}' {one}"] * 2,
            f"rm {one}",
            f"chmod +x {one}",
            f"mv {one} {other}",
            f"ln -f {one} {other}",
            f"ln -f {one} {other} && echo {n} >>{other}",
            f"ln {one} b/link && echo {n} >>b/link && rm b/link",
            f"ln {one} b/l && echo {n} >>b/l && mv b/l b/m && cp c/x b/t && mv b/t b/m",
            f"mkdir new && ln {one} new/link && echo {n} >>new/link; rm -r new",
            "mv b was && mv c b && mv was c",
        ]
    )


def on_disk(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(p.relative_to(root)): (p.read_bytes(), os.access(p, os.X_OK)) for p in files}


def held(layer_store, tree):
    files = (entry for entry in layer_store.walk(tree) if entry.kind == "file")
    return {e.path: (layer_store.read(e), bool(e.mode & 0o100)) for e in files}


def frozen(ws):
    return held(ws.layer_store, freeze(ws.layer_store, ".", lambda _: None))


def bash(root, command):
    subprocess.run(["bash", "-c", command], cwd=root, capture_output=True, check=False)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_freeze_by_the_feed_holds_what_a_walk_finds(ws, project, tmp_path, vouched, seed):
    dice = random.Random(seed)
    write(project, FILES | {"kept/linked": "text\n", "mapped/early": "0", "mapped/late": "0"})
    os.link(project / "kept/linked", outside := tmp_path / "outside")
    with ExitStack() as stack:

        def mapped(name):
            with open(project / "mapped" / name, "r+b") as file:
                return stack.enter_context(mmap.mmap(file.fileno(), 0))

        mappings = {10: mapped("early")}
        for n in range(50):
            if n == 20:
                mappings[25] = mapped("late")
            if n in mappings:
                mappings[n][:1] = b"1"
            elif n % 9 == 8:
                outside.write_text(str(n))
            else:
                bash(project, f"{OVERFLOW}; echo >>a/x" if n == 40 else any_command(dice, n))
            assert frozen(ws) == on_disk(project), n
    assert sum(vouched) > 20


def test_a_folder_that_new_rules_bring_in_is_watched_too(ws, project, vouched):
    write(project, {".gitignore": "build\n", "build/out": "1"})
    for text in ("build\n", "build\n", "", "", ""):
        write(project, {".gitignore": text})
        frozen(ws)
    Path(project, "build/out").write_text("2")
    assert frozen(ws) == on_disk(project) and vouched[-1]


def test_steps_on_clone_by_the_feed_hold_what_a_walk_finds(
    ws, project, tmp_path, vouched, configure
):
    configure(backend="clone")
    dice, plain = random.Random(0), tmp_path / "plain"
    for root in (project, plain):
        write(root, FILES | {"mapped/file": "0"})
    # Links stay within a step: a layer holds each name's bytes, not which names share a file.
    apart = 'for f in $(find . -type f -links +1); do cp -p "$f" c/t; mv c/t "$f"; done'
    commands = [f"{any_command(dice, n)}; {apart}; true" for n in range(25)]
    commands += [
        "ln a/deep/* $TMPDIR; for f in $TMPDIR/[xyz]; do echo more >>$f; rm $f; done",
        f"{OVERFLOW}; echo last >>mapped/file",
    ]
    run = play(ws, *commands)
    (tmp_path / "tmp").mkdir()
    for command, step in zip(commands, tools(run), strict=True):
        bash(plain, f"TMPDIR={tmp_path}/tmp; {command}")
        assert held(ws.layer_store, run.log.snapshots(step)[1].tree()) == on_disk(plain), command
    assert sum(vouched) > 8


def test_a_work_folder_keeps_its_feed_and_no_write_of_an_earlier_run(
    ws, project, home, configure, monkeypatch
):
    configure(backend="clone", caches=["~/cache"])
    write(home, {"cache/deep/old": ""})
    write(project, FILES)
    walked, changes = [], FileIndex.changes

    def noting(self, root, skip, feed, only):
        walked.append(only is None)
        return changes(self, root, skip, feed, only)

    monkeypatch.setattr(FileIndex, "changes", noting)
    play(ws, "true", "true")
    walked.clear()
    assert play(ws, "echo run >>a/x").read("a/x") == b"text\nrun\n"
    assert walked and not any(walked)
    with sp.open(project) as other:  # It has feeds of its own, as another process would.
        play(other, "echo other >>b/x; echo other >b/new")
    unseen = "ln c/x ~/cache/deep/new; echo unseen >>~/cache/deep/new; rm ~/cache/deep/new"
    assert outputs(play(ws, "cat [abc]/*[xw]", "true", unseen))[::2] == ["text\n" * 3, ""]
    assert walked[-4:] == [False, False, True, True]  # Both areas: in the step, and after the run.
    assert outputs(play(ws, "cat c/x")) == ["text\n"]


def test_a_step_on_clone_holds_what_a_live_process_wrote_through_a_mapping(ws, project, configure):
    configure(backend="clone")
    writer = """import mmap, os
file = open("data/file", "r+b")
memory = mmap.mmap(file.fileno(), 0)
open("ready", "w").close()
open("go").read()
memory[:1] = b"1"
open("done", "w").close()
open("go").read()
"""
    write(project, {"data/file": "0", "writer.py": writer})
    begin = f"mkfifo go ready done; {sys.executable} writer.py & cat ready"
    run = play(ws, "true", "true", begin, "true", "true >go; cat done")
    assert not any(output.strip() for output in outputs(run))
    assert run.read("data/file") == b"1"
