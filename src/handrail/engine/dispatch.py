"""A choice among many parts by the name written before each. One thread reads the name, however many."""

from __future__ import annotations

from collections.abc import Callable
from typing import final

from mypy_extensions import i64

from handrail.engine.cache import new_id
from handrail.engine.groups import groups_of
from handrail.engine.lexeme import Lexeme
from handrail.engine.sequences import ChoicePart, Group
from handrail.engine.threads import Continuation, Expansion, Part


@final
class _Name(Lexeme):
    """What is left of the sorted `names[start:stop]` after `depth` bytes. It ends with its index as tag."""

    def __init__(self, names: list[bytes], start: i64, stop: i64, depth: i64, state_id: int) -> None:
        super().__init__(state_id, len(names[start]) == depth)
        self.names = names
        self.start = start
        self.stop = stop
        self.depth = depth
        self.tag = start
        self.is_spent = self.accepting and stop == start + 1
        self._next_bytes: bytes | None = None
        self._longest = -1

    def _first_from(self, start: i64, byte: i64) -> i64:
        """The first name from `start` whose next byte is at least `byte`, or `stop`."""
        stop = self.stop
        while start < stop:
            middle = (start + stop) >> 1
            name = self.names[middle]
            if len(name) == self.depth or name[self.depth] < byte:
                start = middle + 1
            else:
                stop = middle
        return start

    def step(self, byte: i64) -> Lexeme | None:
        start = self._first_from(self.start, byte)
        if start == self.stop or self.names[start][self.depth] != byte:
            return None
        return _Name(self.names, start, self._first_from(start + 1, byte + 1), self.depth + 1, 0)

    def next_bytes(self) -> bytes:
        if self._next_bytes is None:
            found: list[int] = []
            at = self.start + 1 if self.accepting else self.start
            while at < self.stop:
                found.append(self.names[at][self.depth])
                at = self._first_from(at + 1, found[-1] + 1)
            self._next_bytes = bytes(found)
        return self._next_bytes

    def first_groups(self) -> i64:
        return groups_of(self.next_bytes())

    def has_tags(self) -> bool:
        return True

    def endings(self) -> list[tuple[bytes, int]]:
        return [(self.names[index][self.depth :], int(index)) for index in range(self.start, self.stop)]

    def longest_ending(self) -> int:
        if self._longest < 0:
            self._longest = max([len(self.names[index]) for index in range(self.start, self.stop)])
        return self._longest


@final
class DispatchPart(Group):
    """One of the names, and then its part. A name may have several, or begin another name."""

    def __init__(self, branches: list[tuple[bytes, Part]]) -> None:
        by_name: dict[bytes, Part] = {}
        for name, part in branches:
            if part.is_live():
                by_name[name] = ChoicePart([by_name[name], part]) if name in by_name else part
        names = sorted(by_name)
        super().__init__([by_name[name] for name in names])
        self.names = names
        self._first = _Name(names, 0, len(names), 0, new_id()) if names else None
        self._after: dict[Continuation, Continuation] = {}
        self._size = -1
        self._bound = -1

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        after = self._after.get(then)
        if after is None:
            after = self._after[then] = _AfterName(self.parts, then)
        if self._first is not None:
            out.emit(self._first, after)

    def is_live(self) -> bool:
        return bool(self.parts)

    def size(self) -> int:
        if self._size < 0:
            self._size = min([len(self.names[index]) + part.size() for index, part in enumerate(self.parts)])
        return self._size

    def bound(self) -> int:
        if self._bound < 0:
            self._bound = max(
                [
                    len(self.names[index]) + part.bound()
                    for index, part in enumerate(self.parts)
                    if len(self.names[index]) + part.size() == self.size()
                ]
            )
        return self._bound


@final
class _AfterName(Continuation):
    def __init__(self, parts: list[Part], then: Continuation) -> None:
        super().__init__(then)
        self.parts = parts
        self.then = then

    def resume(self, tag: int, out: Expansion) -> None:
        self.parts[tag].begin(self.then, 0, out)

    def own_size(self, tag: int) -> int:
        return self.parts[tag].size()

    def own_bound(self) -> int:
        return max([part.bound() for part in self.parts])


@final
class DeferredPart(Group):
    """A part made when the text first reaches it. Until then `outline`, of the same size, speaks for it."""

    def __init__(self, make: Callable[[], Part], outline: Part) -> None:
        super().__init__([outline])
        self._make = make
        self._made: Part | None = None

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        if self._made is None:
            self._made = self._make()
        self._made.begin(then, tag, out)

    def is_live(self) -> bool:
        return self.parts[0].is_live()

    def size(self) -> int:
        return self.parts[0].size()

    def bound(self) -> int:
        return self.parts[0].bound()
