"""The characters beyond ASCII in a vocabulary, to tell which tokens keep to a class such as `\\w`."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i32, i64

from handrail.engine.bitmasks import as_array
from handrail.engine.charset import CODE_END, CharSet
from handrail.engine.spelling import highest_code

_CLASSES_KEPT: Final = 32


def can_be_in(spelled: i64, members: CharSet) -> bool:
    return members.meets(spelled >> 2, highest_code(spelled))


@final
class WideChars:
    """`spelled` gives each trie node's `spelled_by`; the others give the ranks of its tokens."""

    def __init__(self, spelled: vec[i32], start: vec[i32], own_stop: vec[i32], stop: vec[i32]) -> None:
        nodes = np.flatnonzero(as_array(spelled) >= 0x80 << 2)
        nodes = nodes[np.argsort(as_array(start)[nodes], kind="stable")]
        cut = nodes[(as_array(spelled)[nodes] & 3 != 0) & (as_array(start) < as_array(own_stop))[nodes]]
        # The tokens that end inside a character, as starts and stops.
        self.unfinished = vec[i32](np.stack([as_array(start)[cut], as_array(own_stop)[cut]], 1).ravel())
        distinct, self._which = np.unique(as_array(spelled)[nodes], return_inverse=True)
        self._lowest = distinct >> 2
        self._highest = np.array([highest_code(character) for character in distinct.tolist()])
        self._start = vec[i32](as_array(start)[nodes])
        self._stop = vec[i32](as_array(stop)[nodes])
        self._strays: dict[int, vec[i32]] = {}

    def strays(self, members: CharSet) -> vec[i32]:
        """The ranks of the tokens with a wide character that is no member, as starts and stops."""
        if members.id in self._strays:
            return self._strays[members.id]
        bounds: Any = np.concatenate((as_array(members.bounds), [CODE_END * 2]))
        index = np.searchsorted(bounds, self._lowest, "right")
        is_stray = (index & 1 == 0) & (bounds[index] > self._highest)
        starts, stops, ranges = self._start, self._stop, vec[i32]()
        for at in vec[i64](np.flatnonzero(is_stray.take(self._which))):
            if len(ranges) == 0 or starts[at] > ranges[-1]:
                ranges = append(append(ranges, starts[at]), stops[at])
            elif stops[at] > ranges[-1]:
                ranges[-1] = stops[at]
        if len(self._strays) >= _CLASSES_KEPT:
            self._strays = {}
        self._strays[members.id] = ranges
        return ranges
