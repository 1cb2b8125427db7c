"""A ban as the product of a language with the automaton of clean text."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.analysis import example, longest_finish, reachable
from handrail.engine.ban_text import FilteredText
from handrail.engine.cache import charge, shared
from handrail.engine.charset import CharSet, Partition
from handrail.engine.expression import EMPTY, NOTHING, UNBOUNDED, UNKNOWN, Expression
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import ANYTHING, STATE_BYTES, without
from handrail.engine.phrases import Clean
from handrail.engine.runs import Stretch, explore_stretch


@final
class Filter:
    """`clean` matches the texts that break no ban.

    Where a word can run on from one lexeme into the next, the first ends with a tag for the state of
    `clean`, and the second begins from it. Tag 0 is the start.
    """

    def __init__(self, clean: Expression) -> None:
        self.clean = clean
        self.states = {0: clean}
        self._tags: dict[object, int] = {}

    def tag_of(self, clean: Expression) -> int:
        """A state made again after an eviction has its old tag, so that `states` stops growing."""
        tag = self._tags.setdefault(clean.key if isinstance(clean, Clean) else clean.id, clean.id)
        self.states[tag] = clean
        return tag

    def tag_in_word(self) -> int:
        """A state inside a word, where no whole word that is banned can begin."""
        states = [self.clean.after(ord(char)) for char in "_0z"]
        return self.tag_of(next((state for state in states if state.is_live()), self.clean))

    def permits(self, text: str) -> bool:
        return self.clean.matches(text)

    def can_break(self, tag: int) -> bool:
        """Whether a stretch of text can end in this state."""
        return self.states[tag].accepting

    def apply(self, language: Expression, tag: int = 0, runs_on: bool = False) -> Expression:
        return filtered(language, self.states[tag], self if runs_on else None)


@final
@mypyc_attr(acyclic=True)
class Filtered(Expression):
    """With a `carrier`, the text goes on after this match, so `clean` need not accept where it ends."""

    def __init__(self, inner: Expression, clean: Expression, carrier: Filter | None) -> None:
        accepting = inner.accepting and (carrier is not None or clean.accepting)
        super().__init__(
            accepting, max(inner.min_length, 0 if accepting else 1), inner.max_length, inner.alphabet, False
        )
        self.is_direct = True
        self.inner = inner
        self.clean = clean
        self.carrier = carrier
        self.largest_count = inner.largest_count if inner.is_any_text() else 0
        if carrier is not None:
            self.tag = carrier.tag_of(clean)

    def own_lexeme(self, is_quoted: bool) -> Lexeme | None:
        return FilteredText(self, is_quoted)

    def split(self) -> Partition:
        return self.inner.partition().refine(self.clean.partition())

    def derive(self, code: int) -> Expression:
        inner = self.inner.after(code)
        return NOTHING if inner is NOTHING else filtered(inner, self.clean.after(code), self.carrier)

    def within(self, horizon: int) -> Expression:
        is_roomy = isinstance(self.clean, Clean) and self.inner.min_length <= 1
        return filtered(self.inner.within(horizon + 1), self.clean, self.carrier) if is_roomy else self

    def quick_shortest(self, searches: int) -> int:
        length = self.inner.shortest_within(searches)
        if length < 0:
            return length
        return length if length < _TRIED_LENGTH and self._passes(self.clean, self.inner) else UNKNOWN

    def finish_bound(self) -> int:
        states = [] if self.inner.is_any_text() else reachable(self.inner)
        is_free = bool(states) and all(self.can_escape(state) or not state.live_targets() for state in states)
        if is_free or (self.inner.is_any_text() and isinstance(self.clean, Clean)):
            return longest_finish(self.inner) + 1
        return UNBOUNDED - 1  # its own states are too many to explore

    def _passes(self, clean: Expression, inner: Expression) -> bool:
        end = clean.after_text(example(inner))
        return end.accepting or (self.carrier is not None and end.is_live())

    def roomy_stretch(self, usable: CharSet) -> Stretch | None:
        """A stretch of `inner` in which the ban cannot corner it."""
        clean = self.clean
        if not isinstance(clean, Clean):
            return None
        key = (self.inner.id, clean.phrases.start().id, usable.id, self.carrier is None)
        if key in _STRETCHES:
            return _STRETCHES[key]
        stretch = explore_stretch(self.inner, usable)
        if stretch is not None and not all(self.can_escape(state) for state in stretch.states):
            is_chain = stretch.length < UNBOUNDED and len(stretch.states) == stretch.length + 1
            if is_chain and all(self.can_escape(state) for state in stretch.states[:-1]):
                stretch = stretch.cut(stretch.members, stretch.length - 1, False)
            else:
                stretch = None
        charge(300)
        _STRETCHES[key] = stretch
        return stretch

    def can_escape(self, inner: Expression) -> bool:
        """Whether `inner` has a clean match whatever phrases are under way when it is reached."""
        clean = self.clean
        if not isinstance(clean, Clean):
            return False
        fillers = inner.live_chars().intersect(clean.phrases.fillers())
        if fillers.is_empty:
            return False
        return self._passes(clean.phrases.start().after(fillers.first()), inner.after(fillers.first()))


_TRIED_LENGTH: Final = 256
_STRETCHES: Final[dict[tuple[int, int, int, bool], Stretch | None]] = shared({})
_FILTERED: Final[dict[tuple[int, int, int], Expression]] = shared({})


def filtered(inner: Expression, clean: Expression, carrier: Filter | None) -> Expression:
    if inner is NOTHING or clean is NOTHING:
        return NOTHING
    if carrier is None and (inner is ANYTHING or inner is EMPTY):
        return clean if inner is ANYTHING else EMPTY if clean.accepting else NOTHING
    if carrier is not None and not clean.is_live():
        return NOTHING
    key = (inner.id, clean.id, 0 if carrier is None else id(carrier))
    found = _FILTERED.get(key)
    if found is None:
        charge(STATE_BYTES)
        found = _FILTERED[key] = Filtered(inner, clean, carrier)
    return found


def without_under_ban(language: Expression, removed: Expression) -> Expression:
    """`without`, keeping any ban outermost, where scans have shortcuts for it."""
    if isinstance(language, Filtered):
        return filtered(without_under_ban(language.inner, removed), language.clean, language.carrier)
    if isinstance(language, Clean):
        return filtered(without(ANYTHING, removed), language, None)
    return without(language, removed)
