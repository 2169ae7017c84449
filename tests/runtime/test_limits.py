import os
import subprocess
import sys

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.errors import LimitError
from tests.kit.cli import COMMAND
from tests.kit.folders import write
from tests.kit.scripts import bash, outputs, play, proposed, script, tools

MB = 1 << 20
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_a_file_cannot_grow_past_its_limit(ws, configure, backend):
    configure(max_file_bytes=MB)
    run = play(ws, "ulimit -f unlimited; head -c 3000000 /dev/zero >big", "wc -c <big")
    assert "raise `max_file_bytes`" in outputs(run)[0]
    assert outputs(run)[1].strip() == str(MB)


@pytest.mark.parametrize("then", ["", "; sleep 0.5"], ids=["seen at its end", "seen midway"])
def test_a_run_cannot_write_past_its_limit(ws, configure, backend, then):
    configure(max_run_bytes=3 * MB)
    fill = f"head -c {2 * MB} /dev/zero >"
    run = play(ws, fill + "a", f"{fill}/tmp/b{then}", "echo 1 >c")
    assert [step.exit_code for step in tools(run)] == [0, 1, 0]
    assert "raise `max_run_bytes`" in outputs(run)[1]
    assert set(proposed(run)) == {"a", "c"} and ws.usage().runs < 3 * MB
    run.resume(provider=script(fill + "d"))
    assert "raise `max_run_bytes`" in outputs(run)[-1]


def test_a_command_that_writes_without_end_is_ended(ws, configure, backend):
    configure(max_run_bytes=2 * MB)
    endless = f"for n in $(seq 2000); do head -c {MB} /dev/zero >f$n; sleep 0.02; done"
    run = play(ws, endless, "ls")
    assert "The command was ended" in outputs(run)[0] and outputs(run)[1] == ""
    assert not proposed(run)


def test_too_many_processes_are_ended_and_the_run_goes_on(ws, configure, backend):
    configure(max_processes=20)
    crowd = bash("for n in $(seq 40); do setsid sleep 100 & done; wait", timeout=60)
    run = play(ws, "for n in $(seq 10); do sleep 0.3 & done; wait", crowd, "echo alive")
    assert [step.exit_code for step in tools(run)] == [0, 137, 0]
    assert "raise `max_processes`" in outputs(run)[1] and outputs(run)[2] == "alive\n"


HOG = "perl -e '$x = 1; $x x= %d; sleep 100'"
MODEST = """
import mmap, os, time
reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
shared = b"x" * (30 << 20)
for _ in range(3):
    os.fork()
time.sleep(0.5)
"""


def test_the_process_that_takes_too_much_memory_is_ended_and_no_other(ws, configure, backend):
    configure(max_memory_bytes=60 * MB)
    run = play(ws, "sleep 100 & small=$!", HOG % (80 * MB), "kill -0 $small")
    assert [step.exit_code for step in tools(run)] == [0, 137, 0]
    assert "the largest one was ended. Use less, or raise `max_memory_bytes`" in outputs(run)[1]
    assert outputs(run)[2] == ""


def test_memory_is_summed_over_processes(ws, configure, backend):
    configure(max_memory_bytes=60 * MB)
    run = ws.exec(["bash", "-c", f"for n in 1 2 3 4 5 6 7; do {HOG % (10 * MB)} & done; wait -n"])
    assert run.summary().exit_code == 137 and "raise `max_memory_bytes`" in run.result


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_memory_that_is_reserved_or_shared_is_not_held(ws, configure, backend):
    configure(max_memory_bytes=100 * MB)
    run = ws.exec([sys.executable, "-c", MODEST])
    assert (run.status, run.result) == ("done", "")
    assert int(ws.exec(["cat", "/proc/self/oom_score_adj"]).result) >= 500


def test_one_run_too_many_is_refused_before_it_exists(ws, project):
    write(project, {".shepherd/config.toml": "max_parallel_runs = 2"})
    first, _ = (ws.start(command=["sleep", "100"]) for _ in range(2))
    with sp.open(project) as other, pytest.raises(LimitError, match="max_parallel_runs"):
        other.exec(["true"])
    assert len(ws.runs()) == 2
    first.stop()
    assert ws.exec(["true"]).status == "done"


@pytest.mark.parametrize(
    "name", ["file_bytes", "run_bytes", "memory_bytes", "processes", "parallel_runs"]
)
def test_a_project_cannot_raise_a_limit(ws, project, name):
    write(project, {".shepherd/config.toml": f"max_{name} = {10**15}"})
    with pytest.raises(sp.UsageError, match="consent"):
        ws.exec(["true"])


@pytest.mark.long
def test_a_gigabyte_of_output_takes_no_more_memory_than_a_megabyte(ws, project):
    def peak(size):
        command = [*COMMAND, "exec", "--", "sh", "-c", f"yes {'x' * 70} | head -c {size}"]
        return int(subprocess.check_output([sys.executable, "-c", PEAK, *command], cwd=project))

    # Two threads copy what is kept, and a peak is higher by chance if they do so at once.
    allowed = peak(10**6) * 1.1
    assert any(peak(10**9) < allowed for _ in range(4))
    assert os.path.getsize(ws.store.path / "trace.db") < 40 * MB


def test_a_megabyte_of_binary_output_is_kept_whole(ws):
    assert ws.exec(["head", "-c", "1000000", "/dev/zero"]).result == "\0" * 1_000_000
