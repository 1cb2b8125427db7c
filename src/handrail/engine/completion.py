"""Finds a short text that finishes an output."""

from __future__ import annotations

from typing import Final, final

from handrail.engine.machine import Machine
from handrail.engine.threads import State, Thread, Trail
from handrail.engine.trie import SPECIAL_MARK

_RETREATS: Final = 1_000
_LEXEMES: Final = 1_000_000
_DETOUR_BYTES: Final = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@final
class Way:
    """Bytes to read on one thread, and the size of all that is then left."""

    def __init__(self, thread: Thread, data: bytes, size: int) -> None:
        self.thread = thread
        self.data = data
        self.size = size


def ways_on(state: State) -> list[Way]:
    """Each thread's endings, the smallest last."""
    ways = [
        Way(thread, data, (1 if data.startswith(SPECIAL_MARK) else len(data)) + thread.then.size(tag))
        for thread in state.threads
        if not thread.lexeme.accepting  # what follows such a thread is already among the others
        for data, tag in thread.lexeme.endings()
    ]
    if len(ways) > 1:
        ways.sort(key=_size_of, reverse=True)
    return ways


def _size_of(way: Way) -> int:
    return way.size


def _detours(state: State) -> list[Way]:
    """Single letters and digits, for when the shortest value is refused, as a repeat may be."""
    return [
        Way(thread, bytes([byte]), 0)
        for thread in state.threads
        for byte in reversed(_DETOUR_BYTES)
        if thread.lexeme.step(byte) is not None
    ]


def along(machine: Machine, trail: Trail, thread: Thread, data: bytes) -> Trail | None:
    """Read the bytes on this thread alone, after an empty stretch whose state is that thread."""
    return machine.consume(Trail(trail, b"", State((thread,), False)), data)


def complete(machine: Machine, start: Trail) -> Trail | None:
    """The end of a short completion. Only an inexact constraint can make it retreat, or fail."""
    path: list[tuple[Trail, list[Way], Thread | None]] = []
    taken: set[tuple[object, object]] = set()  # a thread met again on the path would be a loop
    detoured: set[Trail] = set()
    following: Trail | None = start
    thread: Thread | None = None
    retreats = 0
    while retreats < _RETREATS and len(path) < _LEXEMES:
        if following is None:
            retreats += 1
        elif following.state.is_complete:
            return following
        else:
            path.append((following, ways_on(following.state), thread))
            if thread is not None:
                taken.add((thread.lexeme, thread.then))
        while path and not path[-1][1]:
            trail, ways, arrived_by = path[-1]
            if trail not in detoured:
                detoured.add(trail)
                ways += _detours(trail.state)
                continue
            path.pop()
            if arrived_by is not None:
                taken.discard((arrived_by.lexeme, arrived_by.then))
        if not path:
            break
        way = path[-1][1].pop()
        thread = way.thread
        following = (
            None if (thread.lexeme, thread.then) in taken else along(machine, path[-1][0], thread, way.data)
        )
    return None
