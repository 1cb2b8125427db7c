"""The operators of regular languages. Build them with the functions, which simplify and intern."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, paired, shared
from handrail.engine.charset import (
    ALL_CHARS,
    NO_CHARS,
    CharSet,
    Partition,
    one_char,
    one_class,
    refine_all,
)
from handrail.engine.expression import DEAD, EMPTY, NOTHING, UNBOUNDED, UNKNOWN, Expression
from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import STEP_WORK

_CHARS: Final[dict[int, Expression]] = shared({})
_CONCATS: Final[dict[int, Expression]] = shared({})
_REPEATS: Final[dict[tuple[int, int, int], Expression]] = shared({})
_EITHERS: Final[dict[tuple[int, ...], Expression]] = shared({})
_BOTHS: Final[dict[tuple[int, ...], Expression]] = shared({})
_NEGATIONS: Final[dict[int, Expression]] = shared({})
_SIZED: Final[dict[tuple[int, int, int], Expression]] = shared({})
STATE_BYTES: Final = 600
_MEMBER_WORK: Final = 70
_STAND_IN_DEPTH: Final = 60  # a bound of 400 digits nests a union for each


def _min_length(expression: Expression) -> int:
    return expression.min_length


def _shortest(expression: Expression) -> int:
    return expression.shortest()


def _less_one(count: int) -> int:
    return count if count in (0, UNBOUNDED) else count - 1


@final
@mypyc_attr(acyclic=True)
class Chars(Expression):
    def __init__(self, members: CharSet) -> None:
        super().__init__(False, 1, 1, members, True)

    def split(self) -> Partition:
        return one_class(self.alphabet)

    def derive(self, code: int) -> Expression:
        return EMPTY if self.alphabet.has(code) else NOTHING


@final
@mypyc_attr(acyclic=True)
class Concat(Expression):
    """Chains nest to the right and may be very long, so nothing here recurses into `tail`."""

    def __init__(self, head: Expression, tail: Expression) -> None:
        super().__init__(
            head.accepting and tail.accepting,
            head.min_length + tail.min_length,
            head.max_length + tail.max_length,
            head.alphabet.union(tail.alphabet),
            head.is_plain and tail.is_plain,
        )
        self.depth = max(head.depth + 1, tail.depth)
        self.head = head
        self.tail = tail
        self.links: int = 1 + (tail.links if isinstance(tail, Concat) else 0)
        far = tail
        while isinstance(far, Concat) and far.links > self.links & (self.links - 1):
            far = far._anchor
        self._anchor: Expression = far  # freed after `tail`, as in `Trail`
        self.has_assertions = head.has_assertions or tail.has_assertions
        self.largest_count = max(head.largest_count, tail.largest_count)
        if self.is_plain:
            self.longest_finish = max(head.longest_finish + tail.min_length, tail.longest_finish)

    def split(self) -> Partition:
        partitions: list[Partition] = []
        rest: Expression = self
        while isinstance(rest, Concat):
            partitions.append(rest.head.partition())
            if not rest.head.accepting:
                return refine_all(partitions)
            rest = rest.tail
        partitions.append(rest.partition())
        return refine_all(partitions)

    def derive(self, code: int) -> Expression:
        options: list[Expression] = []
        rest: Expression = self
        while isinstance(rest, Concat):
            options.append(concat(rest.head.after(code), rest.tail))
            if not rest.head.accepting:
                return either(options)
            rest = rest.tail
        options.append(rest.after(code))
        return either(options)

    def within(self, horizon: int) -> Expression:
        if self.largest_count <= horizon or not self.is_plain:
            return self
        parts: list[Expression] = []
        rest: Expression = self
        while isinstance(rest, Concat) and rest.largest_count > horizon:
            spend(4 * _MEMBER_WORK)
            parts.append(rest.head.within(horizon))
            rest = rest.tail
        return sequence(parts + [rest.within(horizon)])


@final
@mypyc_attr(acyclic=True)
class Repeat(Expression):
    def __init__(self, body: Expression, low: int, high: int) -> None:
        super().__init__(
            low == 0 or body.accepting,
            body.min_length * low,
            body.max_length * high,
            body.alphabet,
            body.is_plain,
        )
        self.depth = body.depth + 1
        self.body = body
        self.low = low
        self.high = high
        self.has_assertions = body.has_assertions
        self.largest_count = max(body.largest_count, low if high == UNBOUNDED else high)
        if self.is_plain:
            self.longest_finish = body.longest_finish + self.min_length

    def split(self) -> Partition:
        return self.body.partition()

    def after_one(self) -> Expression:
        if self.low == 0 and self.high == UNBOUNDED:
            return self
        return repeat(self.body, _less_one(self.low), _less_one(self.high))

    def derive(self, code: int) -> Expression:
        return concat(self.body.after(code), self.after_one())

    def within(self, horizon: int) -> Expression:
        if self.largest_count <= horizon or not self.is_plain:
            return self
        high = UNBOUNDED if self.high > horizon else self.high
        return repeat(self.body.within(horizon), min(self.low, horizon + 1), high)


@final
@mypyc_attr(acyclic=True)
class Either(Expression):
    def __init__(self, options: list[Expression]) -> None:
        accepting, is_plain, alphabet = False, True, NO_CHARS
        low, high = UNBOUNDED, 0
        for option in options:
            accepting = accepting or option.accepting
            is_plain = is_plain and option.is_plain
            alphabet = alphabet.union(option.alphabet)
            low, high = min(low, option.min_length), max(high, option.max_length)
        super().__init__(accepting, low, high, alphabet, is_plain)
        self.options = tuple(options)
        self._has_live_option = False  # known sooner than the shortest of them all
        if is_plain:
            self.longest_finish = max([option.longest_finish for option in options])
        for option in options:
            self.depth = max(self.depth, option.depth + 1)
            self.has_assertions = self.has_assertions or option.has_assertions
            self.largest_count = max(self.largest_count, option.largest_count)

    def split(self) -> Partition:
        return refine_all([option.partition() for option in self.options])

    def derive(self, code: int) -> Expression:
        return either([option.after(code) for option in self.options])

    def is_live(self) -> bool:
        if self.known_shortest != UNKNOWN:
            return self.known_shortest != DEAD
        if not self._has_live_option and not any(option.is_live() for option in self.options):
            self.known_shortest = DEAD
        self._has_live_option = self.known_shortest != DEAD
        return self._has_live_option

    def alternatives(self) -> tuple[Expression, ...]:
        return self.options

    def shortest_option(self) -> Expression:
        """That of a live union."""
        self.shortest()
        known = [option for option in self.options if option.known_shortest >= 0]
        return min(known or [option for option in self.options if option.is_live()], key=_shortest)

    def quick_shortest(self, searches: int) -> int:
        best = DEAD
        for option in sorted(self.options, key=_min_length):
            if best == DEAD or option.min_length < best:  # a search of the others could find nothing shorter
                length = option.shortest_within(searches)
                if length == UNKNOWN:
                    return UNKNOWN
                best = length if best == DEAD or DEAD < length < best else best
        return best

    def within(self, horizon: int) -> Expression:
        if self.largest_count <= horizon or self.depth > _STAND_IN_DEPTH:
            return self
        return either([option.within(horizon) for option in self.options])


@final
@mypyc_attr(acyclic=True)
class Both(Expression):
    def __init__(self, parts: list[Expression], low: int, high: int) -> None:
        accepting, alphabet = True, ALL_CHARS
        for part in parts:
            accepting = accepting and part.accepting
            alphabet = alphabet.intersect(part.alphabet)
        super().__init__(accepting, low, high, alphabet, False)
        self.parts = tuple(parts)

    def split(self) -> Partition:
        return refine_all([part.partition() for part in self.parts])

    def derive(self, code: int) -> Expression:
        derivatives: list[Expression] = []
        for part in self.parts:
            derivative = part.after(code)
            if derivative is NOTHING:
                return NOTHING
            derivatives.append(derivative)
        return both(derivatives)

    def quick_shortest(self, searches: int) -> int:
        return DEAD if any(part.shortest_within(0) == DEAD for part in self.parts) else UNKNOWN


@final
@mypyc_attr(acyclic=True)
class Negation(Expression):
    def __init__(self, inner: Expression) -> None:
        super().__init__(not inner.accepting, 1 if inner.accepting else 0, UNBOUNDED, ALL_CHARS, False)
        self.inner = inner

    def split(self) -> Partition:
        return self.inner.partition().refine(one_class(ALL_CHARS))

    def derive(self, code: int) -> Expression:
        return negate(self.inner.after(code))


@final
@mypyc_attr(acyclic=True)
class Sized(Expression):
    """The matches of `inner` with `low` to `high` characters: two counters, not unrolled states."""

    def __init__(self, inner: Expression, low: int, high: int) -> None:
        super().__init__(
            low == 0 and inner.accepting,
            max(low, inner.min_length),
            min(high, inner.max_length),
            inner.alphabet,
            False,
        )
        self.inner = inner
        self.low = low
        self.high = high
        self.largest_count = low if high == UNBOUNDED else high

    def split(self) -> Partition:
        return self.inner.partition()

    def derive(self, code: int) -> Expression:
        return sized(self.inner.after(code), _less_one(self.low), _less_one(self.high))

    def is_any_text(self) -> bool:
        return self.inner is ANYTHING

    def quick_shortest(self, searches: int) -> int:
        length = self.inner.shortest_within(searches)
        if length < 0 or self.low <= length <= self.high:
            return length
        return self.low if length < self.low and not self.inner.loop().is_empty else UNKNOWN

    def within(self, horizon: int) -> Expression:
        inner = self.inner
        if self.high <= horizon:
            return self
        if isinstance(inner, Repeat) and isinstance(inner.body, Chars) and inner.after_one() is inner:
            return sized(inner, min(self.low, horizon + 1), UNBOUNDED)
        if self.low <= 1 and inner.is_plain and self.high - horizon >= inner.longest_finish:
            return sized(inner, self.low, UNBOUNDED)
        return self


ANY_CHAR: Final = Chars(ALL_CHARS)
ANYTHING: Final = Repeat(ANY_CHAR, 0, UNBOUNDED)
ANYTHING.longest_finish = 0
ANYTHING.is_known_open = True


def chars(members: CharSet) -> Expression:
    if members.is_empty:
        return NOTHING
    if members is ALL_CHARS:
        return ANY_CHAR
    found = _CHARS.get(members.id)
    if found is None:
        charge(STATE_BYTES)
        found = _CHARS[members.id] = Chars(members)
    return found


def concat(head: Expression, tail: Expression) -> Expression:
    if head is NOTHING or tail is EMPTY:
        return head
    if tail is NOTHING or head is EMPTY:
        return tail
    if tail is ANYTHING and head.accepting and not head.has_assertions:
        return ANYTHING
    key = paired(head.id, tail.id)
    found = _CONCATS.get(key)
    if found is None:
        charge(STATE_BYTES)
        found = _CONCATS[key] = Concat(head, tail)
    return found


def sequence(parts: list[Expression]) -> Expression:
    result = EMPTY
    for part in reversed(parts):
        result = concat(part, result)
    return result


def literal(text: str) -> Expression:
    return sequence([chars(one_char(ord(char))) for char in text])


def repeat(body: Expression, low: int = 0, high: int = UNBOUNDED) -> Expression:
    if high == 0 or body is EMPTY:
        return EMPTY
    if body is NOTHING:
        return EMPTY if low == 0 else NOTHING
    if low == 1 and high == 1:
        return body
    if body.accepting and not body.has_assertions:
        low = 0
    if isinstance(body, Repeat) and body.low <= 1 and not body.has_assertions:
        return repeat(body.body, body.low * low, min(body.high * high, UNBOUNDED))
    if body is ANY_CHAR and low == 0 and high == UNBOUNDED:
        return ANYTHING
    key = (body.id, low, high)
    found = _REPEATS.get(key)
    if found is None:
        charge(STATE_BYTES)
        found = _REPEATS[key] = Repeat(body, low, high)
    return found


def optional(body: Expression) -> Expression:
    return repeat(body, 0, 1)


def either(options: list[Expression]) -> Expression:
    only = NOTHING
    for given in options:
        if given is not NOTHING and given is not only:
            if only is not NOTHING:
                return _either_of_several(options)
            only = given
    return only


def _either_of_several(options: list[Expression]) -> Expression:
    distinct: dict[int, Expression] = {}
    singles = NO_CHARS
    work = 0
    for given in options:
        if given is ANYTHING:
            return ANYTHING
        if isinstance(given, Chars):
            singles = singles.union(given.alphabet)
        elif isinstance(given, Either):
            work += len(given.options)
            if work > STEP_WORK:
                raise LimitError(f"a pattern is in over {STEP_WORK:,} places at once (STEP_WORK)")
            for option in given.options:
                if isinstance(option, Chars):
                    singles = singles.union(option.alphabet)
                else:
                    distinct[option.id] = option
        elif given is not NOTHING:
            distinct[given.id] = given
    spend(_MEMBER_WORK * max(work, len(options)))
    _drop_later_runs(distinct)
    if not singles.is_empty:
        merged = chars(singles)
        distinct[merged.id] = merged
    if len(distinct) <= 1:
        return distinct.popitem()[1] if distinct else NOTHING
    key = tuple(sorted(distinct))
    found = _EITHERS.get(key)
    if found is None:
        charge(STATE_BYTES + 16 * len(key))
        found = _EITHERS[key] = Either(list(distinct.values()))
    return found


def _drop_later_runs(options: dict[int, Expression]) -> None:
    """Of `x{3}.*` and `x{5}.*` only the first counts. A search for `x{100}` would keep a hundred."""
    leaders: dict[int, Repeat] | None = None
    for option in list(options.values()):
        run = option.head if isinstance(option, Concat) and option.tail is ANYTHING else None
        if isinstance(run, Repeat) and not run.has_assertions:
            leaders = leaders or {}
            rival = leaders.setdefault(run.body.id, run)
            if rival is not run:
                leaders[run.body.id], later = (run, rival) if run.low < rival.low else (rival, run)
                options.pop(concat(later, ANYTHING).id, None)


def both(parts: list[Expression]) -> Expression:
    distinct: dict[int, Expression] = {}
    low, high = 0, UNBOUNDED
    for given in parts:
        if isinstance(given, Sized):
            low, high = max(low, given.low), min(high, given.high)
            given = given.inner
        if given is NOTHING:
            return NOTHING
        if isinstance(given, Both):
            for part in given.parts:
                distinct[part.id] = part
        elif given is not ANYTHING:
            distinct[given.id] = given
    spend(_MEMBER_WORK * len(distinct))
    if len(distinct) <= 1:
        return sized(distinct.popitem()[1] if distinct else ANYTHING, low, high)
    shortest, longest, accepting = 0, UNBOUNDED, True
    for part in distinct.values():
        if isinstance(part, Negation) and part.inner.id in distinct:
            return NOTHING
        shortest, longest = max(shortest, part.min_length), min(longest, part.max_length)
        accepting = accepting and part.accepting
    if shortest > longest or longest == 0:
        return EMPTY if accepting and low == 0 else NOTHING
    key = tuple(sorted(distinct))
    found = _BOTHS.get(key)
    if found is None:
        charge(STATE_BYTES + 16 * len(key))
        found = _BOTHS[key] = Both(list(distinct.values()), shortest, longest)
    return sized(found, low, high)


def negate(inner: Expression) -> Expression:
    if inner is NOTHING or inner is ANYTHING:
        return ANYTHING if inner is NOTHING else NOTHING
    if isinstance(inner, Negation):
        return inner.inner
    if inner is EMPTY:
        return sized(ANYTHING, 1, UNBOUNDED)
    found = _NEGATIONS.get(inner.id)
    if found is None:
        charge(STATE_BYTES)
        found = _NEGATIONS[inner.id] = Negation(inner)
    return found


def without(kept: Expression, removed: Expression) -> Expression:
    return both([kept, negate(removed)])


def shortest_matches(language: Expression) -> Expression:
    """The matches that have no shorter one as a prefix."""
    return without(language, sequence([language, ANY_CHAR, ANYTHING]))


def sized(inner: Expression, low: int, high: int) -> Expression:
    if isinstance(inner, Sized):
        return sized(inner.inner, max(low, inner.low), min(high, inner.high))
    if max(low, inner.min_length) > min(high, inner.max_length):
        return NOTHING
    if high == 0:
        return EMPTY if inner.accepting else NOTHING
    if low <= inner.min_length:
        low = 0
    if high >= inner.max_length:
        high = UNBOUNDED
        if low == 0:
            return inner
    key = (inner.id, low, high)
    found = _SIZED.get(key)
    if found is None:
        charge(STATE_BYTES)
        found = _SIZED[key] = Sized(inner, low, high)
    return found
