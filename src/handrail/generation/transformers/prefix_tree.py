"""Decides where each token's keys and values are kept, so that sequences share their common prefixes."""

import numpy as np
from numpy.typing import NDArray

from handrail.generation.backend import Tokens

Slots = NDArray[np.int64]
_ROOT = -1


class PrefixTree:
    """Gives every distinct prefix a numbered slot, and takes back those unused for longest."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, int], int] = {}  # (parent's slot, token) -> slot
        self._free: list[int] = []
        self._last_used: Slots = np.zeros(0, np.int64)
        self._clock = 0

    @property
    def capacity(self) -> int:
        """One more than the highest slot there can be."""
        return len(self._last_used)

    def place(self, tokens: Tokens) -> tuple[Slots, int]:
        """The slot of each token, and how many of the first were there already."""
        path: list[int] = []
        slot = _ROOT
        known = 0
        for token in tokens:
            edge = (slot, token)
            if edge in self._slots:
                known += 1
            else:
                self._slots[edge] = self._take_slot()
            slot = self._slots[edge]
            path.append(slot)
        slots = np.array(path, np.int64)
        self._last_used[slots] = self._clock
        return slots, known

    def used_within(self, passes: int) -> int:
        """How many slots the latest passes have used, this one included."""
        return int(np.count_nonzero(self._last_used > max(-1, self._clock - passes)))

    def end_pass(self, idle_limit: int) -> None:
        """Keeps what this pass used, and at most `idle_limit` other slots."""
        if len(self._slots) - self.used_within(1) > idle_limit:
            ages = self._last_used[list(self._slots.values())]
            idle = np.sort(ages[ages < self._clock])
            # A prefix is used whenever its extensions are, so a cut by age leaves no orphans.
            stale = (self._last_used <= idle[-1 - idle_limit // 2]).tolist()
            self._free += [slot for slot in self._slots.values() if stale[slot]]
            self._slots = {edge: slot for edge, slot in self._slots.items() if not stale[slot]}
        self._clock += 1

    def _take_slot(self) -> int:
        if not self._free:
            added = max(256, self.capacity // 2)
            self._free = list(reversed(range(self.capacity, self.capacity + added)))
            self._last_used = np.concatenate([self._last_used, np.full(added, -1)])
        return self._free.pop()
