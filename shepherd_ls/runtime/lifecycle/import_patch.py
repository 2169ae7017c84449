"""A patch as a finished run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shepherd_ls.runtime.driver.crew import Crew
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.lifecycle.start import Launch, first_step
from shepherd_ls.runtime.review.patch.write import apply_patch
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.payloads import Note
from shepherd_ls.runtime.trace.step import State

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.workspace import Workspace


def import_patch(workspace: Workspace, patch: bytes, title: str) -> Run:
    """Nothing is run, so no jail is needed."""
    with workspace.store.busy():
        return _import(workspace, patch, title)


def _import(workspace: Workspace, patch: bytes, title: str) -> Run:
    layer_store, store = workspace.layer_store, workspace.store
    launch = Launch(workspace, workspace.settings, Policy(), Crew())
    base = freeze_granted(layer_store, launch.policy, lambda _: None)
    patched = apply_patch(layer_store, base, patch)
    files = [change.path for change in changes(layer_store, base, patched).files]
    start = first_step(launch, "import", "The user imported a patch.")
    details = {"task": "import", "title": title, "isolation": {"backend": None, "gaps": []}}
    with store.transaction():
        log, lock = Log.create(store, details)
        with lock:
            state = State(key := base.save(store), key, Live().save(store))
            log.append(start, state)
            note = Note(f"The patch changed: {', '.join(files)}", "runtime", files)
            log.append(note, state._replace(snapshot=patched.save(store)))
            log.update("done")
    store.announce()
    return workspace.get(log.id)
