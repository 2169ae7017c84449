"""Failures that a user can act on. Each message is one line: what happened, and the cure."""


class ShepherdError(Exception):
    """The base of every error that is shown without a traceback."""


class UsageError(ShepherdError):
    """Bad input: an unknown run, a malformed file, an argument of the wrong type."""


class NoModel(UsageError):
    """The built-in agent has no key, and no server of the user's."""


class RunGone(UsageError):
    """A run was dropped, or its store deleted, after it had been found."""


class ConsentNeeded(UsageError):
    """A file of the project asks for more than the user has consented to."""


class ConflictError(ShepherdError):
    """The user's text and the proposal overlap. Nothing was written."""


class CommitError(ShepherdError):
    """Git made no commit. `output` is what it and the user's hooks printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
        if output:
            self.add_note(output)


class JailError(ShepherdError):
    """No jail could be set up, so nothing ran."""


class StoreError(ShepherdError):
    """The store is damaged, full, or of a newer format."""


class Suspended(StoreError):
    """Another process holds what is needed, and does not go on."""


class ModelError(ShepherdError):
    """The model could not be reached, or would not go on."""


class LimitError(ShepherdError):
    """A run went past one of its limits."""


class Failed(ShepherdError):
    """The run's own work failed."""


class Cancelled(Exception):
    """Work in progress was told to stop."""


class Rewound(Exception):
    """The head moved back, so whatever a worker was in the middle of no longer applies."""
