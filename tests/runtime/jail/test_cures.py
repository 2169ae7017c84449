"""What `doctor` tells a host that has no `overlay`, or no backend at all."""

import json
import shlex
import subprocess
import sys

import pytest

from shepherd_ls.runtime.jail import cures
from shepherd_ls.runtime.jail.host import Host, parse_mounts
from tests.kit.cli import COMMAND
from tests.kit.hosts import on

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux")
RESTRICTED = {"kernel.apparmor_restrict_unprivileged_userns": 1}
IN_DOCKER = {
    "container": "docker",
    "label": "docker-default (enforce)",
    "mounts": {"/": "overlay", "/proc": "proc", "/proc/kcore": "tmpfs"},
    "filters_namespaces": True,
}


def pasted(host):
    return "\n".join(line for cure in cures.for_overlay(host, "/s", "/w") for line in cure.commands)


def test_a_host_with_nothing_in_the_way_is_told_nothing():
    mounts = {"/": "ext4", "/w": "xfs", "/w2/x": "nfs", "/proc/sys/fs/binfmt_misc": "binfmt_misc"}
    for container in (None, "docker"):
        host = Host("6.8.0-31-generic", container, mounts=mounts)
        assert cures.for_overlay(host, "/s", "/w") == cures.for_clone(host) == []


def test_ubuntu_gets_a_profile_for_one_program_whatever_its_path(tmp_path):
    host = Host("6.8.0", settings=RESTRICTED, interpreter="/opt/my 'py'/*$(x)\"/python3")
    write, load = pasted(host).split("\n")
    assert "sysctl" not in write + load
    printing = write.rpartition(" | ")[0]
    text = subprocess.run(printing, shell=True, capture_output=True, text=True, check=True).stdout
    path = r"/opt/my\040\047py\047/\052\044\050x\051\042/python3"
    assert text == f'abi <abi/4.0>, profile shepherd-ls "{path}" flags=(unconfined) {{ userns, }}\n'


@pytest.mark.parametrize(
    ("facts", "options"),
    [
        ({}, "seccomp=shepherd-ls-seccomp.json systempaths=unconfined apparmor=unconfined"),
        ({"label": "", "filters_namespaces": False}, "systempaths=unconfined"),
        (
            {"settings": RESTRICTED, "filters_namespaces": False},
            "systempaths=unconfined apparmor=shepherd-ls-container",
        ),
        (
            {"container": "podman", "label": "u:r:container_t:s0", "filters_namespaces": False},
            "unmask=ALL label=disable",
        ),
    ],
)
def test_a_container_is_told_only_the_options_that_it_lacks(facts, options):
    host = Host("6.1.0", **IN_DOCKER | facts)
    words = shlex.split(pasted(host).replace("\\\n", ""))
    given = [words[n + 1] for n, word in enumerate(words) if word == "--security-opt"]
    assert given == options.split()
    assert words[-3:] == ["--volume", "shepherd-ls:/s", "IMAGE"]
    assert words[words.index("run") - 1] == host.container


@pytest.mark.parametrize(
    ("host", "words"),
    [
        (Host("4.4.0-19041-Microsoft"), "wsl --set-version"),
        (Host("5.10.16.3-microsoft-standard-WSL2"), "wsl --update"),
        (Host("6.6.87.2-microsoft-standard-WSL2", mounts={"/s": "9p"}), "SHEPHERD_LS_HOME"),
        (Host("6.1.0", settings={"user.max_user_namespaces": 0}), "user.max_user_namespaces=4096"),
        (Host("6.1.0", mounts=parse_mounts(r"none /w/a\040b tmpfs rw 0 0")), "umount '/w/a b'"),
    ],
)
def test_other_hosts_get_their_own_cure(host, words):
    assert len(cures.for_overlay(host, "/s", "/w")) == 1
    assert words in pasted(host)


def test_wsls_listener_is_named_and_yama_is_not():
    host = Host("6.6.87.2-microsoft-standard-WSL2", is_listened_to=True)
    assert [cure.commands[-1] for cure in cures.for_clone(host)] == ["networkingMode=nat"]


def doctor_on(kinds, project, *words):
    command = [*on(*kinds.split()), *COMMAND, "doctor", *words]
    env = ["env", "container=stand-in"]
    return subprocess.run(
        [*env, *command], cwd=project, capture_output=True, text=True, check=False
    )


def test_a_container_is_recognised_and_its_cure_is_printed(project):
    told = doctor_on("root masked-proc no-unshare", project).stdout
    assert "clone. `overlay` does not work here." in told
    advice = told.partition("To get `overlay` here")[2]
    assert "its seccomp profile refuses namespaces; parts of its /proc are covered" in advice
    assert "--security-opt seccomp=shepherd-ls-seccomp.json" in advice
    assert "The cost: " in advice


def test_overlay_needs_no_call_that_the_cure_leaves_out(project):
    assert (
        json.loads(doctor_on("cured-container", project, "--json").stdout)["backend"] == "overlay"
    )


def test_under_another_listener_overlay_works_and_clone_says_why_it_cannot(project):
    overlay, clone = json.loads(doctor_on("listener", project, "--json").stdout)["backends"]
    assert (overlay["works"], clone["works"]) == (True, False)
    assert "another program listens to its system calls" in clone["problem"]
    assert "ptrace_scope" not in clone["problem"]
