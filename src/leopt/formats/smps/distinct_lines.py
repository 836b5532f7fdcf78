"""Lines and their fields in bulk. A sampled file repeats a few lines, so each is parsed once.

Equal lines are found by a hash in NumPy. With a dict or `pandas.factorize` in its place, reading samples of
storm, ssn and 20term (3 to 13 MB) took 20% to 40% more CPU time.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np

from leopt.core import Booleans, Integers

Key = TypeVar("Key", bound=Hashable)

END = "\0"
"""The field after a line's last. No file holds it."""

_CHUNK = 1 << 18  # characters, so that the work stays in the processor's cache
_WIDEST = 80  # bytes: a longer line is not compared with others
_MASKS = (np.tri(_WIDEST + 1, _WIDEST, -1, np.uint8) * np.uint8(255)).view(np.uint64)
_FACTORS = np.cumprod(np.full(_WIDEST // 8, 0x9E3779B97F4A7C15, np.uint64))  # Fibonacci hashing
_HASH_BITS = 16  # a table with several slots for each line of a chunk


def _first_copies(data: bytes, starts: Integers, lengths: Integers) -> Integers:
    """For each line, the first that equals it. Where the hash misleads, that is the line itself."""
    width = math.ceil(min(int(lengths.max()), _WIDEST) / 8)  # in words of 8 bytes
    windows: Any = np.ndarray(len(data), f"V{8 * width}", data + bytes(_WIDEST), strides=(1,))
    words = windows[starts].view(np.uint64).reshape(-1, width)
    words &= _MASKS[:, :width].take(lengths, axis=0, mode="clip")
    hashes = (words @ _FACTORS[:width] >> np.uint64(64 - _HASH_BITS)).view(np.int64)
    table = np.full(1 << _HASH_BITS, len(starts), np.int32)
    np.minimum.at(table, hashes, np.arange(len(starts), dtype=np.int32))
    first = table.take(hashes).astype(np.int64)
    collided = np.flatnonzero(words != words.take(first, axis=0)) // width
    too_long = np.flatnonzero(lengths > _WIDEST)
    first[collided] = collided
    first[too_long] = too_long
    return first


def distinct_lines(text: str) -> Iterator[tuple[str, Integers, Integers]]:
    """Piece by piece: the different lines as one text, then each line's number and its place among those.

    Empty lines are left out. Each line of the text starts with `\\n`.
    """
    start = 0
    number = 1
    while start < len(text):
        end = text.find("\n", start + _CHUNK)
        end = len(text) if end < 0 else end
        data = f"\n{text[start:end]}\n".encode()
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        lengths = np.diff(breaks)
        if (filled := np.flatnonzero(lengths > 1)).size:
            starts = breaks[filled]
            lengths = lengths[filled]
            first = _first_copies(data, starts + 1, lengths)
            own = np.flatnonzero(first == np.arange(len(first)))
            starts = starts[own]
            ends = starts + lengths[own]
            apart = np.append(True, starts[1:] != ends[:-1])  # neighbours are copied as one
            spans = map(slice, starts[apart].tolist(), ends[np.roll(apart, -1)].tolist())
            yield b"".join(map(data.__getitem__, spans)).decode(), number + filled, ranks(own, first)
        start = end + 1
        number += len(breaks) - 1


def ranks(chosen: Integers, items: Integers) -> Integers:
    """The place of each item in `chosen`, which is sorted and holds them all."""
    places = np.empty(chosen[-1] + 1, np.int64)
    places[chosen] = np.arange(len(chosen))
    return places.take(items)


def holds(test: Callable[[str], bool], texts: Sequence[str]) -> Booleans:
    return np.fromiter(map(test, texts), bool, len(texts))


def each_once(find: Callable[[Key, int], int], keys: Iterable[Key], lines: Integers) -> Integers:
    """`find(key, line)` for every key, with one call for each different key, at its first line."""
    seen: dict[Key, int] = {}
    first = np.fromiter(map(seen.setdefault, keys, count()), np.int64, len(lines))
    found = np.empty(len(lines), np.int64)
    places = list(seen.values())
    found[places] = list(map(find, seen, lines[places].tolist()))
    return found[first]


class Batch:
    """Consecutive records. A form is the number of a distinct line, whose fields are held only once."""

    def __init__(self, texts: Sequence[str], forms: Integers, lines: Integers) -> None:
        self.forms = forms
        self.lines = lines
        """For each record."""
        self.first_lines = np.full(len(texts), lines[-1])
        np.minimum.at(self.first_lines, forms, lines)
        words = f" {END} ".join([*texts, ""]).split()
        self._words = np.fromiter(words, object, len(words))
        self._ends = np.flatnonzero(self._words == np.array([END], object))
        self._starts = np.append(0, self._ends[:-1] + 1)
        self.counts = self._ends - self._starts

    def field(self, at: int | Integers, forms: Integers) -> list[str]:
        """Of each of these forms. `at` counts from 0, and may reach `END`."""
        return self._words[self._starts[forms] + at].tolist()

    def fields(self, form: int) -> list[str]:
        return list(self._words[self._starts[form] : self._ends[form]])
