"""A long-lived program in the jail, with a socket as its standard input and output."""

import pytest

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.read_file import read
from tests.kit.scripts import until


@pytest.fixture
def jail(backend, ws):
    log = ws.exec(["true"]).log
    with ws.jails.open(Policy(), ws.settings) as jail:
        jail.load(*log.snapshots(log.head()), Live())
        yield jail


def test_it_answers_across_commands_and_checkpoints_and_ends_with_the_jail(jail, ws):
    loop = 'echo started >&2; while read word; do echo $word >> log; echo "$GREETING $word"; done'
    program = jail.start(["sh", "-c", loop], {"GREETING": "hello"})
    with program.line, program.line.makefile("rb") as answers:
        for word in (b"one", b"two"):
            program.line.sendall(word + b"\n")
            assert answers.readline() == b"hello %s\n" % word
            assert jail.run(["tail", "-1", "log"]).output == word + b"\n"
            jail.checkpoint()
        assert read(ws.layer_store, jail.snapshot, "log") == b"one\ntwo\n"
        assert jail.live.jobs == ()
        assert until(program.errors.value) == b"started\n"
        jail.load(jail.base, jail.snapshot, Live())
        assert answers.read() == b""


def test_one_that_is_missing_is_refused_by_name(jail):
    with pytest.raises(UsageError, match="no-such-agent: command not found"):
        jail.start(["no-such-agent"])
