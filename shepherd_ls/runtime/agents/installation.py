"""Where the makers' packages and the agents' sign-ins lie, and putting them there on request."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from shepherd_ls.runtime.agents.profile import Profile
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.store import new_id, remove_tree, store_home

_ASK_NODE = "JSON.stringify([process.execPath, parseInt(process.versions.node)])"
_KEYS = ("ANTHROPIC_", "OPENAI_", "CLAUDE_CODE_OAUTH", "CODEX_API_KEY")


@dataclass(frozen=True)
class Installation:
    name: str
    profile: Profile

    @property
    def folder(self) -> Path:
        return (store_home() / "agents" / f"{self.name}-{self.profile.version}").resolve()

    @property
    def node(self) -> Path:
        """The one that installed it. A project may pin an older one for itself."""
        return (self.folder / "node").resolve()

    @property
    def modules(self) -> Path:
        return self.folder / "node_modules"

    @property
    def exists(self) -> bool:
        return self.node.is_file()

    @property
    def login(self) -> Path:
        return store_home() / "logins" / self.name

    @property
    def is_signed_in(self) -> bool:
        """The token is the agent's own business, so its file is never opened."""
        return bool(self.profile.login_file) and (self.login / self.profile.login_file).exists()

    def install(self) -> None:
        """The folder appears whole or not at all. No script of a package runs."""
        profile, node = self.profile, self._find_node()
        draft = self.folder.with_name(f".{self.name}-{new_id()}")
        store_home().mkdir(0o700, parents=True, exist_ok=True)
        draft.mkdir(parents=True)
        try:
            options = ("--ignore-scripts", "--no-audit", "--no-fund", "--save-exact")
            wanted = f"{profile.package}@{profile.version}"
            done = _run(["npm", "install", "--prefix", str(draft), *options, wanted], draft)
            if done.returncode:
                said = " ".join(done.stderr.split())[-600:]
                raise UsageError(f"npm could not install {wanted}. Check its registry: {said}")
            (draft / "node").symlink_to(node)
            remove_tree(self.folder)
            draft.rename(self.folder)
        finally:
            remove_tree(draft)

    def sign_in(self, program: list[str], more: list[str]) -> int:
        """Run the agent's own sign-in on the caller's terminal, outside any project."""
        store_home().mkdir(0o700, parents=True, exist_ok=True)
        self.login.mkdir(0o700, parents=True, exist_ok=True)
        arguments, variables = self.profile.sign_in(self.login)
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_KEYS)}
        argv = [*program, *arguments, *more]
        return subprocess.run(argv, env=kept | variables, cwd=self.login, check=False).returncode

    def sign_out(self) -> None:
        remove_tree(self.login)

    def _find_node(self) -> Path:
        needs = f"{self.profile.title} needs Node.js {self.profile.node} or later, with npm"
        if not (shutil.which("node") and shutil.which("npm")):
            raise UsageError(f"{needs}, and there is none on your PATH. Install it, and try again.")
        done = _run(["node", "-p", _ASK_NODE], Path.home())
        try:
            path, version = json.loads(done.stdout)
        except ValueError as error:
            raise UsageError(f"{needs}, and `node` fails: {done.stderr.strip():.300}") from error
        if version < self.profile.node:
            raise UsageError(f"{needs}, and {path} is {version}. Put a newer one first on PATH.")
        return Path(path)


def _run(argv: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
