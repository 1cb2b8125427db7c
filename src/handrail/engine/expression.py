"""A regular language over code points, as the state of a lazily built automaton.

A state's successor is its Brzozowski derivative, so intersection and complement cost nothing up front.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import Memoising, charge, hold, new_id
from handrail.engine.charset import NO_CHARS, NO_CLASSES, CharSet, Partition
from handrail.engine.lexeme import Lexeme
from handrail.errors import LimitError
from handrail.limits import SEARCH_STATES

UNBOUNDED: Final = 1 << 50
DEAD: Final = -1
UNKNOWN: Final = -2
_NESTED_SEARCHES: Final = 4


@mypyc_attr(acyclic=True)
class Expression(Memoising):
    """`min_length`, `max_length` and `alphabet` bound the strings of the language.

    In a *plain* expression, one without intersection, complement or assertion, `min_length` is exact
    and every derivative but `NOTHING` has a match. Any other needs a search to tell.
    """

    def __init__(
        self, accepting: bool, min_length: int, max_length: int, alphabet: CharSet, is_plain: bool
    ) -> None:
        self.id = new_id()
        self.accepting = accepting
        self.min_length = min(min_length, UNBOUNDED)
        self.max_length = min(max_length, UNBOUNDED)
        self.alphabet = alphabet
        self.is_plain = is_plain
        self.tag = 0
        self.depth = 0  # how far taking a derivative recurses
        self.is_direct = False  # its partition costs more than the few characters it is asked about
        self.has_assertions = False
        self.largest_count = 0
        self.longest_finish = self.max_length  # bounds `shortest` in every derivative
        self.known_shortest = self.min_length if is_plain or accepting else UNKNOWN
        self.known_count = 0
        self.is_known_open = False  # every live derivative has endless matches
        self.text_lexeme: Lexeme | None = None
        self.quoted_lexeme: Lexeme | None = None
        self._partition: Partition | None = None
        self._targets: dict[int, Expression] | None = None  # a dict, which the collector does not track
        self._is_enrolled = False

    def split(self) -> Partition:
        """Classes of first characters, such that all of one class have the same derivative."""
        return NO_CLASSES

    def derive(self, code: int) -> Expression:
        return NOTHING

    def within(self, horizon: int) -> Expression:
        """A more widely shared expression that the next `horizon` characters cannot tell from this one."""
        return self

    def is_any_text(self) -> bool:
        """Whether only the length of a text decides if it matches."""
        return False

    def finish_bound(self) -> int:
        """`longest_finish` where that follows from the parts, or `UNBOUNDED`."""
        return UNBOUNDED

    def alternatives(self) -> tuple[Expression, ...]:
        """The members of a union. A search follows each alone, which takes fewer states."""
        return (self,)

    def quick_shortest(self, searches: int) -> int:
        """`shortest` as it follows from that of the parts, or `UNKNOWN`."""
        return UNKNOWN

    def own_lexeme(self, is_quoted: bool) -> Lexeme | None:
        """A new lexeme for it, if it has a kind of its own."""
        return None

    def forget(self) -> None:
        self._partition = None
        self.text_lexeme = None
        self._targets = None
        self._is_enrolled = False
        self.quoted_lexeme = None

    def enrol(self) -> None:
        """Have eviction clear what this state remembers, which also breaks its cycles."""
        if not self._is_enrolled:
            hold(self, 100)
            self._is_enrolled = True

    def partition(self) -> Partition:
        partition = self._partition
        if partition is None:
            partition = self.split()
            self.enrol()
            self._partition = partition
        return partition

    def after(self, code: int) -> Expression:
        """The derivative: what may follow this character. It may have no match; see `is_live`."""
        return self._after_exactly(code) if self.is_direct else self.after_class(self.partition().label(code))

    def after_class(self, label: int) -> Expression:
        return NOTHING if label == 0 else self._after_exactly(self.partition().samples[label])

    def _after_exactly(self, code: int) -> Expression:
        known = self._targets
        if known is None:
            self.enrol()
            known = self._targets = {}
        target = known.get(code)
        if target is None:
            target = self.derive(code)
            charge(40)
            known[code] = target
        return target

    def class_count(self) -> int:
        return len(self.partition().samples)

    def loop(self) -> CharSet:
        """The characters that leave this state as it is."""
        members = NO_CHARS
        for label in range(1, self.class_count()):
            if self.after_class(label) is self:
                members = members.union(self.partition().classes()[label])
        return members

    def after_text(self, text: str) -> Expression:
        state = self
        for char in text:
            state = state.after(ord(char))
            if state is NOTHING:
                break
        return state

    def matches(self, text: str) -> bool:
        return self.after_text(text).accepting

    def live_targets(self) -> list[Expression]:
        targets = [self.after_class(label) for label in range(1, self.class_count())]
        return [target for target in targets if target.is_live()]

    def is_live(self) -> bool:
        return self.shortest() != DEAD

    def shortest(self) -> int:
        """The length of a short match, or `DEAD`. Some derivative has a shorter one."""
        return (
            self.known_shortest if self.known_shortest != UNKNOWN else self.shortest_within(_NESTED_SEARCHES)
        )

    def shortest_within(self, searches: int) -> int:
        """`shortest`, or `UNKNOWN` if that takes more searches than these, one inside another."""
        if self._shortest_from_parts(searches) == UNKNOWN and searches > 0:
            self._search(searches - 1)
        return self.known_shortest

    def _shortest_from_parts(self, searches: int) -> int:
        if self.known_shortest == UNKNOWN:
            self.known_shortest = self.quick_shortest(searches)
        return self.known_shortest

    def _search(self, searches: int) -> None:
        """Best first by `min_length`. A hit settles every state on its path, a miss every state seen."""
        states, parents, seen = [self], [-1], {self.id}
        queue = [(0, 0)]
        while queue:
            index = heappop(queue)[1]
            state = states[index]
            best = UNBOUNDED
            for label in range(1, state.class_count()):
                for target in state.after_class(label).alternatives():
                    length = target._shortest_from_parts(searches)
                    if length >= 0:
                        best = min(best, length)
                    elif length == UNKNOWN and target.id not in seen:
                        seen.add(target.id)
                        heappush(queue, (target.min_length, len(states)))
                        states.append(target)
                        parents.append(index)
            if best < UNBOUNDED:
                while index >= 0:
                    best += 1
                    states[index].known_shortest = best
                    index = parents[index]
                return
            if len(states) > SEARCH_STATES:
                raise LimitError(f"combined patterns need over {SEARCH_STATES:,} states (SEARCH_STATES)")
        for state in states:
            state.known_shortest = DEAD


NOTHING: Final = Expression(False, UNBOUNDED, 0, NO_CHARS, True)
NOTHING.known_shortest = DEAD
EMPTY: Final = Expression(True, 0, 0, NO_CHARS, True)
