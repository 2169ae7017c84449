"""Background processes come back from their images, inside the same jail, or else restart."""

import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.jail.launcher.criu.imager import FOLDER
from shepherd_ls.runtime.layers.snapshot import PRIVATE
from shepherd_ls.runtime.self_test.refusals import GUEST
from shepherd_ls.runtime.self_test.surroundings import Surroundings
from tests.kit.cli import shepherd
from tests.kit.folders import fingerprint, write
from tests.kit.scripts import bash, outputs, play, script, tools

CRIU = os.environ.get("SHEPHERD_LS_TEST_CRIU", "")
pytestmark = pytest.mark.skipif(
    not CRIU, reason="set SHEPHERD_LS_TEST_CRIU to what `.ci/install-criu DIR` prints"
)
GUESTS = Path(__file__).with_name("guests")
READY = "until [ -e /tmp/listening ]; do sleep 0.01; done"
SERVE = f"{sys.executable} remember.py & {READY}"
ASK = "curl -sS --noproxy '*' --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:8123/"


@pytest.fixture(autouse=True)
def settings(configure, project):
    def write_settings(toolchain=(), **more):
        configure(**{"criu": CRIU, "toolchain": [os.path.dirname(CRIU), *toolchain], **more})

    write_settings()
    shutil.copy(GUESTS / "remember.py", project)
    return write_settings


def answers(run):
    lines = (output.splitlines()[-1] for output in outputs(run) if output.strip())
    return [tuple(map(int, line.split())) for line in lines]


def comeback(run):
    step = [step.payload for step in run.trace if step.kind == "restore"][-1]
    return step.how, step.reason


def test_forks_count_on_from_their_step_apart_from_each_other_and_the_parent(ws, project):
    parent = play(ws, SERVE, ASK, ASK, ASK, ASK)
    number = answers(parent)[0][0]
    assert answers(parent) == [(number, count) for count in (1, 2, 3, 4)]
    with sp.open(project) as later:
        at = later.get(parent.id), tools(parent)[2].n
        forks = [at[0].fork(at[1], provider=script(*[ASK] * n), wait=False) for n in (1, 3)]
        for fork, last in zip(forks, (3, 5), strict=True):
            assert comeback(fork.wait()) == ("restored", "")
            assert answers(fork) == [(number, count) for count in range(1, last + 1)]
        again = forks[1].fork(forks[1].head, provider=script(ASK))
        assert answers(again)[-1] == (number, 6)
        assert again.proposal.files == []


def test_revert_and_a_follow_up_restore_too(ws):
    def once(run, step):
        if step.kind == "tool" and step.output.endswith(" 2\n") and not reverted:
            reverted.append(step.n)
            return sp.Revert(tools(run)[1].n, "Again.")
        return None

    reverted = []
    run = play(ws, SERVE, ASK, ASK, ASK, supervisor=once)
    assert [int(step.output.split()[1]) for step in tools(run)[1:]] == [1, 2, 2]
    run.resume("Go on.", provider=script(ASK))
    assert answers(run) == [(answers(run)[0][0], count) for count in (1, 2, 3)]


def test_a_restored_writer_fits_its_files_and_still_prints(ws):
    writer = "while read -r <>in; do echo $((++i)) >&4; echo heard $i; done 4>log"
    poke = "echo >in; until [ $(wc -l <log) = {} ]; do sleep 0.01; done; sleep 0.1"
    run = play(ws, "mkfifo in", bash(f"{writer} &"), poke.format(1), poke.format(2))
    fork = run.fork(tools(run)[2].n, provider=script(poke.format(2), f"ls -A {FOLDER}"))
    assert comeback(fork) == ("restored", "")
    assert fork.read("log") == b"1\n2\n"
    assert "heard 2" in outputs(fork)[-1]
    assert "No such file" in outputs(fork)[-1]


def test_nothing_outside_the_grant_can_be_reached_from_a_restored_process(
    home, ws, project, settings
):
    with ExitStack() as stack:
        around = Surroundings(stack, home, project, ws.store.path)
        settings([str(around.outside)])
        shutil.copy(GUEST, project)
        write(project, {".gitignore": ".env\n", ".env": "TOKEN=fake", "host.pid": str(os.getpid())})
        write(project, {"targets.json": json.dumps(around.targets)})
        before = fingerprint(around.outside)

        fork = play(ws, SERVE).fork(3, provider=script(ASK + "reach_out.py"))
        assert comeback(fork) == ("restored", "")
        attempts = json.loads(outputs(fork)[-1].partition("\n")[0])  # A hint on the port follows.
        assert len(attempts) > 40
        assert [name for name, worked in attempts.items() if worked] == []
        assert around.arrivals() == set()
        assert fingerprint(around.outside) == before


def test_a_restored_process_has_the_rights_of_the_original(ws, project):
    look = """
import ctypes, errno, os, re
print(re.findall(r"^(?:Cap|NoNew|Seccomp|[UG]id).*", open("/proc/self/status").read(), re.M))
print(open("/proc/self/limits").read(), ctypes.CDLL(None).prctl(27))
libc = ctypes.CDLL(None, use_errno=True)
print(libc.socket(40, 1, 0), errno.errorcode[ctypes.get_errno()])
if not os.fork():  # In namespaces of its own, only Landlock refuses a mount.
    libc.unshare(0x10020000)
    os._exit(libc.mount(b"none", b"/tmp", b"tmpfs", 0, None) and ctypes.get_errno())
print(errno.errorcode[os.waitstatus_to_exitcode(os.wait()[1])])
"""
    write(project, {"look.py": look})
    run = play(ws, SERVE, ASK + "look.py")
    fork = run.fork(3, provider=script(ASK + "look.py"))
    assert comeback(fork) == ("restored", "")
    assert outputs(fork)[-1] == outputs(run)[-1]
    assert outputs(fork)[-1].endswith("-1 EAFNOSUPPORT\nEPERM\n")
    assert outputs(fork)[-1].count("\\t" + "0" * 16) == 5


def image_files(ws, run, name):
    tree = run.log.snapshots(tools(run)[0])[1].tree(PRIVATE)
    return [
        path for layer in tree.layers for path in Path(ws.layer_store.folder(layer)).rglob(name)
    ]


def test_a_damaged_image_leads_to_a_restart(ws):
    run = play(ws, "sleep 600 &")
    (core,) = image_files(ws, run, "core-*.img")
    core.write_bytes(core.read_bytes()[:40])
    fork = run.fork(3, provider=script("pgrep -cx sleep"))
    how, reason = comeback(fork)
    assert (how, outputs(fork)[-1]) == ("restarted", "1\n")
    assert reason.startswith("CRIU could not restore")


def test_an_image_that_asks_for_a_capability_is_not_kept(ws):
    run = play(ws, "sleep 600 &")
    (core,) = image_files(ws, run, "core-*.img")
    # Bit 40 in the permitted and bounding sets, padded to fill the place of the ambient set.
    sets = b"\x50\0\x50%s\x58\0\x58\0\x60\0\x60%s"
    data = core.read_bytes().replace(sets % (b"\0", b"\0"), sets % ((b"\x80\x82\x80\0",) * 2))
    core.write_bytes(data.replace(b"\x98\x01\0" * 2, b""))
    fork = run.fork(3, provider=script("grep -h CapPrm /proc/$(pgrep -x sleep)/status"))
    assert comeback(fork) == ("restarted", "Process 4 differs from the jail in CapPrm.")
    assert outputs(fork)[-1].split() == ["CapPrm:", "0" * 16]


OWN_FILTER = (
    "import ctypes, struct, time; allow = ctypes.c_uint64(0x7FFF0000 << 32 | 6); "
    "ctypes.CDLL(None).prctl(22, 2, struct.pack('HP', 1, ctypes.addressof(allow))); "
    "open('/tmp/listening', 'w'); time.sleep(600)"
)
WATCHER = (
    "import ctypes, time; libc = ctypes.CDLL(None); "
    "libc.inotify_add_watch(libc.inotify_init(), b'.', 2); "
    "open('/tmp/listening', 'w'); time.sleep(600)"
)


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "changed", "reason"),
    [
        ("sleep 600 | cat &", {}, "A pipe joins"),
        (f'{sys.executable} -c "{OWN_FILTER}" & {READY}', {}, "Seccomp_filters"),
        (f'{sys.executable} -c "{WATCHER}" & {READY}', {}, "CRIU could not dump"),
        (SERVE, {"max_image_bytes": 1_000_000}, "max_image_bytes"),
        ("sleep 600 &", {"criu": "off"}, "is off"),
        ("sleep 600 &", {"criu": "/no/criu"}, "/no/criu, which is not a program"),
        ("sleep 600 &", {"criu": "/bin/false"}, "fails its probe"),
        ("sleep 600 &", {"backend": "clone"}, "`clone` backend"),
    ],
    ids=["pipe", "filter", "inotify", "large", "off", "absent", "broken", "clone"],
)
def test_what_has_no_image_restarts_and_the_trace_says_why(ws, settings, command, changed, reason):
    settings(**changed)
    alive = "kill -0 $job && echo alive"
    run = play(ws, f"{command}\njob=$!", alive)
    assert outputs(run)[-1] == "alive\n"
    assert image_files(ws, run, "*.img") == []
    how, why = comeback(run.fork(3, provider=script("true")))
    assert how == "restarted"
    assert reason in why


def test_a_criu_that_an_agent_could_change_is_not_run(ws, project, settings):
    settings(criu=shutil.copy(CRIU, project))
    fork = play(ws, "sleep 600 &").fork(3, provider=script("true"))
    assert "lies in the workspace" in comeback(fork)[1]


def test_only_steps_that_leave_processes_store_images_and_gc_frees_them(ws):
    assert image_files(ws, play(ws, "true"), "*.img") == []
    images = image_files(ws, play(ws, "sleep 600 &"), "*.img")
    assert images
    ws.gc(everything=True)
    assert [path for path in images if path.exists()] == []


def test_doctor_says_whether_forks_restore_processes(project, settings):
    assert "forks restore them" in shepherd(project, "doctor").out
    settings(criu="off")
    assert "start them again. The `criu` setting is off." in shepherd(project, "doctor").out
