"""What the editor at the other end can do, and where it departs from the specification."""

from __future__ import annotations

from dataclasses import dataclass, field

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]

from shepherd_ls.handlers.protocol.arguments import Options
from shepherd_ls.handlers.protocol.parse import parse


@dataclass(frozen=True)
class Client:
    options: Options = field(default_factory=Options)
    encoding: str = "utf-16"
    cr_ends_lines: bool = True
    applies_edits: bool = False
    versioned_edits: bool = False
    checks_every_version: bool = False
    keeps_edits_before_a_failure: bool = False
    file_operations: frozenset[str] = frozenset()
    action_literals: bool = False
    markdown: bool = False
    progress: bool = False
    lens_refresh: bool = False
    hides_refusals: bool = False

    @staticmethod
    def of(params: types.InitializeParams, encoding: str) -> Client:
        def has(name: str) -> bool:
            return bool(get_capability(params.capabilities, name, None))

        def listed(name: str) -> frozenset[str]:
            found = get_capability(params.capabilities, name, None) or ()
            return frozenset(getattr(each, "value", each) for each in found)

        name = params.client_info.name.lower() if params.client_info else ""
        operations = listed("workspace.workspace_edit.resource_operations")
        declared = has("workspace.workspace_edit.document_changes")
        on_failure = get_capability(
            params.capabilities, "workspace.workspace_edit.failure_handling", None
        )
        options = parse(Options, params.initialization_options, "initializationOptions")
        return Client(
            options=options,
            encoding=getattr(encoding, "value", encoding),
            cr_ends_lines=name not in ("neovim", "helix"),
            applies_edits=has("workspace.apply_edit"),
            # Neovim takes `documentChanges` without saying so, and checks only the first version.
            versioned_edits=declared or bool(operations),
            checks_every_version=options.writeClosedFiles or (declared and name != "neovim"),
            keeps_edits_before_a_failure=on_failure == types.FailureHandlingKind.Abort,
            file_operations=operations,
            action_literals=has("text_document.code_action.code_action_literal_support"),
            markdown="markdown" in listed("text_document.hover.content_format"),
            progress=has("window.work_done_progress"),
            lens_refresh=has("workspace.code_lens.refresh_support"),
            # Helix writes a command's error to its log and shows nothing.
            hides_refusals=name == "helix",
        )
