"""A choice among many parts by the name written before each. One thread reads the name, however many."""

from __future__ import annotations

from collections.abc import Callable
from typing import final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import new_id
from handrail.engine.groups import groups_of
from handrail.engine.lexeme import Lexeme
from handrail.engine.sequences import ChoicePart, Group
from handrail.engine.threads import Continuation, Expansion, Part
from handrail.engine.words import Words, all_words


@final
@mypyc_attr(acyclic=True)
class _Name(Lexeme):
    """The rest of some names, spelled with one character for each byte."""

    def __init__(self, names: Words, state_id: int) -> None:
        super().__init__(state_id, names.ends_here())
        self.names = names
        self.tag = names.start
        self._next_bytes: bytes | None = None
        self.is_spent = self.accepting and names.size() == 1

    def step(self, byte: i64) -> Lexeme | None:
        rest = self.names.after(byte)
        return None if rest is None else _Name(rest, 0)

    def next_bytes(self) -> bytes:
        if self._next_bytes is None:
            self._next_bytes = bytes(self.names.next_codes())
        return self._next_bytes

    def first_groups(self) -> i64:
        return groups_of(self.next_bytes())

    def has_tags(self) -> bool:
        return True

    def endings(self) -> list[tuple[bytes, int]]:
        return [(rest.encode("latin-1"), self.tag + at) for at, rest in enumerate(self.names.suffixes())]

    def longest_ending(self) -> int:
        return self.names.longest()


def name_lexeme(names: list[bytes]) -> Lexeme:
    """One of these sorted, distinct names. It ends with the name's index as its tag."""
    return _Name(all_words([name.decode("latin-1") for name in names]), new_id())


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
        self._first = name_lexeme(names) if names else None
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
