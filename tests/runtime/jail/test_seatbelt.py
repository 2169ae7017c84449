"""The macOS profile.

On any system, this reads it by the rule that the last match decides, which shows only that it says
what is meant. On a Mac, Seatbelt itself judges it, here and in `test_behaviour.py`.
"""

import re
import subprocess
import sys

import pytest

from shepherd_ls.runtime.jail.clone import seatbelt
from shepherd_ls.runtime.jail.launcher import darwin
from shepherd_ls.runtime.jail.launcher.rights import Rights, holds
from shepherd_ls.runtime.jail.network.hosts import Hosts

STORE = '/usr/odd "store") (allow default) \\'
APP = f"{STORE}/0/fs/app"
RIGHTS = Rights([(APP, True), (f"{APP}/site/docs", False), (f"{STORE}/0/fs/lib", False)])
NETSTAT = b"""Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50000        *.*                    LISTEN
tcp46      0      0  *.5432                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.50001        127.0.0.1.5432         ESTABLISHED
"""
NETTOP = b"""time,,interface,state,bytes_in
10:00:00.1,postgres.7,,,0
10:00:00.1,tcp6 *.5432<->*.*,,Listen,
10:00:00.1,tcp4 127.0.0.1:50000<->*:*,lo0,Listen,
10:00:00.1,tcp4 127.0.0.1:50001<->127.0.0.1:5432,lo0,Established,9
"""


def parse(text):
    stack = [[]]
    text = re.sub(r"(?m)^;.*", "", text)
    for token in re.findall(r'#?"(?:\\.|[^"\\])*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        else:
            stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)
    (forms,) = stack
    return forms


def fits(condition, target):
    match condition:
        case ["subpath", path]:
            return holds(path, target)
        case ["literal" | "global-name", name]:
            return name == target
        case ["fcntl-command", *numbers]:
            return target in numbers
        case [_, "unix-socket", place]:
            return fits(place, target)
        case [_, "tcp", address]:
            return target.startswith("localhost:") and address in (target, "localhost:*")
    return False


def verdict(operation, target, taken=frozenset({5432}), **options):
    secrets = [STORE, "/usr/app"]
    text = seatbelt.profile(["/usr"], secrets, f"{STORE}/0", RIGHTS, 50000, taken, **options)
    for action, *rest in reversed(parse(text)):
        names = [each for each in rest if isinstance(each, str)]
        conditions = [each for each in rest if isinstance(each, list)]
        named = any(operation.startswith(each.rstrip("*")) for each in names)
        named |= "default" in names and operation != "system-fcntl"  # It leaves that one out.
        if named and (not conditions or any(fits(each, target) for each in conditions)):
            return action
    return None


@pytest.mark.parametrize(
    ("operation", "target", "expected"),
    [
        ("file-read-data", "/usr/lib/x", "allow"),
        ("file-read-data", "/Users/me/.ssh/key", "deny"),
        ("file-read-data", "/usr/app/.env", "deny"),
        ("file-read-data", f"{STORE}/trace.db", "deny"),
        ("file-read-data", f"{STORE}/0/fs/lib/a", "allow"),
        ("file-write-data", f"{STORE}/0/fs/lib/a", "deny"),
        ("file-write-mode", "/usr/lib/x", "deny"),
        ("file-write-data", f"{APP}/a", "allow"),
        ("file-write-data", f"{APP}/site/docs/a", "deny"),
        ("file-write-unlink", f"{APP}/site", "deny"),
        ("file-write-unlink", f"{APP}/site/index", "allow"),
        ("network-outbound", f"{APP}/own.sock", "allow"),
        ("network-outbound", "/private/tmp/editor.sock", "deny"),
        ("network-outbound", "localhost:50000", "allow"),
        ("network-outbound", "localhost:8000", "allow"),
        ("network-outbound", "localhost:5432", "deny"),
        ("network-outbound", "app.test:443", "deny"),
        ("system-fcntl", "80", "deny"),
        ("system-fcntl", "110", "deny"),
        ("mach-lookup", "com.apple.FSEvents", "allow"),
    ],
)
def test_what_the_profile_allows(operation, target, expected):
    assert verdict(operation, target) == expected


@pytest.mark.parametrize(
    ("allowed", "expected"), [([], "deny"), (["localhost:5432"], "deny"), (["a.test"], "allow")]
)
def test_the_certificate_service_comes_only_with_another_machine(allowed, expected):
    online = Hosts(allowed).reach_other_machines
    assert verdict("mach-lookup", "com.apple.trustd.agent", online=online) == expected


@pytest.mark.host_dependent
@pytest.mark.skipif(sys.platform != "darwin", reason="it needs Seatbelt")
def test_seatbelt_takes_an_odd_path_as_a_path(tmp_path):
    inside = tmp_path.resolve() / 'odd "store") (allow default) \\'
    inside.mkdir()
    rights = Rights([(str(inside), True)])
    text = seatbelt.profile(["/usr", "/bin"], [], str(tmp_path), rights, 50000, {5432}, online=True)
    command = ["/usr/bin/sandbox-exec", "-p", text, "/usr/bin/touch", "in", "../out"]
    subprocess.run(command, cwd=inside, check=False)
    assert ((inside / "in").exists(), (tmp_path / "out").exists()) == (True, False)


def test_the_hosts_listeners_are_asked_of_nettop_where_netstat_shows_none(monkeypatch):
    commands = (["true"], ["/missing"], ["printf", "%s", NETTOP])
    monkeypatch.setattr(seatbelt, "_PORT_TABLES", commands)
    assert seatbelt.host_ports(50000) == {5432}
    assert seatbelt.host_ports(50001) is None


def test_loopback_stays_shut_unless_the_hosts_listeners_are_known():
    assert seatbelt.listening(NETSTAT, 50000) == {5432}
    assert seatbelt.listening(NETSTAT, 50001) is None
    assert verdict("network-outbound", "localhost:8000", None) == "deny"
    assert verdict("network-outbound", "localhost:50000", None) == "allow"


def test_an_unconfined_process_claims_no_others():
    assert darwin.members() == {}
