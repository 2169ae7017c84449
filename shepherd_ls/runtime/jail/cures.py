"""What keeps a backend from a host, with the narrowest change that lifts it and its cost.

Only what is in the way on this host is named, so nobody is told to give up more than they must.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from shepherd_ls.runtime.jail.host import Host

OVERLAY_CALLS = ("unshare", "mount", "umount2", "mount_setattr", "pivot_root")
"""Those that `overlay` needs and Docker's default seccomp profile refuses."""
_DOCKER_PROFILE = "https://raw.githubusercontent.com/moby/profiles/main/seccomp/default.json"
_NO_UPPER_LAYER = ("overlay", "nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "ecryptfs", "fuse")
_RESTRICTION = "kernel.apparmor_restrict_unprivileged_userns"
_KERNEL_CODE = "reach kernel code that is otherwise for root, where many an exploit has been found"


class Cure(NamedTuple):
    cause: str
    where: str
    """Where the commands are to be run."""
    commands: tuple[str, ...]
    cost: str


def for_overlay(host: Host, store: str, workspace: str) -> list[Cure]:
    found = [*_kernel(host), *_switches(host)]
    unfit = host.file_system(store).partition(".")[0] in _NO_UPPER_LAYER
    if host.container:
        found += _container(host, store if unfit else None)
    else:
        if host.settings.get(_RESTRICTION):
            found.append(_ubuntu(host.interpreter))
        if unfit:
            found.append(
                Cure(
                    f"The store is on {host.file_system(store)}, which cannot hold an overlay.",
                    "In your shell's profile",
                    ('export SHEPHERD_LS_HOME="/var/tmp/shepherd-ls-$USER"',),
                    "Earlier runs stay in the old store.",
                )
            )
    if inner := sorted(path for path in host.mounts if path.startswith(workspace + "/")):
        found.append(
            Cure(
                f"{inner[0]} is a mount inside the workspace.",
                "Take it out of the container's options" if host.container else "Here",
                () if host.container else (shlex.join(("sudo", "umount", *reversed(inner))),),
                "What it holds must be copied into the workspace, or linked from elsewhere.",
            )
        )
    return found


def for_clone(host: Host) -> list[Cure]:
    found = []
    if host.is_listened_to and host.wsl:
        found.append(
            Cure(
                "WSL's mirrored networking holds the one seccomp listener that is allowed.",
                "In Windows, put this in %UserProfile%\\.wslconfig and run `wsl --shutdown`",
                ("[wsl2]", "networkingMode=nat"),
                "Programs in WSL cannot reach those of Windows at localhost.",
            )
        )
    if host.settings.get("kernel.yama.ptrace_scope", 0) > 1:
        found.append(
            Cure(
                "Yama lets no process read the memory of its own children.",
                "On the host; from a scope of 3, reboot as well",
                _set("kernel.yama.ptrace_scope", 1),
                "Every program can debug the programs that it starts.",
            )
        )
    return found


def _kernel(host: Host) -> Iterator[Cure]:
    if host.wsl == 1:
        name = os.environ.get("WSL_DISTRO_NAME", "Ubuntu")
        command = f"wsl --set-version {shlex.quote(name)} 2"
        yield Cure("WSL 1 has no Linux kernel.", "In Windows", (command,), "/mnt/c is slower.")
    elif host.version < (5, 12):
        cause = f"Linux {host.release} is older than Linux 5.12."
        if host.wsl:
            yield Cure(cause, "In Windows", ("wsl --update", "wsl --shutdown"), "WSL restarts.")
        else:
            yield Cure(cause, "Install a newer kernel on the host", (), "A reboot.")


def _switches(host: Host) -> Iterator[Cure]:
    for name, value in (
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 4096),
    ):
        if host.settings.get(name) == 0:
            cost = f"Every user's programs can {_KERNEL_CODE}."
            yield Cure(f"{name} is 0.", "On the host", _set(name, value), cost)


def _set(name: str, value: int) -> tuple[str, ...]:
    return (
        f"echo {name}={value} | sudo tee -a /etc/sysctl.d/90-shepherd-ls.conf",
        "sudo sysctl --load /etc/sysctl.d/90-shepherd-ls.conf",
    )


def _ubuntu(interpreter: str) -> Cure:
    # AppArmor reads a path as a pattern, so any unusual byte goes by its number.
    path = re.sub(rb"[^\w/.+-]", lambda m: b"\\%03o" % m[0][0], os.fsencode(interpreter)).decode()
    return Cure(
        "AppArmor keeps user namespaces from programs that have no profile.",
        "Here",
        _apparmor_profile("shepherd-ls", f' "{path}"'),
        f"Whatever {interpreter} runs can make user namespaces, and so {_KERNEL_CODE}. To narrow "
        "that, install shepherd-ls with a Python that nothing else uses.",
    )


def _apparmor_profile(name: str, attachment: str = "") -> tuple[str, ...]:
    text = f"abi <abi/4.0>, profile {name}{attachment} flags=(unconfined) {{ userns, }}"
    file = f"/etc/apparmor.d/{name}"
    return (
        f"printf '%s\\n' {shlex.quote(text)} | sudo tee {file}",
        f"sudo apparmor_parser -r {file}",
    )


def _container(host: Host, unfit_store: str | None) -> Iterator[Cure]:
    causes: list[str] = []
    before: list[str] = []
    options: list[str] = []
    costs: list[str] = []
    if host.filters_namespaces:
        causes.append("its seccomp profile refuses namespaces")
        calls = ", ".join(f'"{name}"' for name in OVERLAY_CALLS)
        rule = f'.syscalls += [{{"names": [{calls}], "action": "SCMP_ACT_ALLOW"}}]'
        before += f"curl -fsSL {_DOCKER_PROFILE} |", f"  jq '{rule}' >shepherd-ls-seccomp.json"
        options.append("--security-opt seccomp=shepherd-ls-seccomp.json")
        costs.append(f"The container's programs can {_KERNEL_CODE}.")
    if host.masks_proc:
        causes.append("parts of its /proc are covered")
        podman = host.container == "podman"
        options.append(f"--security-opt {'unmask=ALL' if podman else 'systempaths=unconfined'}")
        costs.append("Root in it can change the host's kernel settings: run it as another user.")
    if host.label.endswith("(enforce)") or host.settings.get(_RESTRICTION):
        causes.append("AppArmor refuses it mounts")
        profile = "unconfined"
        if host.settings.get(_RESTRICTION):  # With no profile at all, it would get no namespace.
            before += _apparmor_profile(profile := "shepherd-ls-container")
        options.append(f"--security-opt apparmor={profile}")
        costs.append("AppArmor does not guard the host from it.")
    if ":container_t:" in host.label:
        causes.append("SELinux refuses it mounts")
        options.append("--security-opt label=disable")
        costs.append("SELinux does not guard the host from it.")
    if unfit_store:
        causes.append("the store is not on a volume")
        options.append(f"--volume {shlex.quote(f'shepherd-ls:{unfit_store}')}")
        costs.append("The store starts empty, and that folder must belong to the container's user.")
    if causes:
        engine = "podman" if host.container == "podman" else "docker"
        yield Cure(
            f"This is a container, and {'; '.join(causes)}.",
            "On the host, with your image (a dev container takes the options as `runArgs`)",
            (*before, f"{engine} run \\", *(f"  {option} \\" for option in options), "  IMAGE"),
            " ".join(costs),
        )
