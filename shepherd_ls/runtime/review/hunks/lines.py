"""The lines of a file, at a cost that follows what is done with them.

A line as an object takes three times its bytes, so a long text stays one buffer with the offsets
of its lines, and only a short stretch of it is ever a list. A text is also split only once while
anyone holds it. So many runs on one file share its lines, and what was learnt about them.
"""

from __future__ import annotations

import io
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, TypeVar, overload
from weakref import WeakValueDictionary, ref

Lines = Sequence[bytes]
T = TypeVar("T")

LONG = 1 << 20
"""From so many bytes on, a text is kept as a buffer."""
_FEW = 4096
"""A slice of up to so many lines is a list."""
_SEARCHES = 100
"""After reading a long text so many times over in search of lines, counting all is quicker."""


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their endings. Only LF ends one: a lone CR or a form feed does not."""
    return io.BytesIO(data).readlines()


class _Shared:
    """The lines of a whole file, which nobody may change."""

    @cached_property
    def against(self) -> dict[tuple[object, int], tuple[Callable[[], object], Any]]:
        return {}


class ShortText(list[bytes], _Shared):
    def __init__(self, data: bytes) -> None:
        super().__init__(split_lines(data))
        self.data = data

    @cached_property
    def counts(self) -> Counter[bytes]:
        return Counter(self)


class LongText(Sequence[bytes], _Shared):
    def __init__(self, data: bytes, offsets: memoryview | None = None) -> None:
        """`offsets` are those of each line in `data`, and of the last one's end."""
        if offsets is None:
            offsets = memoryview(array("I", accumulate(map(len, io.BytesIO(data)), initial=0)))
        self._data, self._offsets = data, offsets
        self._start, self._end = offsets[0], offsets[-1]
        self._searched = 0
        self._repeats: dict[bytes, bool] = {}

    @property
    def view(self) -> memoryview:
        return memoryview(self._data)[self._start : self._end]

    @property
    def data(self) -> bytes:
        return self._data[self._start : self._end]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, at: int) -> bytes: ...

    @overload
    def __getitem__(self, at: slice) -> Lines: ...

    def __getitem__(self, at: int | slice) -> bytes | Lines:
        offsets, places = self._offsets, range(len(self))[at]
        if isinstance(places, int):
            return self._data[offsets[places] : offsets[places + 1]]
        if places.step != 1 or not places:
            return [self[n] for n in places]
        if len(places) <= _FEW:
            return split_lines(self._data[offsets[places.start] : offsets[places.stop]])
        return LongText(self._data, offsets[places.start : places.stop + 1])

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(self[n : n + _FEW] for n in range(0, len(self), _FEW))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, LongText):
            same_size = self._end - self._start == other._end - other._start
            return same_size and self._data.startswith(other.view, self._start)
        if not isinstance(other, list) or len(other) != len(self):
            return False
        return all(self[n : n + _FEW] == other[n : n + _FEW] for n in range(0, len(self), _FEW))

    __hash__ = None  # type: ignore[assignment]

    def repeats(self, line: bytes) -> bool:
        """Whether the text holds a line twice."""
        if line not in self._repeats:
            if self._searched > _SEARCHES * len(self._data):
                return line in self._repeated
            self._repeats[line] = line.endswith(b"\n") and self._is_found_twice(line)
        return self._repeats[line]

    def _is_found_twice(self, line: bytes) -> bool:
        data, at, needle = self._data, self._start, b"\n" + line
        for _ in range(1 if data.startswith(line, at, self._end) else 2):
            if (found := data.find(needle, at, self._end)) < 0:
                self._searched += self._end - self._start
                return False
            at = found + 1
        self._searched += at - self._start
        return True

    @cached_property
    def _repeated(self) -> set[bytes]:
        return {line for line, count in Counter(self).items() if count > 1}


_texts: WeakValueDictionary[bytes, ShortText | LongText] = WeakValueDictionary()


def lines_of(data: bytes) -> Lines:
    """As `split_lines`, for a whole file."""
    if (text := _texts.get(data)) is None:
        text = _texts[data] = LongText(data) if len(data) >= LONG else ShortText(data)
    return text


def joined(*parts: Lines) -> bytes:
    return b"".join(each.view if isinstance(each, LongText) else b"".join(each) for each in parts)


def chained(parts: Iterable[Lines]) -> Lines:
    """The lines of these parts, one after the other."""
    filled = [part for part in parts if part]
    is_long = any(isinstance(part, LongText) for part in filled)
    if is_long and all(part[-1].endswith(b"\n") for part in filled[:-1]):
        return lines_of(joined(*filled))
    return list(chain.from_iterable(filled))


def repeats_in(lines: Lines) -> Callable[[bytes], bool]:
    """A test of whether the text holds a line twice."""
    if isinstance(lines, LongText):
        return lines.repeats
    counts = lines.counts if isinstance(lines, ShortText) else Counter(lines)
    return lambda line: counts[line] > 1


def compared(compare: Callable[[Lines, Lines], T], old: Lines, today: Lines) -> T:
    """`compare(old, today)`. After a keystroke, every run on the file asks the same."""
    if not (isinstance(old, _Shared) and isinstance(today, _Shared)) or old is today:
        return compare(old, today)
    known = today.against.get(key := (compare, id(old)))
    if known is None or known[0]() is not old:  # An id is given again once its object has gone.
        known = today.against[key] = ref(old), compare(old, today)
    found: T = known[1]
    return found


def common_ends(old: Lines, new: Lines) -> tuple[int, int]:
    """How many lines two texts share at their start, and how many at their end."""
    if not (isinstance(old, ShortText) and isinstance(new, ShortText)) or old.data == new.data:
        return _common_items(old, new)
    # Comparing bytes is several times as quick, and every keystroke asks.
    head, tail = _common_items(old.data, new.data)
    begins_a_line = tail > 0 and all(each.data[-tail - 1 : -tail] in b"\n" for each in (old, new))
    below = old.data.count(b"\n", len(old.data) - tail, -1)
    return old.data.count(b"\n", 0, head), below + begins_a_line


def _common_items(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    limit, sizes = min(len(old), len(new)), (len(old), len(new))

    def run(is_same: Callable[[int, int], bool]) -> int:
        length, step = 0, 1 << limit.bit_length()
        while step := step // 2:
            length += step * (length + step <= limit and is_same(length, length + step))
        return length

    return (
        run(lambda a, b: old[a:b] == new[a:b]),
        run(lambda a, b: old[sizes[0] - b : sizes[0] - a] == new[sizes[1] - b : sizes[1] - a]),
    )
