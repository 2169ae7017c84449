"""Reading the small files that people write by hand, however their editor saved them."""

from __future__ import annotations

import codecs
import os
import stat
from pathlib import Path

from shepherd_ls.runtime.errors import UsageError

LIMIT = 4 << 20

# The UTF-32 marks come first because one of them begins with a UTF-16 mark.
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_plain(path: Path) -> bytes | None:
    """A regular file's bytes, or None if there is no such file."""
    try:
        # A project can put a FIFO or a device here; without O_NONBLOCK, opening it would hang.
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Fix or remove it.") from error
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise UsageError(f"{path} is not a regular file. Replace or remove it.")
        with open(fd, "rb", closefd=False) as file:
            data = file.read(LIMIT + 1)
    finally:
        os.close(fd)
    if len(data) > LIMIT:
        raise UsageError(f"{path} is larger than {LIMIT >> 20} MB. Shorten or remove it.")
    return data


def decode(data: bytes, path: Path | str, default: str = "utf-8") -> str:
    """The text without its byte order mark, with every line ending in LF."""
    encoding = next((name for mark, name in MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) > 1 and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or default)
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"{path} is not {encoding or default} text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
