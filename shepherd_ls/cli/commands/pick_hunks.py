"""Going through a proposal hunk by hunk. The user's files are written after the last answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shepherd_ls.cli.commands.edit_hunk import edit_hunk
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.snapshot import inside
from shepherd_ls.runtime.review.apply.refusals import Refused
from shepherd_ls.runtime.trace.wording import count

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.merge.file_status import Resolve
    from shepherd_ls.runtime.review.proposal import FileReview, HunkReview, Plan
    from shepherd_ls.runtime.run import Run

CONTEXT = 3
KEYS = {
    "y": "accept this hunk",
    "t": "take the agent's lines in place of yours",
    "m": "write conflict markers",
    "f": "you moved the file: accept the hunk there",
    "n": "leave it pending",
    "d": "discard it",
    "a": "accept it and the rest of this file",
    "e": "edit its new lines, and accept those",
    "c": "comment on it, for a follow-up",
    "q": "apply the answers so far, and quit",
}


def pick(
    screen: Screen, run: Run, paths: Sequence[str], ids: Sequence[str], done: list[Plan]
) -> None:
    """Each decision goes into `done` as it is made."""
    queue, proposal = _queue(run, paths, ids), run.proposal
    chosen: dict[str, list[str]] = {key: [] for key in "yftmnd"}
    comments: list[tuple[str, str]] = []
    whole = None
    for index, (file, hunk) in enumerate(queue, 1):
        if file is whole and hunk.state == "pending":
            chosen["y"].append(hunk.id)
            continue
        _show(screen, run, file, hunk)
        while (key := _ask(screen, file, hunk, f"({index}/{len(queue)})")) in "ce":
            if key == "e" and (amended := _edit(screen, run, hunk)):
                done.append(amended)
                chosen["y"] += amended.hunks
                comments = [each for each in comments if each[0] != hunk.id] + [
                    (new, text) for old, text in comments if old == hunk.id for new in amended.hunks
                ]
                key = "n"
                break
            if key == "c" and (text := screen.ask("Comment:")):
                comments.append((hunk.id, text))
        if key == "q":
            break
        if key == "a":
            key, whole = "y", file
        chosen[key].append(hunk.id)
    screen.gap()
    for comment in comments:
        proposal.comment(*comment)
    if comments:
        screen.line(f"Left {count(len(comments), 'comment')}. To send: shepherd-ls resume {run.id}")
    _carry_out(run, chosen, done)
    if not (done or comments):
        screen.line("Nothing was accepted.")


def _carry_out(run: Run, chosen: dict[str, list[str]], done: list[Plan]) -> None:
    ways: dict[str, Resolve | None] = {"y": None, "f": None, "t": "theirs", "m": "markers"}
    for key, resolve in ways.items():
        try:
            if chosen[key]:
                plan = run.proposal.accept(hunks=chosen[key], resolve=resolve, moved=key == "f")
                done.append(plan)
        except Refused as refusal:
            if not any(plan.edits for plan in done):
                raise
            outcome = "The remaining answers were not carried out."
            raise type(refusal)(refusal.cause, refusal.cure, outcome) from refusal
    if chosen["d"]:
        done.append(run.proposal.discard(hunks=chosen["d"]))


def _edit(screen: Screen, run: Run, hunk: HunkReview) -> Plan | None:
    try:
        amended = edit_hunk(run.proposal, hunk.id)
    except UsageError as error:
        screen.line((str(error), "yellow"))
        return None
    if amended.step is None:
        screen.line(("You changed nothing.", "dim"))
    return None if amended.step is None else amended


def _queue(
    run: Run, paths: Sequence[str], ids: Sequence[str]
) -> list[tuple[FileReview, HunkReview]]:
    every = [(file, hunk) for file in run.proposal.files for hunk in file.hunks]
    wanted = set() if paths or ids else {hunk.id for _, hunk in every}
    matches = {it: {h.id for f, h in every if inside(it, f.path) is not None} for it in paths}
    matches |= {it: {h.id for _, h in every if h.id.startswith(it)} for it in ids}
    for name, found in matches.items():
        if not found:
            raise UsageError(f"Run {run.id} proposes no {name}. See `shepherd-ls show {run.id}`.")
        wanted |= found
    return [(f, h) for f, h in every if h.id in wanted and h.state in ("pending", "conflict")]


def _show(screen: Screen, run: Run, file: FileReview, hunk: HunkReview) -> None:
    screen.gap()
    place = f":{hunk.start + 1}" if hunk.kind == "text" else ""
    screen.line((file.path + place, "bold"), (f"  {file.change}, hunk {hunk.id}", "dim"))
    if file.flagged:
        screen.line(("This file runs by itself. Read it with care.", "bold yellow"))
    today = _today(run, file) if hunk.kind == "text" else []
    if hunk.step is not None:
        screen.line((f"step {hunk.step}: {hunk.why}", "dim"))
    if hunk.kind != "text" or hunk.label:
        screen.line((hunk.summary, "cyan"))
    if hunk.state == "conflict":
        screen.line(("Conflict: ", "bold red"), f"{hunk.reason}.")
        screen.line(("Yours is marked !, what the agent saw -, and its proposal +.", "dim"))
    yours = today[hunk.start : hunk.end] if hunk.state == "conflict" else []
    for sign, lines, style in (
        (" ", today[max(hunk.start - CONTEXT, 0) : hunk.start], ""),
        ("!", yours, "yellow"),
        ("-", hunk.old, "red"),
        ("+", hunk.new, "green"),
        (" ", today[hunk.end : hunk.end + CONTEXT], ""),
    ):
        for line in lines:
            screen.line((sign + line, style))


def _today(run: Run, file: FileReview) -> list[str]:
    """The user's lines as they are now, to show around a hunk."""
    from shepherd_ls.runtime.plainfile import decode, read_plain

    path = run.workspace.root / file.location
    try:
        data = read_plain(path) or b""
        text = decode(data, path, "utf-8" if _is_utf8(data) else "latin-1")
    except UsageError:
        return []
    return text.removesuffix("\n").split("\n") if text else []


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _ask(screen: Screen, file: FileReview, hunk: HunkReview, place: str) -> str:
    has_lines = hunk.kind == "text" or (hunk.new and file.change == "added")
    keys = "tmndcq" if hunk.state == "conflict" else "yndaecq" if has_lines else "yndacq"
    keys = "ftndcq" if file.guess else keys
    verb = "Resolve" if hunk.state == "conflict" else "Accept"
    while (answer := screen.ask(f"{place} {verb} this hunk [{','.join(keys)},?]?")) is not None:
        key = {"yes": "y", "no": "n", "quit": "q"}.get(answer.lower(), answer.lower())
        if len(key) == 1 and key in keys:
            return key
        for key in keys:
            screen.line((f"  {key}  ", "bold"), KEYS[key])
    return "q"
