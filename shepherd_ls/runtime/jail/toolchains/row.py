"""The shape of one row of the toolchain table.

A path in a row is absolute or starts with `~`, and may be written as a shell would:
`${CARGO_HOME:-~/.cargo}/registry`. Patterns are regular expressions that must match whole.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Syntax = Literal["lines", "toml", "xml"]


@dataclass(frozen=True)
class Cache:
    """A folder that a run sees copy-on-write."""

    path: str
    linked: str = ""
    """Paths in it that never change in place. `clone` links to those and copies the rest."""
    linked_files: str = ""
    """The same, where only a file may be a link."""
    stored: bool = False
    """Whether a run's writes are part of its steps: true of what a build cannot make again."""
    needed_by: str = ""
    """If only installing needs it: a command and its next word. `clone` fills it for those."""
    child: str = ""
    """If it holds a folder for each project, the names of this project's.

    `{hash}` is eight characters of the URL-safe base 64 of the SHA-256 of the project's path.
    """


@dataclass(frozen=True)
class Config:
    """A file of settings that a run sees with its credentials taken out."""

    path: str
    syntax: Syntax = "lines"
    only: str = ""
    """If any key can hold a secret, the keys that are known not to. All others are left out."""
    without: str = ""
    """Keys that would send a tool where a jail cannot write."""
    found_above: bool = False
    """Whether the tool also looks for it in every folder above the project."""
    defaults: str = ""
    """Lines that go before the user's own. `{0}` is the row's first cache."""


@dataclass(frozen=True)
class Sync:
    """What the user runs to bring their environment in step with a changed manifest."""

    command: str
    """`{file}` is the manifest's name."""
    manifests: str
    lock: str = ""
    """If set, the command applies only where this file lies beside the manifest or above it."""


@dataclass(frozen=True)
class Toolchain:
    name: str

    programs: tuple[str, ...] = ()
    """Folders that every run may read."""
    project_programs: tuple[str, ...] = ()
    """Folders of a project that go first on its `PATH`."""
    quiet: Mapping[str, str] = field(default_factory=dict)
    """Variables that stop a check for updates, which the proxy would report as a refusal."""
    selectors: tuple[str, ...] = ()
    """Variables that choose an installation or a version. Every run gets them."""
    secrets: tuple[str, ...] = ()
    """What no run may read, even inside a folder that it is shown."""

    markers: tuple[str, ...] = ()
    """Names of files. The rest of the row applies to a project that holds one of them."""
    commands: tuple[str, ...] = ()
    """It also applies once a run calls one of these."""
    installed: tuple[str, ...] = ()
    """It also applies to every project if one of these paths exists."""

    caches: tuple[Cache, ...] = ()
    configs: tuple[Config, ...] = ()
    keys: Mapping[str, str] = field(default_factory=dict)
    """For a variable in the row's paths, the key that stands for it in the row's configuration."""
    passed: str = ""
    """The user's variables that come along, with their credentials taken out."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables to set. `{root}` is the workspace, and `{0}` the row's first cache."""

    clone_env: Mapping[str, str] = field(default_factory=dict)
    """Variables of every run on `clone`. `{home}`, `{tmp}` and `{top}` are in the work folder:
    the private two, and the one that stands for `/`. `{given}` is the user's own value."""
    clone_cure: str = ""
    """What to do instead, where the tool has to change something that `clone` only links to."""
    recorded: str = ""
    """A variable whose folder builds record. `clone` leaves its spelling alone."""
    told: tuple[str, ...] = ()
    """Programs whose caches go by the working folder. `clone` tells them the user's."""
    path_records: tuple[str, ...] = ()
    """Paths in a project at which the tool writes down absolute paths, for `clone` to translate."""
    marshalled_records: str = ""
    """Such records that are Python bytecode, and that the tool loads with no care for its place."""
    records_beside: Mapping[str, str] = field(default_factory=dict)
    """Names of files that are such records only beside a file of the other name."""
    baked_paths: str = ""
    """A file that marks a build whose programs hold absolute paths, which `clone` redirects."""

    sync: Sync | None = None
