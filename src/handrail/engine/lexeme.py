"""The contract for a state inside one lexeme: a string body, a number, a literal, a regex."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import new_id
from handrail.engine.charset import CharSet
from handrail.engine.groups import GROUP
from handrail.engine.trie import Frontier, Trie

ONE_BYTE: Final = [bytes([byte]) for byte in range(256)]


@final
class Run:
    """A promise that lets a scan take most of the vocabulary without walking it.

    Every token of at most `length` characters from `chars` stays inside the lexeme, provided that it
    also stays inside `sieve`, if there is one, and is below no trie node in `cuts`.

    `detours` and `exits` are byte groups. A token with no
    byte in `detours` is allowed on no other ground, unless it is longer than `length` and `is_exact` is
    false. One with no byte in `exits`, and no longer than `length`, need not run on into another lexeme.
    `exits` is 0 only if the lexeme cannot end among these characters.
    """

    def __init__(self, chars: CharSet, length: int, is_exact: bool, detours: int, exits: int) -> None:
        self.chars = chars
        self.length = length
        self.is_exact = is_exact
        self.detours = detours
        self.exits = exits
        self.sieve: Lexeme | None = None
        self.cuts: list[int] = []


@mypyc_attr(acyclic=True)
class Lexeme:
    """A state of a byte automaton from which an accepting state can be reached.

    It knows nothing of what follows it, so constraints share it and the scans made for it. A state
    whose `id` is 0 is made on the fly, and its scans are not kept.
    """

    def __init__(self, state_id: int, accepting: bool) -> None:
        self.id = state_id
        self.accepting = accepting
        self.is_spent = False  # no byte can follow
        self.tag = 0  # tells the continuation how the lexeme ended

    def step(self, byte: i64) -> Lexeme | None:
        return None

    def next_bytes(self) -> bytes:
        """Every byte that `step` may take, each once; it may list some that `step` refuses."""
        return b""

    def first_groups(self) -> i64:
        """The groups of `next_bytes`, or more."""
        return 0

    def takes_any(self, groups: i64, length: i64, token_count: i64) -> bool:
        """True only if it takes all well-formed text of these groups and up to this many bytes.

        The more tokens ride on the answer, the more work it is worth.
        """
        return False

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        """A set such that `takes_any` would hold if every character beyond ASCII were in it.

        `is_inside` says that the text begins with the rest of such a character.
        """
        return None

    def loop_groups(self) -> i64:
        """Groups of bytes that leave this state as it is."""
        return 0

    def run(self, trie: Trie) -> Run | None:
        return None

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        """A more widely shared state that no token from this frontier can tell from this one."""
        return self

    def parts(self) -> list[Lexeme] | None:
        """More widely shared states, with tags of their own, that between them take what this one does."""
        return None

    def budget_stand_in(self, trie: Trie, frontier: Frontier) -> tuple[Lexeme, int]:
        """A stand-in whose endings, after any token, are at most this many bytes shorter."""
        return self, 0

    def has_tags(self) -> bool:
        """Whether it can end with a tag other than 0."""
        return False

    def endings(self) -> list[tuple[bytes, int]]:
        """Short ways to an accepting state, each with its tag."""
        return [(b"", self.tag)]

    def least_ending(self) -> int:
        """No ending has fewer bytes."""
        return 0

    def longest_ending(self) -> int:
        """A bound on the bytes of the shortest ending, here and in every later state."""
        return 0

    def states_in_stretch(self) -> list[Lexeme]:
        """At least those, between characters, that `takes_any` passes over; none if they are too many."""
        return []

    def ends_in_stretch(self) -> bool:
        """Whether one of those states may be accepting."""
        return True


def ending(tag: int) -> Lexeme:
    """The state after a lexeme's last byte."""
    end = Lexeme(0, True)
    end.is_spent = True
    end.tag = tag
    return end


END: Final = ending(0)


@final
@mypyc_attr(acyclic=True)
class Literal(Lexeme):
    """The rest of a fixed, non-empty run of bytes."""

    def __init__(self, data: bytes, at: int, state_id: int, end_tag: int = 0) -> None:
        super().__init__(state_id, False)
        self.end_tag = end_tag
        self.data = data
        self.at = at

    def step(self, byte: i64) -> Lexeme | None:
        if self.data[self.at] != byte:
            return None
        if self.at + 1 < len(self.data):
            return Literal(self.data, self.at + 1, 0, self.end_tag)
        return ending(self.end_tag) if self.end_tag else END

    def next_bytes(self) -> bytes:
        return ONE_BYTE[self.data[self.at]]

    def first_groups(self) -> i64:
        return GROUP[self.data[self.at]]

    def has_tags(self) -> bool:
        return self.end_tag != 0

    def endings(self) -> list[tuple[bytes, int]]:
        return [(self.data[self.at :], self.end_tag)]

    def longest_ending(self) -> int:
        return len(self.data)


def literal_lexeme(data: bytes) -> Lexeme:
    return Literal(data, 0, new_id()) if data else END
