"""The characters beyond ASCII in a vocabulary, to tell which tokens keep to a class such as `\\w`."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i32, i64

from handrail.engine.bitmasks import as_array
from handrail.engine.charset import CODE_END, CharSet

MALFORMED: Final = 0xD800 << 2  # a surrogate, which no set holds
_CLASSES_KEPT: Final = 32


def spelled_by(before: i64, byte: i64) -> i64:
    """The character under way after one more byte of UTF-8: its lowest code, times 4, plus the bytes owed."""
    owed = before & 3
    if owed == 0:
        if byte < 0xC2 or byte > 0xF4:
            return byte << 2 if byte < 0x80 else MALFORMED
        if byte < 0xE0:
            return (byte & 0x1F) << 8 | 1
        if byte < 0xF0:
            return (0x800 if byte == 0xE0 else (byte & 0xF) << 12) << 2 | 2
        return (0x10000 if byte == 0xF0 else (byte & 7) << 18) << 2 | 3
    lowest = before >> 2
    code = (lowest >> 6 * owed << 6 | byte & 0x3F) << 6 * (owed - 1)
    if byte & 0xC0 != 0x80 or code < lowest or code >= CODE_END or 0xD800 <= code < 0xE000:
        return MALFORMED
    return code << 2 | owed - 1


def can_be_in(spelled: i64, members: CharSet) -> bool:
    return members.meets(spelled >> 2, spelled >> 2 | (1 << 6 * (spelled & 3)) - 1)


@final
class WideChars:
    """`spelled` gives each trie node's `spelled_by`; `start` and `stop` give the ranks of its tokens."""

    def __init__(self, spelled: vec[i32], start: vec[i32], stop: vec[i32]) -> None:
        nodes = np.flatnonzero(as_array(spelled) >= 0x80 << 2)
        nodes = nodes[np.argsort(as_array(start)[nodes], kind="stable")]
        distinct, self._which = np.unique(as_array(spelled)[nodes], return_inverse=True)
        self._lowest = distinct >> 2
        self._highest = self._lowest | (1 << 6 * (distinct & 3)) - 1
        self._start = as_array(start)[nodes]
        self._stop = as_array(stop)[nodes]
        self._strays: dict[int, vec[i32]] = {}

    def strays(self, members: CharSet) -> vec[i32]:
        """The ranks of the tokens with a wide character that is no member, as starts and stops."""
        if members.id in self._strays:
            return self._strays[members.id]
        bounds: Any = np.array([*members.bounds, CODE_END * 2])
        index = np.searchsorted(bounds, self._lowest, "right")
        is_stray = ((index & 1 == 0) & (bounds[index] > self._highest))[self._which]
        starts, stops = vec[i32](self._start[is_stray]), vec[i32](self._stop[is_stray])
        ranges = vec[i32]()
        for at in range(len(starts)):
            if len(ranges) == 0 or starts[at] > ranges[-1]:
                ranges = append(append(ranges, starts[at]), stops[at])
            elif stops[at] > ranges[-1]:
                ranges[-1] = stops[at]
        if len(self._strays) >= _CLASSES_KEPT:
            self._strays = {}
        self._strays[members.id] = ranges
        return ranges


def overlaps(ranges: vec[i32], start: i64, stop: i64) -> bool:
    """Whether any of these ascending ranges meets the one from `start` to `stop`."""
    low: i64 = 0
    high: i64 = len(ranges)
    while low < high:
        middle = (low + high) >> 1
        if i64(ranges[middle]) <= start:
            low = middle + 1
        else:
            high = middle
    return low & 1 == 1 or (low < len(ranges) and i64(ranges[low]) < stop)
