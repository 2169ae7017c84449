"""The macOS profile, read by the rule that the last match decides. No Mac is involved."""

import re

import pytest

from shepherd_ls.runtime.jail.clone import seatbelt
from shepherd_ls.runtime.jail.launcher import darwin
from shepherd_ls.runtime.jail.launcher.rights import Rights, holds

STORE = '/usr/odd "store") (allow default) \\'
APP = f"{STORE}/0/fs/app"
RIGHTS = Rights([(APP, True), (f"{APP}/site/docs", False), (f"{STORE}/0/fs/lib", False)])
NETSTAT = b"""Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50000        *.*                    LISTEN
tcp46      0      0  *.5432                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.50001        127.0.0.1.5432         ESTABLISHED
"""


def parse(text):
    stack = [[]]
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
        case ["literal", path]:
            return path == target
        case [_, "unix-socket", place]:
            return fits(place, target)
        case [_, "tcp", address]:
            return target.startswith("localhost:") and address in (target, "localhost:*")
    return False


def verdict(operation, target, taken=frozenset({5432})):
    text = seatbelt.profile(["/usr"], [STORE, "/usr/app"], f"{STORE}/0", RIGHTS, 50000, taken)
    for action, *rest in reversed(parse(text)):
        names = [each for each in rest if isinstance(each, str)]
        conditions = [each for each in rest if isinstance(each, list)]
        named = any(each == "default" or operation.startswith(each.rstrip("*")) for each in names)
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
    ],
)
def test_what_the_profile_allows(operation, target, expected):
    assert verdict(operation, target) == expected


def test_loopback_stays_shut_unless_the_hosts_listeners_are_known():
    assert seatbelt.listening(NETSTAT, 50000) == {5432}
    assert seatbelt.listening(NETSTAT, 50001) is None
    assert verdict("network-outbound", "localhost:8000", None) == "deny"
    assert verdict("network-outbound", "localhost:50000", None) == "allow"


def test_an_unconfined_process_claims_no_others():
    assert darwin.members() == {}
