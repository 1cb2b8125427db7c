"""A regular language over code points, as the state of a lazily built automaton.

A state's successor is its Brzozowski derivative, so intersection and complement cost nothing up front.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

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
        self._edges: _Edge | None = None
        self._live_chars: CharSet | None = None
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
        self._edges = None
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

    def after(self, code: i64) -> Expression:
        """The derivative: what may follow this character. It may have no match; see `is_live`."""
        if not self.is_direct:
            partition = self.partition()
            code = partition.samples[partition.label(code)]
        return self._after_exactly(code)

    def after_class(self, label: i64) -> Expression:
        return self._after_exactly(self.partition().samples[label])

    def _after_exactly(self, code: i64) -> Expression:
        if code < 0:
            return NOTHING
        edge, bits = self._edges, code
        while edge is not None:
            if edge.code == code:
                return edge.target
            edge, bits = edge.odd if bits & 1 else edge.even, bits >> 1
        target = self.derive(code)
        charge(50)
        self.enrol()
        self._edges = _with_edge(self._edges, _Edge(code, target), code)
        return target

    def class_count(self) -> int:
        return len(self.partition().samples)

    def live_chars(self) -> CharSet:
        """The characters that a match can begin with."""
        members = self.partition().members() if self.is_plain else self._live_chars
        if members is None:
            members, classes = NO_CHARS, self.partition().classes()
            for label in range(1, len(classes)):
                if self.after_class(label).is_live():
                    members = members.union(classes[label])
            self._live_chars = members
        return members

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


@final
@mypyc_attr(acyclic=True)
class _Edge:
    """A search tree that branches on a code's bits, lowest first. For a state's few edges it is much
    quicker than a dict, and smaller."""

    def __init__(self, code: i64, target: Expression) -> None:
        self.code = code
        self.target = target
        self.even: _Edge | None = None
        self.odd: _Edge | None = None


def _with_edge(tree: _Edge | None, edge: _Edge, bits: i64) -> _Edge:
    if tree is None or tree.code == edge.code:  # another thread may have added it
        return tree or edge
    if bits & 1:
        tree.odd = _with_edge(tree.odd, edge, bits >> 1)
    else:
        tree.even = _with_edge(tree.even, edge, bits >> 1)
    return tree


NOTHING: Final = Expression(False, UNBOUNDED, 0, NO_CHARS, True)
NOTHING.known_shortest = DEAD
EMPTY: Final = Expression(True, 0, 0, NO_CHARS, True)
