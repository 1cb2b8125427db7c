"""Finds a short text that finishes an output."""

from __future__ import annotations

from typing import Final, final

from handrail.engine.expression import UNBOUNDED
from handrail.engine.machine import TOKEN_BYTES, Machine
from handrail.engine.text import LONGEST_CHARACTER
from handrail.engine.threads import Continuation, Expansion, State, Thread, Trail
from handrail.engine.trie import SPECIAL_MARK
from handrail.engine.work import spend

_RETREATS: Final = 1_000
_WAY_WORK: Final = 6_000
_NO_TAG: Final = -1
_REMEMBERED_WAYS: Final = 1_000  # each keeps all the text after it
_DETOUR_BYTES: Final = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@final
class Way:
    """Bytes to read on one thread, and the size of all that is then left."""

    def __init__(self, thread: Thread, data: bytes, tag: int, size: int) -> None:
        self.thread = thread
        self.tag = tag
        self.data = data
        self.size = size


def ways_on(state: State) -> list[Way]:
    """Each thread's endings, the smallest last."""
    ways = [
        Way(thread, data, tag, (1 if data.startswith(SPECIAL_MARK) else len(data)) + thread.then.size(tag))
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
        Way(thread, bytes([byte]), _NO_TAG, 0)
        for thread in state.threads
        for byte in reversed(_DETOUR_BYTES)
        if thread.lexeme.step(byte) is not None
    ]


def along(machine: Machine, trail: Trail, thread: Thread, data: bytes) -> Trail | None:
    """Read the bytes on this thread alone, after an empty stretch whose state is that thread."""
    return machine.proceed(Trail(trail, b"", State((thread,), False)), data)


def _take(machine: Machine, trail: Trail, way: Way) -> Trail | None:
    if len(way.data) <= TOKEN_BYTES:
        return along(machine, trail, way.thread, way.data)
    # The lexeme is known to end here, so a state for each of a million bytes need not be made.
    spend(len(way.data))
    following = Trail(trail, way.data, trail.state)
    out = Expansion(following, True)
    out.resume(way.thread.then, way.tag)
    following.state = out.settle()
    return following if following.state.threads or following.state.is_complete else None


@final
class Completion:
    """`margin` is how much longer the text before it, where that was not known, could make it."""

    def __init__(self, text: bytes, margin: int) -> None:
        self.text = text
        self.margin = margin


Known = dict[tuple[Continuation, int], Completion]
"""What finishes the output after a continuation and tag, whatever the text before it."""


def complete(
    machine: Machine, start: Trail, known: Known | None = None, most: int = UNBOUNDED
) -> Completion | None:
    """A short completion; None past `most` bytes, or if an inexact constraint has none."""
    path: list[tuple[Trail, list[Way]]] = []
    taken: list[Way] = []
    threads: set[tuple[object, object]] = set()  # a thread met again on the path would be a loop
    detoured: set[Trail] = set()
    following: Trail | None = start
    retreats = 0
    while retreats < _RETREATS:
        if following is None:
            retreats += 1
            taken.pop()
        else:
            rest = known.get((taken[-1].thread.then, taken[-1].tag)) if known and taken else None
            if rest is not None or following.state.is_complete:
                return _join(machine, taken, rest or Completion(b"", 0), known)
            if following.offset - start.offset > most:
                return None
            path.append((following, ways_on(following.state)))
            if taken:
                threads.add((taken[-1].thread.lexeme, taken[-1].thread.then))
        while not path[-1][1]:
            trail, ways = path[-1]
            if trail not in detoured:
                detoured.add(trail)
                ways += _detours(trail.state)
                continue
            path.pop()
            if not path:
                return None
            thread = taken.pop().thread
            threads.discard((thread.lexeme, thread.then))
        way = path[-1][1].pop()
        taken.append(way)
        is_loop = (way.thread.lexeme, way.thread.then) in threads
        following = None if is_loop else _take(machine, path[-1][0], way)
        spend(_WAY_WORK + 1_000 * len(path[-1][0].state.threads))
    return None


def _join(machine: Machine, ways: list[Way], rest: Completion, known: Known | None) -> Completion:
    if known is None or len(ways) > _REMEMBERED_WAYS:
        return Completion(
            b"".join([way.data for way in ways]) + rest.text, rest.margin + sum(map(_margin, ways))
        )
    for way in reversed(ways):
        if way.tag != _NO_TAG and not machine.expand(way.thread.then, way.tag).depends_on_text:
            known[way.thread.then, way.tag] = rest
        rest = Completion(way.data + rest.text, rest.margin + _margin(way))
    return rest


def _margin(way: Way) -> int:
    lexeme, then = way.thread.lexeme, way.thread.then
    if not then.reads_text:
        return 0
    return max(lexeme.longest_ending(), then.rival_ending(), LONGEST_CHARACTER) - LONGEST_CHARACTER + 2
