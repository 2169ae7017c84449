"""What is remembered of the user's ignored folders is what a new walk would find."""

import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest

from shepherd_ls.runtime.layers import disk, folder_dates
from shepherd_ls.runtime.layers.folder_dates import FolderDates
from tests.kit.folders import write

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture
def top(tmp_path):
    for folder in ("app/out", "other/out"):
        write(tmp_path / folder, {"a/deep/x.o": "x", "b/y.o": "y"})
    for age, file in enumerate(tmp_path.glob("*/out/**/*.o"), 1):
        os.utime(file, (age, age))
    return tmp_path / "app/out"


def look(dates, top):
    return dates.since({str(top): top.stat()}, 0)


@pytest.fixture
def warm(top):
    dates = FolderDates()
    assert look(dates, top) == look(dates, top)
    return dates


@pytest.mark.parametrize(
    "change",
    [
        "echo more >>a/deep/x.o",
        "touch b/y.o",
        "rm b/y.o",
        "mkdir -p c/d; touch c/d/z.o",
        "mv ../../other/out/b/y.o b",
        "rm -r a; mkdir -p a/deep; touch a/deep/x.o",
        "mv a ../gone; mv ../../other/out/a a",
        "mv a c",
        "cd ..; rm -r out; mkdir -p out/a/deep; touch out/a/deep/x.o",
        "cd ../..; mv app gone; mv other app",
    ],
)
def test_no_change_is_missed_and_none_after_it(top, warm, change):
    before = look(warm, top)
    subprocess.run(change, shell=True, cwd=top, check=True)
    assert before != look(warm, top) == look(FolderDates(), top)
    for file in top.glob("**/*.o"):
        os.utime(file, (99, 99))
    assert set(look(warm, top).values()) == {99 * 10**9}


def test_a_write_through_a_mapping_is_seen(top, warm):
    with open(top / "b/y.o", "r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
        look(warm, top)
        mapped[0] = 0
    assert look(warm, top) == look(FolderDates(), top)


@linux
def test_a_write_after_more_than_the_kernel_queues_is_seen(top, warm):
    files = [top / "b/y.o", top / "b"]  # Equal events in a row would count as one.
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(files[number % 2])
    (top / "a/deep/x.o").touch()
    assert look(warm, top) == look(FolderDates(), top)


@linux
def test_only_a_folder_that_was_written_in_is_listed_again(top, warm, monkeypatch):
    listed, listing = [], disk.listing
    monkeypatch.setattr(disk, "listing", lambda folder: listed.append(folder) or listing(folder))
    (top / "b/y.o").touch()
    look(warm, top)
    look(warm, top)
    assert listed == [str(top / "b")]


@linux
def test_a_folder_too_large_for_one_look_is_known_after_a_few(top, monkeypatch):
    whole, dates = look(FolderDates(), top), FolderDates()
    monkeypatch.setattr(folder_dates, "_MOST", 1)
    looks = [look(dates, top) for _ in range(5)]
    assert (looks[0], looks[-1]) == (None, whole)
