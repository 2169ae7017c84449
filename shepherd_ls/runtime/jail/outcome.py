"""What a command gives back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    output: bytes
    """Standard output and error together. If it was cut, a line in its middle says so."""
    exit_code: int
    channel: bytes = b""
    """What the command wrote to descriptor 3."""
    timed_out: bool = False
    crowded: bool = False
    """The jail had too many processes, so all of them were ended."""
    input_bytes: int = 0
    """How much the command took of an input that was passed on live."""
    oversized: int = 0
    """How many processes were ended, since the last command, for taking too much memory."""
