"""`textDocument/hover`: a hunk's diff. Whatever an agent wrote stays inside a fence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lsprotocol import types

from shepherd_ls.handlers.protocol import wording
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.state.editor import Editor, Shown
from shepherd_ls.handlers.state.folder import Seen

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import HunkReview

_SIDE_LINES = 400
_OTHER_FILES = 10


async def hover(editor: Editor, params: types.HoverParams) -> types.Hover | None:
    if not editor.client.options.hover:
        return None
    await editor.catch_up_briefly()
    if (document := editor.documents.find(params.text_document.uri)) is None:
        return None
    lines, shown = Lines(document.text, editor.client), await editor.shown(document)
    line, _ = lines.touched(types.Range(params.position, params.position))
    blocks = [_hunk(each, hunk) for each in shown for hunk in each.at(lines, line, line)]
    if line == 0 and editor.client.options.hints:
        here = {each.seen.run.id for each in shown if each.hunks}
        for folder, seen in editor.around(document):
            if seen.summary.waiting:
                blocks.append([wording.wait(seen.summary)])
                blocks[-1].append(f"  {wording.request(seen.summary.waiting)}")
            elif seen.open_files and seen.run.id not in here:
                blocks.append(await off_loop(_overview, seen, editor.buffers(folder)))
    if not blocks:
        return None
    if editor.client.markdown:
        text = "\n\n".join(wording.fenced(block, "diff") for block in blocks)
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text))
    text = "\n\n".join("\n".join(map(wording.visible, block)) for block in blocks)
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text))


def _hunk(shown: Shown, hunk: HunkReview) -> list[str]:
    conflict = ", in conflict with your change" if hunk.state == "conflict" else ""
    what = f"{wording.change(shown.file)}, {hunk.summary}{conflict}"
    why = "" if hunk.step is None else f" step {hunk.step}: {wording.one_line(hunk.why, 300)}"
    block = [f"@@ {wording.title(shown.seen.summary)}: {what} @@{why}", *_diff(hunk)]
    block += [f"# Your comment: {each}" for each in hunk.comments]
    if others := [each for each in shown.seen.open_files if each.path != shown.file.path]:
        block.append(f"# Also in this proposal: {wording.changes(others)}")
    return block


def _overview(seen: Seen, buffers: dict[str, str]) -> list[str]:
    """A proposal that lies in other files. New ones are shown whole, having no document yet."""
    block = [f"@@ {wording.title(seen.summary)} has changes to review @@"]
    for file in seen.open_files[:_OTHER_FILES]:
        block.append(f"# {wording.change(file)}")
        if file.change == "added":
            review = seen.run.proposal.review_file(file.path, buffers)
            block += [line for hunk in (review.hunks if review else ()) for line in _diff(hunk)]
    if (more := len(seen.open_files) - _OTHER_FILES) > 0:
        block.append(f"# and {more} more")
    return block


def _diff(hunk: HunkReview) -> list[str]:
    block = []
    for sign, side in (("-", hunk.old), ("+", hunk.new)):
        block += [sign + line for line in side[:_SIDE_LINES]]
        if len(side) > _SIDE_LINES:
            block.append(f"# {len(side) - _SIDE_LINES} more lines: see `shepherd-ls diff`")
    return block
