"""Lexemes that read characters: a regular expression, bare or as the inside of a quoted string."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.analysis import example, longest_finish, plainest, reachable
from handrail.engine.cache import charge, new_id, shared
from handrail.engine.charset import ALL_CHARS, ASCII, CODE_END, NO_CHARS, CharSet, Partition, char_ranges
from handrail.engine.expression import EMPTY, NOTHING, Expression
from handrail.engine.groups import (
    CONTINUATION,
    GROUP,
    INVALID,
    WIDE_GROUPS,
    free_groups,
    groups_of,
    groups_touching,
    groups_within,
)
from handrail.engine.lexeme import END, Lexeme, Run
from handrail.engine.operators import Sized
from handrail.engine.runs import Stretch, find_stretch
from handrail.engine.spelling import (
    BACKSLASH,
    QUOTE,
    UNESCAPED,
    Prefix,
    first_prefix,
    is_plain_in_quotes,
    lead_bytes,
    spell,
    widest_spelling,
)
from handrail.engine.trie import Frontier, Trie

LONGEST_CHARACTER: Final = 12  # bytes in an escaped surrogate pair
_TOKENS_PER_CLASS: Final = 12  # that `takes_any` is asked about, before it pays to look for a stretch
_MANY_TOKENS: Final[i64] = groups_of(b"azAZ") | WIDE_GROUPS  # digits and spaces are quicker to walk


@mypyc_attr(acyclic=True)
class CharLexeme(Lexeme):
    """A state between two characters. `Partial` reads those that take several bytes."""

    def after(self, code: i64, is_escaped: bool) -> Lexeme | None:
        raise NotImplementedError

    def partial(self, prefix: Prefix) -> Lexeme | None:
        """The state after `prefix`, if one of its characters can come next."""
        raise NotImplementedError

    def choices(self, prefix: Prefix) -> list[int]:
        """Characters of `prefix` worth finishing with; at least one of them can come next."""
        raise NotImplementedError

    def begin(self, byte: i64) -> Lexeme | None:
        prefix = first_prefix(byte)
        return None if prefix is None else self.partial(prefix)


@final
@mypyc_attr(acyclic=True)
class Partial(Lexeme):
    """Inside a character."""

    def __init__(self, owner: CharLexeme, prefix: Prefix, state_id: int) -> None:
        super().__init__(state_id, False)
        self.owner = owner
        self.prefix = prefix

    def step(self, byte: i64) -> Lexeme | None:
        code = self.prefix.completed_by(byte)
        if code >= 0:
            return self.owner.after(code, self.prefix.is_escape)
        prefix = self.prefix.extended_by(byte)
        return None if prefix is None else self.owner.partial(prefix)

    def next_bytes(self) -> bytes:
        return self.prefix.next_bytes

    def first_groups(self) -> i64:
        return groups_of(self.prefix.next_bytes) if self.prefix.is_escape else CONTINUATION

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        return (
            self.owner.takes_among(groups, length, False) if is_inside and not self.prefix.is_escape else None
        )

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        owner = self.owner
        return (
            (owner.near(trie.longest + 1).partial(self.prefix) or self) if isinstance(owner, Text) else self
        )

    def has_tags(self) -> bool:
        return self.owner.has_tags()

    def endings(self) -> list[tuple[bytes, int]]:
        found: list[tuple[bytes, int]] = []
        for code in self.owner.choices(self.prefix):
            target = self.owner.after(code, self.prefix.is_escape)
            if target is not None:
                found += [(self.prefix.rest_of(code) + rest, tag) for rest, tag in target.endings()]
        return found

    def least_ending(self) -> int:
        return self.owner.least_ending()

    def longest_ending(self) -> int:
        return self.owner.longest_ending()

    def states_in_stretch(self) -> list[Lexeme]:
        return self.owner.states_in_stretch()

    def ends_in_stretch(self) -> bool:
        return self.owner.ends_in_stretch()


_NEXT_BYTES: Final[dict[int, bytes]] = shared({})


def _next_bytes(partition: Partition, is_quoted: bool) -> bytes:
    key = partition.id * 2 + is_quoted
    found = _NEXT_BYTES.get(key)
    if found is None:
        members = partition.members()
        found = lead_bytes(members.intersect(UNESCAPED)) + b'"\\' if is_quoted else lead_bytes(members)
        _NEXT_BYTES[key] = found
    return found


@mypyc_attr(acyclic=True)
class Text(CharLexeme):
    """A quoted text begins after its opening quote, and ends with its closing one."""

    def __init__(self, expression: Expression, is_quoted: bool) -> None:
        super().__init__(new_id(), expression.accepting and not is_quoted)
        self.expression = expression
        self.is_quoted = is_quoted
        self.is_spent = expression is EMPTY and not is_quoted
        self.tag = expression.tag
        self._next_bytes: bytes | None = None
        self._first_groups: i64 = -1
        self._loop_groups: i64 = -1
        self._near: tuple[int, Text | None] = (0, None)  # the last horizon asked about, and its stand-in
        self._tokens_asked: i64 = 0
        self._free_groups: i64 = 0
        self._free_length: i64 = -1
        self._free_chars: CharSet | None = None
        self._longest_ending = -1
        self._ending: tuple[bytes, int] | None = None

    def step(self, byte: i64) -> Lexeme | None:
        if self._loop_groups > 0 and GROUP[byte] & self._loop_groups:
            return self
        if not self.is_quoted:
            return text_lexeme(self.expression.after(byte)) if byte < 0x80 else self.begin(byte)
        if is_plain_in_quotes(byte):
            return quoted_lexeme(self.expression.after(byte))
        if byte == QUOTE:
            return END if self.expression.accepting else None
        return self.begin(byte)

    def like(self, expression: Expression) -> Text | None:
        return quoted_lexeme(expression) if self.is_quoted else text_lexeme(expression)

    def after(self, code: i64, is_escaped: bool) -> Lexeme | None:
        return self.like(self.expression.after(code))

    def partial(self, prefix: Prefix) -> Lexeme | None:
        expression = self.expression
        if expression.is_direct and expression.after(prefix.sample).is_live():
            return self._partial(prefix, -1)
        partition = expression.partition()
        only: i64 = 0  # the class of every character of the prefix, or -1
        is_first, is_live = True, False
        for low, high in prefix.ranges:
            index = partition.interval(low)
            while int(partition.starts[index]) <= high and not (is_live and only < 0):
                label = i64(partition.labels[index])
                only = label if is_first or label == only else -1
                is_first, is_live = False, is_live or expression.after_class(label).is_live()
                index += 1
        return self._partial(prefix, only) if is_live else None

    def _partial(self, prefix: Prefix, label: i64) -> Lexeme:
        """Where the rest of the character makes no difference, all prefixes of one shape share a state."""
        key = (self.id, int(label), prefix.number if label < 0 else prefix.shape)
        found = _PARTIALS.get(key)
        if found is None:
            charge(250)
            found = _PARTIALS[key] = Partial(self, prefix, new_id())
        return found

    def choices(self, prefix: Prefix) -> list[int]:
        possible = char_ranges(prefix.ranges)
        classes = [members.intersect(possible) for members in self.expression.partition().classes()[1:]]
        return [plainest(members)[1] for members in classes if not members.is_empty]

    def next_bytes(self) -> bytes:
        if self._next_bytes is None:
            self._next_bytes = _next_bytes(self.expression.partition(), self.is_quoted)
        return self._next_bytes

    def first_groups(self) -> i64:
        if self._first_groups < 0:
            self._first_groups = groups_of(self.next_bytes())
        return self._first_groups

    def loop_groups(self) -> i64:
        if self._loop_groups < 0 and not self.expression.is_direct:
            self._loop_groups = groups_within(self.expression.loop().intersect(self.raw()))
        return max(self._loop_groups, 0)

    def takes_any(self, groups: i64, length: i64, token_count: i64) -> bool:
        self._tokens_asked += token_count
        if self._free_length < 0 and self._is_worth_a_stretch():
            stretch = self.stretch()
            if stretch is not None:
                self._free_groups = free_groups(stretch.members)
                if stretch.members.meets(0x80, CODE_END):
                    self._free_chars = stretch.members.union(ASCII)
            self._free_length = 0 if stretch is None else stretch.length
        return groups & ~self._free_groups == 0 and length <= self._free_length

    def _is_worth_a_stretch(self) -> bool:
        if self._tokens_asked < _TOKENS_PER_CLASS or self.first_groups() & _MANY_TOKENS == 0:
            return False
        return (
            self.expression.is_direct
            or self._tokens_asked >= _TOKENS_PER_CLASS * self.expression.class_count()
        )

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        is_free = groups & ~(self._free_groups | WIDE_GROUPS) == 0 and length <= self._free_length
        return self._free_chars if is_free and not is_inside else None

    def raw(self) -> CharSet:
        """The characters that stand for themselves."""
        return UNESCAPED if self.is_quoted else ALL_CHARS

    def stretch(self) -> Stretch | None:
        return find_stretch(self.expression, self.raw())

    def run(self, trie: Trie) -> Run | None:
        stretch = self.stretch()
        return None if stretch is None else self.run_along(stretch)

    def run_along(self, stretch: Stretch) -> Run:
        members = stretch.members
        split_groups = groups_touching(members.intersect(ASCII)) & ~groups_within(members)
        others = NO_CHARS if stretch.lists_all else self.expression.alphabet
        for state in stretch.states:
            others = others.union(state.live_chars())
        detours = groups_touching(others.intersect(self.raw()).without(members)) | split_groups
        exits = 0
        if self.is_quoted:
            detours |= int(GROUP[QUOTE] | GROUP[BACKSLASH])
        elif not stretch.lists_all or any(state.accepting for state in stretch.states):
            exits = groups_touching(members.complement()) | INVALID
        return Run(members, stretch.length, stretch.is_exact, detours, exits)

    def near(self, horizon: int) -> Text:
        if self.expression.largest_count <= horizon:
            return self
        known = self._near
        if known[0] != horizon:
            near = self.expression.within(horizon)
            known = self._near = (horizon, None if near is self.expression else self.like(near))
        return known[1] or self

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        return self.near(trie.longest + 1)

    def budget_stand_in(self, trie: Trie, frontier: Frontier) -> tuple[Lexeme, int]:
        is_owing = longest_finish(self.expression) > trie.longest  # the stand-in would owe less
        return (self if is_owing else self.near(trie.longest + 1)), 0

    def has_tags(self) -> bool:
        return self.tag != 0

    def endings(self) -> list[tuple[bytes, int]]:
        if self._ending is None:
            text = example(self.expression)
            data = spell(text, True) + b'"' if self.is_quoted else text.encode()
            charge(len(data))
            self._ending = (data, self.expression.after_text(text).tag if self.tag else 0)
        return [self._ending]

    def least_ending(self) -> int:
        return self.expression.min_length

    def longest_ending(self) -> int:
        if self._longest_ending < 0:
            width = widest_spelling(self.expression.alphabet, self.is_quoted)
            self._longest_ending = longest_finish(self.expression) * width + LONGEST_CHARACTER
        return self._longest_ending

    def states_in_stretch(self) -> list[Lexeme]:
        expression = self.expression
        stretch = None if expression.is_direct else self.stretch()
        if stretch is None:
            return []
        is_listed = stretch.lists_all and (
            not isinstance(expression, Sized) or (expression.low <= 1 and expression.inner.is_plain)
        )
        states = [self.like(state) for state in (stretch.states if is_listed else reachable(expression))]
        return [state for state in states if state is not None]

    def ends_in_stretch(self) -> bool:
        return not self.is_quoted


_PARTIALS: Final[dict[tuple[int, int, int], Lexeme]] = shared({})


def text_lexeme(expression: Expression) -> Text | None:
    """The lexeme that reads a match as UTF-8, or None if nothing matches."""
    found = expression.text_lexeme
    return found if isinstance(found, Text) else _new_lexeme(expression, False)


def quoted_lexeme(expression: Expression) -> Text | None:
    found = expression.quoted_lexeme
    return found if isinstance(found, Text) else _new_lexeme(expression, True)


def _new_lexeme(expression: Expression, is_quoted: bool) -> Text | None:
    if expression is NOTHING or not expression.is_live():
        return None
    expression.enrol()
    made = expression.own_lexeme(is_quoted)
    if not isinstance(made, Text):
        made = Text(expression, is_quoted)
    if is_quoted:
        expression.quoted_lexeme = made
    else:
        expression.text_lexeme = made
    return made


def live_lexeme(expression: Expression) -> Text:
    """`text_lexeme`, for an expression known to have a match."""
    lexeme = text_lexeme(expression)
    assert lexeme is not None
    return lexeme
