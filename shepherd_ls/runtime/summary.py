"""A run at a glance. Its JSON is what the command line prints and what the editors draw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.errors import RunGone, StoreError
from shepherd_ls.runtime.git.message import proposed_message
from shepherd_ls.runtime.git.work import GitWork, git_work, notices
from shepherd_ls.runtime.layers.left_out import index_warnings
from shepherd_ls.runtime.review.hunks.view import FileReview, HunkState
from shepherd_ls.runtime.review.merge.files import LiveFiles
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace import allowances, spending
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.allowances import RefusedHost
from shepherd_ls.runtime.trace.details import ACTIVE, Isolation, Json, Rank, Status, Waiting
from shepherd_ls.runtime.trace.log import Log, Record
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.usage import Usage, usage_of
from shepherd_ls.runtime.trace.wording import count, some, standing, tokens

_NOTHING_KEPT = ", and none of its changes were kept"
_EFFECT_FATES = {
    **dict.fromkeys(("waiting", "denied"), " before it was approved, so it was not done"),
    **dict.fromkeys(("firing", "cut_short"), ", and may have taken effect"),
    "fired": " just after it took effect",
}
_AFTERWARDS = {"failed": " (failed)", "cut_short": " (cut short)", "undone": " (undone)"}


@dataclass(frozen=True)
class Summary:
    id: str
    status: Status
    parent: str | None
    forked_at: int | None
    family: str
    """The id of its first ancestor. Runs that share it belong in one tree."""
    head: int | None
    """Null until the first step is recorded."""
    created: float
    updated: float
    task: str
    title: str
    model: str | None
    agent: str | None
    """`builtin` or an external agent's name. Null if no agent has worked in it."""
    result: Any
    error: str | None
    exit_code: int | None
    isolation: Isolation | None
    diverged_at: int | None
    replay_of: str | None
    attempt_of: str | None
    ranking: list[Rank] | None
    rank: Rank | None
    """Of an attempt: its row in the ranking of the run that it serves."""
    standing: str
    """Of an attempt: its number, rank and check result, in words."""
    fired: list[str]
    """The effects that it has had outside the jail, or may have had."""
    activity: str
    waiting: Waiting | None
    resumable: bool
    """It was cut short, and a resume with no prompt goes on from there."""
    usage: Usage
    tokens: str
    """The usage and its cost in words, or nothing if no model was called."""
    progress: str
    """How far its review has come, in words."""
    warnings: list[str]
    refused: list[RefusedHost]
    """The latest few hosts that it was refused, and that are still not allowed."""
    left_out: int
    """How many of the files that it wrote are not proposed: ignored, too large or odd."""
    left_out_paths: list[str]
    """Up to 100 names for them, the likeliest to be missed first. A folder ends in `/`."""
    files: list[FileReview]
    earlier: list[FileReview]
    """What was decided before the last follow-up."""
    git: list[GitWork]
    """The commits that it made and where it left `HEAD`. `warnings` says the same in words."""
    commit_message: str
    """What an accept with `commit` uses if it is given none."""

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def tally(self) -> Counter[HunkState]:
        """How many of its hunks are in each state."""
        return Counter(hunk.state for file in self.files for hunk in file.hunks)

    def to_json(self) -> Json:
        return vars(self) | {
            "files": [file.to_json() for file in self.files],
            "earlier": [file.to_json() for file in self.earlier],
            "git": [asdict(work) for work in self.git],
        }


def summarise(proposal: Proposal, activity: str, buffers: Mapping[str, str] | None) -> Summary:
    log = proposal.log
    record, steps = log.record(), log.steps()
    details = record.details
    leads = details.spec and details.spec.get("meta")
    usage = usage_of([*spending.own(log, steps), *(spending.of_attempts(log) if leads else ())])
    asked = details.waiting if record.status == "waiting" else None
    warnings = [*details.warnings, *_warnings(record, steps), *undo_log.problems(log)]
    works: list[GitWork] = []
    fired = undo_log.fired(log)
    refusals = allowances.refusals(log, steps)
    warnings += (f"{each.cure(log.id)}." for each in refusals)
    left_out_paths: list[str] = []
    try:
        left_out_paths = proposal.left_out_paths
        warnings += index_warnings(proposal.head().changeset.base)
        works = git_work(proposal.layer_store, log)
        left_out, files, earlier = proposal.left_out, proposal.review(buffers), proposal.earlier
    except StoreError as damage:  # One damaged run must not hide the others from a list.
        left_out, files, earlier, warnings = 0, [], [], [str(damage), *warnings]
    return Summary(
        id=log.id,
        status=record.status,
        parent=record.parent,
        forked_at=record.forked_at,
        family=log.family() if record.parent else log.id,
        head=record.head,
        created=record.created,
        updated=record.updated,
        task=details.task,
        title=details.title,
        model=details.model,
        agent=details.agent if details.model else None,
        result=details.result,
        error=details.error,
        exit_code=details.exit_code,
        isolation=details.isolation,
        diverged_at=details.diverged_at,
        replay_of=details.replay_of,
        attempt_of=details.attempt_of,
        ranking=details.ranking,
        rank=(rank := _rank(log, details.attempt_of)),
        standing=standing(details.attempt, rank) if details.attempt_of else "",
        fired=list(dict.fromkeys(each.effect for each in fired)),
        activity=activity,
        waiting=Waiting(effect=asked["effect"], input=asked["input"]) if asked else None,
        resumable=_is_resumable(record, steps) and not _lost_its_race(log, record, steps),
        usage=usage,
        tokens=tokens(usage),
        progress=_progress(files, fired),
        warnings=[*warnings, *notices(log.id, works)],
        refused=[RefusedHost(host=each.entry, reason=each.cause) for each in refusals],
        left_out=left_out,
        left_out_paths=left_out_paths,
        files=files,
        earlier=earlier,
        git=works,
        commit_message=proposed_message(log.chain(), works, details.title),
    )


def reviewed_again(summary: Summary, proposal: Proposal, today: LiveFiles) -> Summary:
    """The summary of a run that is as it was, after the user's files have changed."""
    files = proposal.review(today, as_last_read=True)
    fired = undo_log.fired(proposal.log) if summary.fired else []
    return replace(summary, files=files, progress=_progress(files, fired))


def _rank(log: Log, leader: str | None) -> Rank | None:
    with suppress(RunGone):
        ranking = Log(log.store, leader).record().details.ranking if leader else None
        return next((each for each in ranking or () if each["run"] == log.id), None)
    return None


def _progress(files: Sequence[FileReview], fired: Sequence[p.Effect]) -> str:
    if files or not fired:
        return _review(files) if files else "no changes"
    names = dict.fromkeys(each.effect + _AFTERWARDS.get(each.state, "") for each in fired)
    return f"ran {some(list(names))}; no file is changed"


def _review(files: Sequence[FileReview]) -> str:
    states = Counter(hunk.state for file in files for hunk in file.hunks)
    if not (waiting := states["pending"] + states["conflict"]):
        return "reviewed"
    conflicts = f", {count(states['conflict'], 'conflict')}" if states["conflict"] else ""
    return f"{count(waiting, 'hunk')} to review{conflicts}"


def _is_resumable(record: Record, steps: Sequence[Step]) -> bool:
    if record.status in (*ACTIVE, "done"):
        return False
    calls = (step.payload for step in steps if step.active and isinstance(step.payload, p.Tool))
    unrun = not record.details.replay_of and all(call.interrupted for call in calls)
    return bool(record.details.model) or (unrun and not record.details.had_input)


def _lost_its_race(log: Log, record: Record, steps: Sequence[Step]) -> bool:
    """Every attempt finished and none passed, so a resume would only rank them again."""
    if record.status != "failed" or not record.details.ranking:
        return False
    followed_up = any(step.kind in ("follow_up", "model") for step in steps)
    return not followed_up and all(each.status == "done" for each in log.attempts())


def _warnings(record: Record, steps: Sequence[Step]) -> list[str]:
    last = next((step.payload for step in reversed(steps) if step.kind != "effect"), None)
    found = list(last.warnings) if isinstance(last, p.Revert) else []
    inside = (step.payload for step in reversed(steps) if not isinstance(step.payload, p.OUTSIDE))
    match None if record.status in ACTIVE else next(inside, None):
        case p.ToolRequest() as request if record.head != record.forked_at:
            made = max(step.n for step in steps if step.kind == "tool_request")
            fate = _EFFECT_FATES.get(undo_log.effect_state(steps[made:]), _NOTHING_KEPT)
            found.append(f"`{request.summary}` was interrupted{fate}.")
        case p.Tool(interrupted=True) as call:
            request = p.ToolRequest(call.call, call.tool, call.input)
            found.append(f"`{request.summary}` was interrupted before it ended.")
    return found
