"""A project's guides for agents: in each folder `AGENTS.md`, or else `CLAUDE.md`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.layers.ignore import decode
from shepherd_ls.runtime.layers.snapshot import Snapshot, child, parents
from shepherd_ls.runtime.layers.store import LayerStore

NAMES = ("AGENTS.md", "CLAUDE.md")
_LIMIT = 40_000
_DEEPEST = 30
_AT_ONCE = 5


def guides_on_the_way(
    layer_store: LayerStore, base: Snapshot, paths: Iterable[str]
) -> dict[str, str]:
    """The guides below the workspace's root that bear on these paths, outermost first.

    They come from the user's files, so nothing that a run wrote returns to it as an instruction.
    """
    found: dict[str, str] = {}
    seen = {"."}
    for tree, inner in filter(None, map(base.locate, paths)):
        for folder in islice(("", *parents(inner), inner), _DEEPEST):
            if (outer := tree.outer(folder)) in seen:
                continue
            seen.add(outer)
            for name in NAMES:
                entry = layer_store.entry(tree, child(folder, name))
                if entry and entry.kind == "file" and entry.size and len(found) < _AT_ONCE:
                    with layer_store.open(entry) as file:
                        path = tree.outer(entry.path)
                        found[path] = text_of(file.read(_LIMIT * 4 + 4), path)
                    break
    return found


def text_of(data: bytes, name: str) -> str:
    text = readable(decode(data).encode(errors="replace")).replace("\r\n", "\n").strip()
    if len(text) > _LIMIT:
        return f"{text[:_LIMIT]}\n[Cut here. Read {name} for the rest.]"
    return text


def quoted(path: str, text: str) -> str:
    name = path.encode(errors="replace").decode()
    return f"The project's instructions for the folder of {name}:\n<guide>\n{text}\n</guide>"
