"""Lexemes that read characters: a regular expression, bare or as the inside of a quoted string."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.analysis import example, longest_finish, plainest
from handrail.engine.cache import charge, new_id, shared
from handrail.engine.charset import ALL_CHARS, ASCII, CODE_END, CharSet, Partition, char_ranges
from handrail.engine.expression import EMPTY, NOTHING, UNBOUNDED, Expression
from handrail.engine.filters import Filtered
from handrail.engine.groups import (
    GROUP,
    INVALID,
    TEXT_GROUPS,
    WIDE_GROUPS,
    free_groups,
    groups_of,
    groups_touching,
    groups_within,
)
from handrail.engine.lexeme import END, Lexeme, Run
from handrail.engine.operators import ANYTHING
from handrail.engine.phrases import BOUNDARY_GROUPS, Clean
from handrail.engine.runs import Stretch, explore_stretch, find_stretch
from handrail.engine.spelling import (
    BACKSLASH,
    QUOTE,
    UNESCAPED,
    Prefix,
    first_bytes,
    first_prefix,
    is_plain_in_quotes,
    lead_byte,
    spell,
    widest_spelling,
)
from handrail.engine.trie import Frontier, Trie

EVERY_BYTE: Final = bytes(range(256))
LONGEST_CHARACTER: Final = 12  # bytes in an escaped surrogate pair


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
        return groups_of(self.prefix.next_bytes)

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

    def longest_ending(self) -> int:
        return self.owner.longest_ending()


_NEXT_BYTES: Final[dict[int, bytes]] = shared({})


def _next_bytes(partition: Partition, is_quoted: bool) -> bytes:
    key = partition.id * 2 + is_quoted
    found = _NEXT_BYTES.get(key)
    if found is None:
        found = _NEXT_BYTES[key] = first_bytes(partition.classes()[0].complement(), is_quoted)
    return found


@final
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
        self._free_groups: i64 = 0
        self._free_length: i64 = -1
        self._free_chars: CharSet | None = None
        self._longest_ending = -1
        self._cut_in = (0, False)  # the last trie asked about, and whether it has cuts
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

    def _like(self, expression: Expression) -> Text | None:
        return quoted_lexeme(expression) if self.is_quoted else text_lexeme(expression)

    def after(self, code: i64, is_escaped: bool) -> Lexeme | None:
        return self._like(self.expression.after(code))

    def partial(self, prefix: Prefix) -> Lexeme | None:
        key = self.id << 24 | prefix.number
        if prefix.number and key in _PARTIALS:
            return _PARTIALS[key]
        labels: set[int] = set()
        is_live = self.expression.is_direct and self.expression.after(prefix.sample).is_live()
        if not is_live:
            for low, high in prefix.ranges:
                labels.update(self.expression.partition().labels_between(low, high))
        found: Lexeme | None = None
        if is_live or any(self.expression.after_class(label).is_live() for label in labels):
            # Where the rest of the character makes no difference, all prefixes of one shape share a state.
            alike = (self.id, labels.pop(), prefix.shape) if len(labels) == 1 else (self.id, -1, prefix.data)
            found = _ALIKE.get(alike)
            if found is None:
                charge(250)
                found = _ALIKE[alike] = Partial(self, prefix, new_id())
        if prefix.number:
            charge(100)
            _PARTIALS[key] = found
        return found

    def choices(self, prefix: Prefix) -> list[int]:
        possible = char_ranges(prefix.ranges)
        classes = [members.intersect(possible) for members in self.expression.partition().classes()[1:]]
        return [plainest(members)[1] for members in classes if not members.is_empty]

    def next_bytes(self) -> bytes:
        if self._next_bytes is None:
            expression = self.expression
            while isinstance(expression, Filtered):
                expression = expression.inner
            is_any = isinstance(expression, Clean)
            self._next_bytes = EVERY_BYTE if is_any else _next_bytes(expression.partition(), self.is_quoted)
        return self._next_bytes

    def first_groups(self) -> i64:
        if self._first_groups < 0:
            self._first_groups = groups_of(self.next_bytes())
        return self._first_groups

    def loop_groups(self) -> i64:
        if self._loop_groups < 0 and not self.expression.is_direct:
            self._loop_groups = groups_within(self.expression.loop().intersect(self._raw()))
        return max(self._loop_groups, 0)

    def takes_any(self, groups: i64, length: i64, is_wide: bool) -> bool:
        expression = self.expression
        if self._free_length < 0:
            if expression.is_direct:
                self._free_groups = free_groups(self._raw()) if isinstance(expression, Clean) else 0
                self._free_length = UNBOUNDED
            elif is_wide:
                stretch = find_stretch(expression, self._raw())
                self._free_groups = 0 if stretch is None else free_groups(stretch.members)
                if stretch is not None and stretch.members.meets(0x80, CODE_END):
                    self._free_chars = stretch.members.union(ASCII)
                self._free_length = 0 if stretch is None else stretch.length
        if groups & ~self._free_groups != 0 or length > self._free_length:
            return False
        return not isinstance(expression, Clean) or expression.is_safe_from(groups)

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        is_free = groups & ~(self._free_groups | WIDE_GROUPS) == 0 and length <= self._free_length
        return self._free_chars if is_free and not is_inside else None

    def _raw(self) -> CharSet:
        return UNESCAPED if self.is_quoted else ALL_CHARS

    def run(self, trie: Trie) -> Run | None:
        expression = self.expression
        if isinstance(expression, Filtered):
            return self._sieved_run(expression, explore_stretch(expression.inner, self._raw()))
        if not isinstance(expression, Clean):
            stretch = find_stretch(expression, self._raw())
            return None if stretch is None else self._run_along(stretch)
        if not (self.is_quoted or expression.begun or expression.is_pending):
            return None
        run = self._run_along(Stretch(self._raw(), UNBOUNDED, True, (ANYTHING,)))
        if self.is_quoted:
            run.sieve = text_lexeme(expression)
        else:
            run.exits = TEXT_GROUPS
            run.sieve = self._simpler(expression)
            run.cuts = self._cuts(trie, expression)
        return run

    def _sieved_run(self, product: Filtered, stretch: Stretch | None) -> Run | None:
        """Where a ban cannot corner the language, a token need only pass each of the two alone."""
        if stretch is None or not all(product.can_escape(state) for state in stretch.states[:-1]):
            return None
        if not product.can_escape(stretch.states[-1]):
            if stretch.length == UNBOUNDED or len(stretch.states) != stretch.length + 1:
                return None
            stretch = Stretch(stretch.members, stretch.length - 1, False, stretch.states)
        if stretch.members.union(ASCII) is not ALL_CHARS:
            stretch = Stretch(
                stretch.members.intersect(ASCII), stretch.length, stretch.is_exact, stretch.states
            )
        run = self._run_along(stretch)
        if not self.is_quoted and any(state.accepting for state in stretch.states):
            run.exits = TEXT_GROUPS  # a token that the sieve stops may still end the lexeme first
        run.sieve = text_lexeme(product.clean)
        return run

    def _simpler(self, clean: Clean) -> Text:
        """This state less the phrases under way, or if there are none, less the one that is pending."""
        return (
            self._like(clean.phrases.state([], clean.is_in_word, clean.is_pending and bool(clean.begun)))
            or self
        )

    def _cuts(self, trie: Trie, clean: Clean) -> list[int]:
        """The trie nodes at which a phrase under way becomes a banned one."""
        needed = BOUNDARY_GROUPS if clean.phrases.checks_end else TEXT_GROUPS
        cuts: list[int] = []
        pending: list[tuple[int, Lexeme, Lexeme]] = [(0, self, self._simpler(clean))]
        while pending:
            node, state, plain = pending.pop()
            is_wide = trie.first_child[node + 1] - trie.first_child[node] > 8
            watched = state.watched_bytes(plain) if is_wide and isinstance(state, Text) else EVERY_BYTE
            for child in trie.children(node, watched):
                byte = trie.labels[child]
                if (GROUP[byte] | trie.groups_below[child]) & needed == 0:
                    continue
                target, plain_target = state.step(byte), plain.step(byte)
                if plain_target is not None and target is not plain_target:
                    if target is None:
                        cuts.append(child)
                    else:
                        pending.append((child, target, plain_target))
        return cuts

    def watched_bytes(self, plain: Lexeme) -> bytes:
        """The bytes on which this state of a ban may differ from `plain`, which has fewer phrases begun."""
        clean = self.expression
        if (
            not isinstance(clean, Clean)
            or not isinstance(plain, Text)
            or clean.accepting != plain.expression.accepting
        ):
            return EVERY_BYTE
        return bytes({lead_byte(code) for code in clean.next_codes()} | {BACKSLASH})

    def _run_along(self, stretch: Stretch) -> Run:
        members = stretch.members
        split_groups = groups_touching(members.intersect(ASCII)) & ~groups_within(members)
        others = self.expression.alphabet.intersect(self._raw()).without(members)
        detours = groups_touching(others) | split_groups
        exits = 0
        if self.is_quoted:
            detours |= int(GROUP[QUOTE] | GROUP[BACKSLASH])
        elif any(state.accepting for state in stretch.states):
            exits = groups_touching(members.complement()) | INVALID
        return Run(members, stretch.length, stretch.is_exact, detours, exits)

    def near(self, horizon: int) -> Text:
        if self.expression.largest_count <= horizon:
            return self
        known = self._near
        if known[0] != horizon:
            near = self.expression.within(horizon)
            known = self._near = (horizon, None if near is self.expression else self._like(near))
        return known[1] or self

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        near = self.near(trie.longest + 1)
        clean = near.expression
        if (
            isinstance(clean, Clean)
            and clean.begun
            and frontier.is_root
            and (self.is_quoted or not wants_exits)
        ):
            if near._cut_in[0] != trie.id:
                near._cut_in = (trie.id, bool(near._cuts(trie, clean)))
            if not near._cut_in[1]:
                return near._simpler(clean)
        return near

    def has_tags(self) -> bool:
        return self.tag != 0

    def endings(self) -> list[tuple[bytes, int]]:
        if self._ending is None:
            text = example(self.expression)
            data = spell(text, True) + b'"' if self.is_quoted else text.encode()
            self._ending = (data, self.expression.after_text(text).tag)
        return [self._ending]

    def longest_ending(self) -> int:
        if self._longest_ending < 0:
            width = widest_spelling(self.expression.alphabet, self.is_quoted)
            self._longest_ending = longest_finish(self.expression) * width + LONGEST_CHARACTER
        return self._longest_ending


_PARTIALS: Final[dict[int, Lexeme | None]] = shared({})
_ALIKE: Final[dict[tuple[int, int, object], Lexeme]] = shared({})


def text_lexeme(expression: Expression) -> Text | None:
    """The lexeme that reads a match as UTF-8, or None if nothing matches."""
    found = expression.text_lexeme
    if isinstance(found, Text):
        return found
    if expression is NOTHING or not expression.is_live():
        return None
    expression.enrol()
    made = expression.text_lexeme = Text(expression, False)
    return made


def quoted_lexeme(expression: Expression) -> Text | None:
    found = expression.quoted_lexeme
    if isinstance(found, Text):
        return found
    if expression is NOTHING or not expression.is_live():
        return None
    expression.enrol()
    made = expression.quoted_lexeme = Text(expression, True)
    return made


def live_lexeme(expression: Expression) -> Text:
    """`text_lexeme`, for an expression known to have a match."""
    lexeme = text_lexeme(expression)
    assert lexeme is not None
    return lexeme
