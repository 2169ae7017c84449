"""Runs made straight from layers and a log, with no jail: all that a review needs."""

import os
from pathlib import Path

from shepherd_ls.runtime.layers.freeze import freeze
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.merge.stack import stack
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.review.rebase import follow_up, with_buffers
from shepherd_ls.runtime.store import Store
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.details import Details
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import State
from tests.kit.folders import write


def link(target):
    return Content(os.fsencode(target), 0o777, link=True)


def script(text):
    return Content(text.encode(), 0o755)


def content(value):
    if isinstance(value, str):
        value = value.encode()
    return Content(value) if isinstance(value, bytes) else value


def numbered(count, **changed):
    """Lines `line 0` and on. `_3="x"` replaces one."""
    return "".join(changed.get(f"_{n}", f"line {n}\n") for n in range(count))


def states(proposal, buffers=None):
    return [hunk.state for file in proposal.review(buffers) for hunk in file.hunks]


def ids(proposal):
    return [hunk.id for file in proposal.files for hunk in file.hunks]


class Desk:
    """A workspace. Files map a path to text, bytes, a Content, or None to delete."""

    def __init__(self, root, areas=(".",)):
        self.root = Path(root)
        self.areas = areas
        self.store = Store(self.root)
        self.layer_store = LayerStore(self.store)

    def today(self):
        return Snapshot(
            tuple(freeze(self.layer_store, area, lambda _: None) for area in self.areas)
        )

    def write(self, files):
        for name, value in files.items():
            each, path = content(value), self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if each.link:
                path.symlink_to(os.fsdecode(each.data))
            else:
                write(self.root, {name: each.data})
                if isinstance(value, Content):
                    path.chmod(each.mode)

    def read(self, name):
        return (self.root / name).read_bytes()

    def text(self, name):
        return self.read(name).decode()

    def propose(self, before, after, buffers=None):
        self.write(before)
        base = with_buffers(self.layer_store, self.today(), buffers).save(self.store)
        log, lock = Log.create(self.store, Details())
        with lock, log.editing("done"):
            log.append(payloads.Start("edit", "work"), State(base, base, ""))
        proposal = Proposal(log, self.layer_store, self.today)
        self.work(proposal, after)
        return proposal

    def work(self, proposal, files):
        """One more tool step of the agent's."""
        head = proposal.log.head()
        writes = {path: content(value) for path, value in files.items()}
        snapshot = stack(self.layer_store, proposal.log.snapshots(head)[1], writes)
        state = head.state._replace(snapshot=snapshot.save(self.store))
        return proposal.log.append(payloads.Tool("call", "bash", {}, "", 0, sorted(files)), state)

    def resume(self, proposal, prompt="Go on."):
        today = self.today()
        rebased = follow_up(proposal, today, prompt)
        state = State(today.save(self.store), rebased.snapshot.save(self.store), "")
        proposal.log.append(payloads.FollowUp(prompt, rebased.report, rebased.discarded), state)
        return rebased

    def revert(self, proposal, step):
        proposal.log.append(payloads.Revert(step), parent=step)

    def reopen(self, run):
        return Proposal(Log(self.store, run), self.layer_store, self.today)
