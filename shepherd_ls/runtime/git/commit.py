"""Committing exactly what the user accepted.

The accepted hunks are placed in `HEAD`'s files as they would be in today's, so the user's own edits
stay out, also those in the same file. The result goes into an index of its own, on which their Git
runs `git commit`, with their identity, hooks and signing. The same hunks are placed in the real
index, where what they had staged thus stays staged. Like `git commit --only`, we hold that index's
lock throughout and replace it only once the commit exists.

`check` comes before the accept and refuses all that can be foreseen. A hook or a signing key may
still refuse afterwards: the hunks then stay accepted, and committing can be tried again.
"""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from shepherd_ls.runtime.errors import CommitError, UsageError
from shepherd_ls.runtime.git.accepted import Accepted, earlier_rounds, this_round
from shepherd_ls.runtime.git.command import Git
from shepherd_ls.runtime.git.stage import Converter, Stage
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import parents
from shepherd_ls.runtime.review.apply.plan import Names, Plan
from shepherd_ls.runtime.review.hunks.content import Buffers
from shepherd_ls.runtime.review.hunks.flags import runs_by_itself
from shepherd_ls.runtime.review.merge.file_status import Resolve
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace.payloads import Json

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_LOCK_SECONDS = 1.0
_PLAIN_ACCEPT = "or accept without committing"


@dataclass(frozen=True)
class Committed:
    id: str
    branch: str | None
    subject: str
    files: tuple[str, ...]
    staged_apart: tuple[str, ...] = ()
    """Files whose staged text differs in the committed lines, and was left as it was."""

    @property
    def summary(self) -> str:
        said = f"Committed {self.id:.7} on {self.branch or 'a detached HEAD'}: “{self.subject}”."
        if self.staged_apart:
            names = ", ".join(self.staged_apart)
            said += f" What you staged in {names} changes those lines, and stays staged."
        return said

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "branch": self.branch,
            "subject": self.subject,
            "files": list(self.files),
        }


@dataclass(frozen=True)
class _Draft:
    """A commit that is worked out, with nothing written yet."""

    repository: Repository
    converter: Converter
    parent: str | None
    rounds: list[Accepted]
    files: Stage


@dataclass(frozen=True)
class Committer:
    """Commits the accepted hunks among `paths` and `hunks`; by default, all of the run's."""

    proposal: Proposal
    message: str
    paths: Names | None = None
    hunks: Names | None = None
    verify: bool = True
    """False skips the `pre-commit` and `commit-msg` hooks."""

    NOTHING: ClassVar[str] = "Nothing was committed: no accepted change is missing from HEAD."

    def check(
        self, resolve: Resolve | None = None, buffers: Buffers | None = None, *, moved: bool = False
    ) -> None:
        """Raise what accepting and then committing would, before anything is written."""
        if resolve == "markers":
            raise UsageError(
                "Conflict markers are not committed. Accept, settle them, then commit."
            )
        if not self.message.strip() or "\0" in self.message:
            raise UsageError("The commit message is empty or holds a NUL. Give another, or none.")
        plan = self.proposal.plan_accept(
            self.paths, self.hunks, resolve=resolve, moved=moved, buffers=buffers
        )
        try:
            if draft := self._draft(buffers, plan):
                for person in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
                    draft.converter.git.run("var", person)
                _require_known_hooks(draft.converter.git, self.proposal.log.store.root, plan)
        except CommitError as error:
            raise CommitError(f"{error} Nothing was written.", error.output) from error

    def commit(self, buffers: Buffers | None = None) -> Committed | None:
        """None if `HEAD` already has all that is accepted."""
        try:
            draft = self._draft(buffers, Plan())
            return self._make(draft) if draft and draft.files.changed else None
        except CommitError as error:
            state = "The hunks stay accepted; accept and commit again to commit them."
            raise CommitError(f"{error} {state}", error.output) from error

    def _draft(self, buffers: Buffers | None, coming: Plan) -> _Draft | None:
        root, is_whole = self.proposal.log.store.root, self.paths is None and self.hunks is None
        with self.proposal.log.held():
            rounds = list(earlier_rounds(self.proposal, buffers)) if is_whole else []
            rounds.append(this_round(self.proposal, self.paths, self.hunks, buffers, coming))
        if not (paths := {path for each in rounds for path in each.files(each.hunks)}):
            return None
        repository = _repository_of(root, paths)
        converter = Converter(git := Git(repository.top), str(root))
        _require_idle(repository, git)
        for each in reversed(rounds):
            converter.likely |= {file.source: file.old for file in each.changeset.files if file.old}
        parent = _head(git)
        files = Stage.of_commit(converter, parent)
        for each in rounds:
            # A hunk that was edited since and does not fit is one that the user has made their own.
            if unplaced := each.files(each.place(files) - each.edited):
                raise CommitError(
                    f"The change to {', '.join(unplaced[:3])} builds on work of yours that is not "
                    f"committed. Commit that first, {_PLAIN_ACCEPT}."
                )
        return _Draft(repository, converter, parent, rounds, files)

    def _make(self, draft: _Draft) -> Committed:
        git, index = draft.converter.git, draft.repository.git / "index"
        with _locked(index) as lock, tempfile.TemporaryDirectory() as scratch:
            if _head(git) != draft.parent:
                raise CommitError("HEAD moved just now.")
            staged = Stage.of_index(draft.converter)
            unplaced = {path for each in draft.rounds for path in each.files(each.place(staged))}
            own, after = (replace(git, index=Path(scratch, name)) for name in ("own", "after"))
            if index.exists():  # Its times and its sparse-checkout marks spare reading every file.
                shutil.copy2(index, f"{scratch}/own")
                shutil.copy2(index, f"{scratch}/after")
            own.run("read-tree", *(("--reset", draft.parent) if draft.parent else ("--empty",)))
            draft.files.write(own)
            staged.write(after)
            for each in (own, after):
                each.run("update-index", "-q", "--ignore-submodules", "--refresh")
            if draft.parent and own.line("write-tree") == git.line("rev-parse", "HEAD^{tree}"):
                raise CommitError("Git's filters leave nothing of the accepted changes to commit.")
            shutil.copyfile(f"{scratch}/after", lock)
            shutil.copystat(f"{scratch}/after", lock)
            try:
                self._run_commit(own, Path(scratch))
            finally:  # Ctrl-C in a `post-commit` hook comes when the commit is made.
                if _head(git) != draft.parent:
                    os.replace(lock, index)
        name, subject = git.line("log", "-1", "--no-show-signature", "--format=%H %s").split(" ", 1)
        branch = git.line("branch", "--show-current") or None
        files = tuple(draft.files.changed)
        return Committed(name, branch, subject, files, tuple(filter(unplaced.__contains__, files)))

    def _run_commit(self, git: Git, scratch: Path) -> None:
        """Git starts its editor after the hooks that may stage more, so ours checks the tree."""
        strays = scratch / "strays"
        changes = f"git diff-index --cached --name-only {git.line('write-tree')}"
        editor = f"{changes} >{shlex.quote(str(strays))} && test ! -s {shlex.quote(str(strays))} #"
        (scratch / "message").write_bytes(self.message.encode(errors="replace"))
        words = ["commit", "--quiet", "--edit", "--no-status", "--cleanup=whitespace"]
        words += [f"--file={scratch}/message", *["--no-verify"] * (not self.verify)]
        try:
            git.run(*words, env={"GIT_EDITOR": editor})
        except CommitError as error:
            if strays.exists() and (names := strays.read_text(errors="replace").splitlines()):
                raise CommitError(
                    f"A hook of yours staged changes to {', '.join(names[:3])}, so the commit "
                    "would hold more than you accepted. Commit with Git, or skip the hooks."
                ) from error
            raise


def _repository_of(root: Path, paths: Collection[str]) -> Repository:
    """Found by `.git` alone, which no proposal holds. Git would also take a bare look-alike."""
    holders = {folder for path in paths for folder in parents(path) if not folder.endswith("..")}
    inner = {each: Repository.at(Path(os.path.normpath(root / each))) for each in holders}
    outer = Repository.around(root)
    found: dict[Path, tuple[Repository, str]] = {}
    for path in sorted(paths):
        nearest = next(filter(None, map(inner.get, reversed(list(parents(path))))), outer)
        if not (nearest and Path(os.path.normpath(root / path)).is_relative_to(nearest.top)):
            raise CommitError(f"{path} is in no Git repository. Run `git init`, {_PLAIN_ACCEPT}.")
        found.setdefault(nearest.top, (nearest, path))
    (repository, path), *others = found.values()
    if others:
        raise CommitError(
            f"{path} and {others[0][1]} are in different repositories. Name the files of one at a "
            f"time, {_PLAIN_ACCEPT}."
        )
    return repository


def _require_idle(repository: Repository, git: Git) -> None:
    """A commit in the middle of a merge would end it, with none of the other side's changes."""
    has_reftable = (repository.common / "reftable").is_dir()  # It holds such references itself.
    for name, operation in _OPERATIONS.items():
        is_in_table = has_reftable and name.endswith("_HEAD") and _commit_of(git, name)
        if is_in_table or (repository.git / name).exists():
            raise CommitError(f"A {operation} is in progress. Finish it first, {_PLAIN_ACCEPT}.")
    if git.run("ls-files", "--unmerged"):
        raise CommitError(f"Git has unmerged files. Settle them first, {_PLAIN_ACCEPT}.")
    # A shell's prompt or an editor takes the lock for a moment when it sees the files change.
    lock, deadline = repository.git / "index.lock", time.monotonic() + _LOCK_SECONDS
    while lock.exists():
        if time.monotonic() > deadline:
            raise _busy(lock)
        time.sleep(0.02)


def _require_known_hooks(git: Git, root: Path, plan: Plan) -> None:
    """Hooks can be kept in any folder, while only the usual ones are flagged and must be named."""
    folder = (git.top / git.line("rev-parse", "--git-path", "hooks")).resolve()
    linked = {each.resolve() for each in folder.glob("*")}
    for path in (edit.path for edit in plan.edits if not runs_by_itself(edit.path)):
        if (real := Path(os.path.normpath(root / path))) in linked or real.parent == folder:
            raise CommitError(
                f"{path} is a Git hook, which the commit would run. Read it and accept it first."
            )


def _head(git: Git) -> str | None:
    """None on a branch that has no commit yet."""
    return _commit_of(git, "HEAD")


def _commit_of(git: Git, reference: str) -> str | None:
    return git.line("rev-list", "-1", "--ignore-missing", reference, "--") or None


@contextmanager
def _locked(index: Path) -> Iterator[Path]:
    lock = index.with_name("index.lock")
    try:
        held = lock.open("xb")
    except FileExistsError:
        raise _busy(lock) from None
    with held:
        try:
            yield lock
        finally:
            with suppress(FileNotFoundError):  # Once it is the index, a lock is another Git's.
                if os.path.samestat(os.fstat(held.fileno()), lock.stat()):
                    lock.unlink()


def _busy(lock: Path) -> CommitError:
    return CommitError(f"Another Git is at work. Wait for it; if there is none, delete {lock}.")
