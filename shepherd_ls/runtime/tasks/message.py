"""A call in words: its title, and the agent's first message."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.snapshot import WORKSPACE

TITLE_WIDTH = 100


def title_of(name: str, args: Mapping[str, Any], note: str | None) -> str:
    prompt = args.get("prompt") or note
    if isinstance(prompt, str) and prompt.strip():
        title = prompt if name == "edit" else f"{name}: {prompt}"
    else:
        title = " ".join([name, *(f"{key}={_text(value)}" for key, value in args.items())])
    title = " ".join(title.split())
    return title if len(title) <= TITLE_WIDTH else title[: TITLE_WIDTH - 1] + "…"


def first_message(
    doc: str,
    values: Mapping[str, Any],
    note: str | None,
    repos: Mapping[str, str] | None = None,
    policy: Policy | None = None,
    schema: Mapping[str, Any] | None = None,
) -> str:
    parts = [doc]
    parts += [
        f'<argument name="{name}">\n{_text(values[name])}\n</argument>' for name in sorted(values)
    ]
    if note:
        parts.append(f"The user adds:\n{note}")
    if policy:
        parts.append(_grants(repos or {}, policy))
    if schema is not None:
        parts.append(
            "When you are done, make your last message one JSON value of this schema, and nothing "
            f"else:\n{json.dumps(schema, ensure_ascii=False, sort_keys=True)}"
        )
    return "\n\n".join(filter(None, parts))


def _grants(repos: Mapping[str, str], policy: Policy) -> str:
    lines = [f"`{name}` is {_folder(repos[name])}." for name in sorted(repos)]
    if not policy.writable:
        lines.append("You may read the workspace, and write nothing in it.")
    elif policy.writable == (WORKSPACE,) and not policy.readonly:
        lines.append("You may read and write the whole workspace.")
    else:
        lines.append(f"You may write only in: {_paths(policy.writable)}. All else is read-only.")
    if policy.writable and policy.readonly:
        lines.append(f"Read-only, but for what is named above: {_paths(policy.readonly)}.")
    if policy.hidden:
        lines.append(f"Hidden from you: {_paths(policy.hidden)}.")
    if policy.hosts:
        lines.append(f"You may reach these hosts, through the proxy: {', '.join(policy.hosts)}.")
    return "Your grants, which the kernel enforces:\n" + "\n".join(f"- {line}" for line in lines)


def _folder(path: str) -> str:
    return "the workspace" if path == WORKSPACE else f"the folder `{path}`"


def _paths(paths: tuple[str, ...]) -> str:
    return ", ".join("the workspace" if path == WORKSPACE else f"`{path}`" for path in paths)


def _text(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
