"""Lexemes under a ban. A long list of phrases has many states, so each borrows the scan of a simpler one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.charset import ALL_CHARS, ASCII, CharSet, overlaps
from handrail.engine.expression import UNBOUNDED
from handrail.engine.groups import ALL_GROUPS, TEXT_GROUPS, WIDE_GROUPS, free_groups, groups_of
from handrail.engine.lexeme import Lexeme, Run
from handrail.engine.operators import ANYTHING
from handrail.engine.runs import Stretch
from handrail.engine.spelling import BACKSLASH, is_plain_in_quotes, lead_byte
from handrail.engine.text import Partial, Text, text_lexeme
from handrail.engine.trie import Frontier, Trie

if TYPE_CHECKING:
    from handrail.engine.filters import Filtered
    from handrail.engine.phrases import Clean, Phrases

_EVERY_BYTE: Final = bytes(range(256))
_BOUNDARY_GROUPS: Final[i64] = ALL_GROUPS & ~int(groups_of(b"0AZaz_"))
_ASCII_BOUNDARIES: Final[i64] = _BOUNDARY_GROUPS & ~WIDE_GROUPS
_FEW_CHILDREN: Final = 8
_NO_CUTS: Final[list[int]] = []


@final
@mypyc_attr(acyclic=True)
class CleanText(Text):
    """Any text without a banned phrase."""

    def __init__(self, clean: Clean, is_quoted: bool) -> None:
        super().__init__(clean, is_quoted)
        self.clean = clean
        # Either no phrase can end without a boundary, or none is under way and none can begin without one.
        self._is_safe_in_a_word = clean.phrases.checks_end or (clean.is_in_word and not clean.begun)
        self._raw_groups: i64 = -1
        self._cut_in: tuple[int, list[int]] | None = None  # the last trie asked about, and the cuts in it

    def next_bytes(self) -> bytes:
        return _EVERY_BYTE

    def first_groups(self) -> i64:
        return ALL_GROUPS

    def takes_any(self, groups: i64, length: i64, token_count: i64) -> bool:
        clean = self.clean
        if groups & _BOUNDARY_GROUPS == 0 and self._is_safe_in_a_word:
            return True
        if clean.begun or clean.is_pending or groups & clean.phrases.telling_groups():
            return False
        if self._raw_groups < 0:
            self._raw_groups = free_groups(self.raw())
        return groups & ~self._raw_groups == 0

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        is_one_word = self._is_safe_in_a_word and groups & _ASCII_BOUNDARIES == 0
        return self.clean.phrases.harmless_in_a_word() if is_one_word and not is_inside else None

    def run(self, trie: Trie) -> Run | None:
        if not (self.is_quoted or self.clean.begun):
            return None
        run = self.run_along(Stretch(self.raw(), UNBOUNDED, True, (ANYTHING,)))
        if self.is_quoted:
            run.sieve = text_lexeme(self.clean)
        else:
            run.exits = TEXT_GROUPS
            run.sieve = self._with_none_begun()
            run.cuts = self._cuts(trie)
        return run

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        may_borrow = frontier.is_root and (self.is_quoted or not wants_exits)
        return self._with_none_begun() if may_borrow and self.clean.begun and not self._cuts(trie) else self

    def _with_none_begun(self) -> Text:
        clean = self.clean
        return self.like(clean.phrases.state([], clean.is_in_word, clean.is_pending)) or self

    def _cuts(self, trie: Trie) -> list[int]:
        """The trie nodes at which a phrase under way becomes a banned one."""
        phrases = self.clean.phrases
        if phrases.all_need_boundary() and not self._may_end_a_word(trie):
            return _NO_CUTS
        known = self._cut_in
        if known is not None and known[0] == trie.id:
            return known[1]
        cuts: list[int] = []
        pending: list[tuple[int, Lexeme, Lexeme]] = [(0, self, self._with_none_begun())]
        while pending:
            node, state, plain = pending.pop()
            is_due = _is_pending(state) != _is_pending(plain)
            needs_boundary = not is_due and phrases.all_need_boundary()
            for child in _children(trie, node, None if is_due else state):
                if needs_boundary and not _has_boundary_below(trie, child, phrases):
                    continue
                target, plain_target = state.step(trie.labels[child]), plain.step(trie.labels[child])
                if plain_target is not None and target is not plain_target:
                    if target is None:
                        cuts.append(child)
                    else:
                        pending.append((child, target, plain_target))
        self._cut_in = (trie.id, cuts)
        return cuts

    def _may_end_a_word(self, trie: Trie) -> bool:
        """Whether a token can carry on a phrase and then hold a boundary, as few vocabularies allow."""
        phrases = self.clean.phrases
        if self.is_quoted and _has_boundary_below(trie, trie.node_of(b"\\u"), phrases):
            return True
        known = phrases.codes_before_boundaries
        if known[0] != trie.id:
            codes = [code for code in phrases.codes() if _can_precede_boundary(trie, code, phrases)]
            known = phrases.codes_before_boundaries = (trie.id, codes)
        return any(words.after(code) is not None for code in known[1] for words in self.clean.begun)


def _can_precede_boundary(trie: Trie, code: int, phrases: Phrases) -> bool:
    """Whether a token can begin with this character of a phrase and go on to a boundary."""
    char = chr(code)
    if char.isalnum():
        return _has_boundary_after(trie, "", code, phrases)
    if not is_plain_in_quotes(code) or char in "/_":  # it may be escaped, or end a phrase
        return True
    return _has_boundary_below(trie, trie.node_of(char.encode() + b"\\u"), phrases) or any(
        not following.isalnum() or _has_boundary_after(trie, char, ord(following), phrases)
        for following in phrases.chars_after(char)
    )


def _has_boundary_after(trie: Trie, before: str, code: int, phrases: Phrases) -> bool:
    nodes = [trie.node_of((before + chr(case)).encode()) for case in phrases.in_each_case([code])]
    return any(_has_boundary_below(trie, node, phrases) for node in nodes)


def _has_boundary_below(trie: Trie, node: i64, phrases: Phrases) -> bool:
    if node == 0 or trie.groups_below[node] & _BOUNDARY_GROUPS == 0:
        return False
    if trie.groups_below[node] & _ASCII_BOUNDARIES:
        return True
    strays = trie.wide.strays(phrases.harmless_in_a_word())
    return overlaps(strays, i64(trie.start[node]), i64(trie.stop[node]))


def _is_pending(state: Lexeme) -> bool:
    owner = state.owner if isinstance(state, Partial) else state
    return isinstance(owner, CleanText) and owner.clean.is_pending


def _children(trie: Trie, node: i64, state: Lexeme | None) -> list[int]:
    """At least those of the node that can carry on a phrase under way in this state, if it is given."""
    low, high = int(trie.first_child[node]), int(trie.first_child[node + 1])
    if not isinstance(state, CleanText) or high - low <= _FEW_CHILDREN:
        return list(range(low, high))
    labels = {int(lead_byte(code)) for code in state.clean.next_codes()}
    if state.is_quoted:
        labels.add(BACKSLASH)
    return [child for child in [int(trie.child(node, label)) for label in labels] if child]


@final
@mypyc_attr(acyclic=True)
class FilteredText(Text):
    """The matches of some language that hold no banned phrase."""

    def __init__(self, product: Filtered, is_quoted: bool) -> None:
        super().__init__(product, is_quoted)
        self.product = product

    def next_bytes(self) -> bytes:
        inner = self.like(self.product.inner)
        return b"" if inner is None else inner.next_bytes()

    def stretch(self) -> Stretch | None:
        """Along it, a token need only pass the language and the ban each alone."""
        return self.product.roomy_stretch(self.raw())

    def takes_any(self, groups: i64, length: i64, token_count: i64) -> bool:
        clean = text_lexeme(self.product.clean) if super().takes_any(groups, length, token_count) else None
        return clean is not None and clean.takes_any(groups, length, token_count)

    def takes_among(self, groups: i64, length: i64, is_inside: bool) -> CharSet | None:
        members = super().takes_among(groups, length, is_inside)
        clean = None if members is None else text_lexeme(self.product.clean)
        harmless = None if clean is None else clean.takes_among(groups, length, is_inside)
        return None if members is None or harmless is None else members.intersect(harmless)

    def run(self, trie: Trie) -> Run | None:
        stretch = self.stretch()
        if stretch is None:
            return None
        if stretch.members.union(ASCII) is not ALL_CHARS:
            stretch = stretch.cut(stretch.members.intersect(ASCII), stretch.length, stretch.is_exact)
        run = self.run_along(stretch)
        if run.exits:
            run.exits = TEXT_GROUPS  # a token that the sieve stops may still end the lexeme first
        run.sieve = text_lexeme(self.product.clean)
        return run
