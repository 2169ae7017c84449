"""All that surrounds one life of an agent's process: its home, its gateway and its recorder."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from shepherd_ls.runtime.agents.agent import KEYS, Agent
from shepherd_ls.runtime.agents.personal import MOST_BYTES, users_files, users_text
from shepherd_ls.runtime.agents.profile import Setting
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Cancelled, Failed, Rewound, ShepherdError, UsageError
from shepherd_ls.runtime.gateway.routes import Upstream
from shepherd_ls.runtime.gateway.server import Gateway
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.jail.stdio.request import Stdio
from shepherd_ls.runtime.workers.acp import memory
from shepherd_ls.runtime.workers.acp.effects import EffectServer
from shepherd_ls.runtime.workers.acp.inbox import Inbox
from shepherd_ls.runtime.workers.acp.meter import Meter
from shepherd_ls.runtime.workers.acp.recorder import Recorder
from shepherd_ls.runtime.workers.acp.relayed import Relayed

_WHERE = """\
# Where you work

You work in a jail, on a private copy of the project. The user reviews your changes as a proposal \
afterwards, so leave only what belongs in the change, and commit only if asked. The network is \
closed but for the hosts that the user has allowed. A refusal by the jail is final: do what you \
can without, and say what was refused.
"""
_UNPACK = ("/bin/sh", "-c", "cd && exec tar -xmf -")


class Stage:
    """Leaving it by an error or a stop keeps the agent's work so far."""

    def __init__(
        self, driver: Driver, agent: Agent, meter: Meter, *, in_terminal: bool = False
    ) -> None:
        self.driver, self.agent, self._in_terminal = driver, agent, in_terminal
        self.resumed = memory.last_session(driver.log.chain(), agent.name)
        if self.resumed:
            driver.jail.backend.prefer(memory.session_of(self.resumed)["folder"])
        self.jail = driver.ready()
        self.jail.agent_folder = str(agent.installation.folder)
        self.inbox = Inbox()
        self.recorder = Recorder(driver, agent, meter, in_terminal=in_terminal)
        self.effects = EffectServer(self.recorder, self.inbox)
        self.relayed = Relayed(
            agent, self.recorder, self.inbox, self.effects, in_terminal=in_terminal
        )
        upstreams = {api: Upstream.of(driver.settings, api, KEYS[api]) for api in agent.apis}
        self.gateway = Gateway(upstreams, self.relayed)
        self.recorder.own_hosts.add(self.gateway.address)
        self.jail.backend.proxy.access.lend(self.gateway.address)

    def __enter__(self) -> Stage:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self.relayed.settle()
            if isinstance(error, ShepherdError | Cancelled) and self.driver.is_at_work:
                with suppress(ShepherdError, Cancelled, Rewound):  # The first cause is the cause.
                    self.recorder.cut_off()
        finally:
            self.driver.forget()
            self.jail.end_processes()
            self.jail.backend.proxy.access.lend(None)
            self.inbox.close()
            self.gateway.close()

    def furnish(self, model: str | None) -> dict[str, str]:
        """Put the agent's settings into the jail's home. Returns its variables."""
        profile, jail = self.agent.profile, self.jail
        home = jail.inward(os.path.realpath(Path.home()))
        setting = Setting(
            home,
            self.recorder.folder,
            self.gateway.urls,
            self.gateway.token,
            self.gateway.tools_url if self.effects.tools and not self._in_terminal else None,
            self.agent.login,
            model,
            self._in_terminal,
        )
        files: dict[str, str | bytes | Path] = {**profile.files(setting)}
        copies: dict[str, Path] = {}
        if profile.instructions and not self.resumed:  # A conversation keeps those it began with.
            files[profile.instructions] = f"{users_text(profile.instructions)}\n\n{_WHERE}".lstrip()
            files |= profile.first_files()
            copies = dict(users_files(profile.personal))
        if files:
            unpacked = jail.run(_UNPACK, _packed(files, copies), Watch(60))
            if unpacked.exit_code:
                said = readable(unpacked.output).strip()
                raise Failed(f"The settings of {self.agent.title} could not be put in: {said:.300}")
        return profile.variables(setting) | self.agent.own.env

    def follow_move(self, variables: Mapping[str, str]) -> None:
        """On `clone`, another run may be in the work folder that the conversation began in."""
        agent, folder = self.agent, self.recorder.folder
        has_moved = self.resumed and memory.session_of(self.resumed)["folder"] != folder
        if has_moved and (arguments := agent.profile.moving(folder)) and not agent.own.command:
            watch = Watch(self.driver.settings.agent_seconds, cancel=self.driver.mailbox.interrupt)
            if self.jail.run([*agent.program(), *arguments], Stdio(env=variables), watch).exit_code:
                self.resumed = None

    def attend(self, patience: float) -> bool:
        """Do what the agent's side asks, and heed the run's mail. Returns whether it asked."""
        served = self.inbox.serve(patience)
        self.driver.mailbox.heed()
        self.relayed.watch()
        if self.driver.mailbox.retry.is_set():
            self.driver.mailbox.retry.clear()
            if self.relayed.under_way:  # The agent sends a request again when its line breaks.
                self.gateway.connections.cut()
        if self.jail.is_overdrawn():
            for call in list(self.recorder.open)[-1:]:
                self.recorder.finish(call, self.recorder.so_far(call), loadable=False)
            self.recorder.loose_changes()
        return served


def _packed(files: Mapping[str, str | bytes | Path], copies: Mapping[str, Path]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:

        def add(name: str, data: bytes, mode: int = 0o644, link: str = "") -> None:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.uid, entry.gid = len(data), mode, os.getuid(), os.getgid()
            if link:
                entry.type, entry.linkname = tarfile.SYMTYPE, link
            archive.addfile(entry, io.BytesIO(data))

        for name, path in copies.items():
            if packed.tell() + (status := path.stat()).st_size > MOST_BYTES:
                raise UsageError(
                    f"With {path}, the agent's skills and commands are over {MOST_BYTES:,} bytes. "
                    "Move large files out of their folders."
                )
            add(name, path.read_bytes(), 0o755 if status.st_mode & 0o100 else 0o644)
        for name, content in files.items():
            if isinstance(content, Path):
                add(name, b"", link=str(content))
            else:
                add(name, content.encode() if isinstance(content, str) else content)
    return packed.getvalue()
