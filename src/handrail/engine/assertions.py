"""Zero-width assertions: anchors, word boundaries, lookahead and one-character lookbehind.

An expression that holds them is only a syntax tree. `enclose` turns it into an automaton, whose state
adds the previous character; its assertions see no further than the text that it matches.
"""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, shared
from handrail.engine.charset import ALL_CHARS, NO_CHARS, CharSet, Partition, one_class, refine_all
from handrail.engine.expression import EMPTY, NOTHING, Expression
from handrail.engine.operators import (
    ANYTHING,
    STATE_BYTES,
    Concat,
    Either,
    Repeat,
    both,
    concat,
    either,
    negate,
    repeat,
    sequence,
)
from handrail.engine.work import spend

START: Final = -1
_VISIT_WORK: Final = 60  # nothing here is cached, and a part may be visited by many paths
_AHEAD: Final[dict[tuple[int, bool], Expression]] = shared({})
_BEHIND: Final[dict[tuple[int, bool], Expression]] = shared({})
_ENCLOSED: Final[dict[tuple[int, int], Expression]] = shared({})


@final
@mypyc_attr(acyclic=True)
class Ahead(Expression):
    """Holds if all the remaining text matches `rest`, or, when negative, if it does not."""

    def __init__(self, rest: Expression, is_negative: bool) -> None:
        super().__init__(False, 0, 0, NO_CHARS, False)
        self.rest = rest
        self.is_negative = is_negative
        self.has_assertions = True


@final
@mypyc_attr(acyclic=True)
class Behind(Expression):
    """Holds after one of `members`, and at the start of the text if `at_start`."""

    def __init__(self, members: CharSet, at_start: bool) -> None:
        super().__init__(False, 0, 0, NO_CHARS, False)
        self.members = members
        self.at_start = at_start
        self.has_assertions = True

    def holds(self, previous: int) -> bool:
        return self.at_start if previous == START else self.members.has(previous)


AT_START: Final = Behind(NO_CHARS, True)
AT_END: Final = Ahead(EMPTY, False)


def ahead(rest: Expression, is_negative: bool = False) -> Expression:
    if rest is ANYTHING or rest is NOTHING:
        return EMPTY if (rest is ANYTHING) != is_negative else NOTHING
    charge(STATE_BYTES)
    return _AHEAD.setdefault((rest.id, is_negative), Ahead(rest, is_negative))


def behind(members: CharSet, at_start: bool) -> Expression:
    charge(STATE_BYTES)
    return _BEHIND.setdefault((members.id, at_start), Behind(members, at_start))


def _chain(expression: Expression) -> list[Expression]:
    """The leading parts of a concatenation, and last the rest, once that is free of assertions."""
    parts: list[Expression] = []
    while isinstance(expression, Concat) and expression.has_assertions:
        parts.append(expression.head)
        expression = expression.tail
    spend(_VISIT_WORK * len(parts))
    return parts + [expression]


def ends(expression: Expression, previous: int) -> bool:
    """Whether it matches nothing at the end of the text."""
    if not expression.has_assertions:
        return expression.accepting
    if expression.min_length > 0:
        return False
    spend(_VISIT_WORK)
    if isinstance(expression, Behind):
        return expression.holds(previous)
    if isinstance(expression, Ahead):
        return ends(expression.rest, previous) != expression.is_negative
    if isinstance(expression, Repeat):
        return expression.low == 0 or ends(expression.body, previous)
    if isinstance(expression, Either):
        return any(ends(option, previous) for option in expression.options)
    return all(ends(part, previous) for part in _chain(expression))


def skip(expression: Expression, previous: int, code: int) -> Expression:
    """What the text after `code` must match for the expression to match nothing just before `code`."""
    if expression.min_length > 0:
        return NOTHING
    if not expression.has_assertions:
        return ANYTHING if expression.accepting else NOTHING
    spend(_VISIT_WORK)
    if isinstance(expression, Behind):
        return ANYTHING if expression.holds(previous) else NOTHING
    if isinstance(expression, Ahead):
        rest = enclose(consume(expression.rest, previous, code), code)
        return negate(rest) if expression.is_negative else rest
    if isinstance(expression, Repeat):
        return ANYTHING if expression.low == 0 else skip(expression.body, previous, code)
    if isinstance(expression, Either):
        return either([skip(option, previous, code) for option in expression.options])
    return both([skip(part, previous, code) for part in _chain(expression)])


def _given(condition: Expression, rest: Expression) -> Expression:
    """`rest`, where all the remaining text matches `condition`; merged so that conditions never pile up."""
    if isinstance(rest, Concat):
        head = rest.head
        if isinstance(head, Ahead) and not head.is_negative and not head.rest.has_assertions:
            return concat(ahead(both([condition, head.rest])), rest.tail)
    return concat(ahead(condition), rest)


def _then(head: Expression, tail: Expression) -> Expression:
    """`concat`, keeping a leading condition in front, where `_given` finds it."""
    if isinstance(head, Either) and head.has_assertions:
        return either([_then(option, tail) for option in head.options])
    if isinstance(head, Concat) and isinstance(head.head, Ahead):
        return concat(head.head, concat(head.tail, tail))
    return concat(head, tail)


def consume(expression: Expression, previous: int, code: int) -> Expression:
    """What is left of the expression once it has itself matched `code`."""
    if not expression.has_assertions:
        return expression.after(code)
    spend(4 * _VISIT_WORK)
    if isinstance(expression, Either):
        return either([consume(option, previous, code) for option in expression.options])
    if isinstance(expression, Repeat):
        taken, rest = consume(expression.body, previous, code), expression.after_one()
        result = _then(taken, rest)
        if expression.low > 1 and isinstance(rest, Repeat):  # empty turns here count towards the minimum
            eased = _then(taken, repeat(rest.body, 0, rest.high))
            return either([result, _given(skip(expression.body, previous, code), eased)])
        if expression.low > 1:
            return either([result, _given(skip(expression.body, previous, code), taken)])
        return result
    options: list[Expression] = []
    condition: Expression = ANYTHING
    while isinstance(expression, Concat) and expression.has_assertions and condition is not NOTHING:
        options += _each_given(condition, _then(consume(expression.head, previous, code), expression.tail))
        condition = both([condition, skip(expression.head, previous, code)])
        expression = expression.tail
    if condition is not NOTHING and not isinstance(expression, Ahead | Behind):
        options += _each_given(condition, consume(expression, previous, code))
    return either(options)


def _each_given(condition: Expression, rest: Expression) -> list[Expression]:
    if isinstance(rest, Either) and rest.has_assertions:
        return [_given(condition, option) for option in rest.options]
    return [_given(condition, rest)]


def _gather(root: Expression, firsts: list[Partition], behinds: list[Partition]) -> None:
    """Collect the classes that the next character is read by, and those it will be looked back on by."""
    pending = [(root, True)]
    seen: set[int] = set()
    while pending:
        expression, is_first = pending.pop()
        key = expression.id * 2 + is_first
        if key in seen:
            continue
        seen.add(key)
        if not expression.has_assertions:
            if is_first:
                firsts.append(expression.partition())
        elif isinstance(expression, Behind):
            behinds.append(one_class(expression.members))
        elif isinstance(expression, Ahead):
            pending.append((expression.rest, is_first))
        elif isinstance(expression, Repeat):
            pending.append((expression.body, is_first))
        elif isinstance(expression, Either):
            pending += [(option, is_first) for option in expression.options]
        elif isinstance(expression, Concat):
            pending.append((expression.head, is_first))
            pending.append((expression.tail, is_first and expression.head.min_length == 0))
    spend(2 * _VISIT_WORK * len(seen))


@final
@mypyc_attr(acyclic=True)
class Enclosed(Expression):
    def __init__(self, inner: Expression, previous: int) -> None:
        accepting = ends(inner, previous)
        shortest = max(inner.min_length, 0 if accepting else 1)
        super().__init__(accepting, shortest, inner.max_length, inner.alphabet, False)
        self.inner = inner
        self.previous = previous

    def split(self) -> Partition:
        partitions = [one_class(ALL_CHARS)]
        _gather(self.inner, partitions, partitions)
        return refine_all(partitions)

    def derive(self, code: int) -> Expression:
        return enclose(consume(self.inner, self.previous, code), code)


def enclose(inner: Expression, previous: int = START) -> Expression:
    """The automaton for a whole text that follows the character `previous`."""
    if not inner.has_assertions:
        return inner
    if isinstance(inner, Either):
        return either([enclose(option, previous) for option in inner.options])
    first, rest = (inner.head, inner.tail) if isinstance(inner, Concat) else (inner, EMPTY)
    if isinstance(first, Ahead) and not rest.has_assertions:
        condition = enclose(first.rest, previous)
        return both([negate(condition) if first.is_negative else condition, rest])
    if previous != START:
        behinds = [one_class(ALL_CHARS)]
        _gather(inner, [], behinds)
        classes = refine_all(behinds)
        previous = classes.samples[classes.label(previous)]
    key = (inner.id, previous)
    found = _ENCLOSED.get(key)
    if found is None:
        charge(STATE_BYTES)
        found = _ENCLOSED[key] = Enclosed(inner, previous)
    return found


def _lead(expression: Expression, margin: Expression) -> Expression:
    if expression is AT_START:
        return EMPTY
    if isinstance(expression, Either) and expression.has_assertions:
        return either([_lead(option, margin) for option in expression.options])
    if isinstance(expression, Concat) and expression.head.has_assertions:
        return concat(_lead(expression.head, margin), expression.tail)
    return concat(margin, expression)


def _trail(expression: Expression, margin: Expression) -> Expression:
    if isinstance(expression, Ahead) and not expression.is_negative and not expression.rest.has_assertions:
        return both([expression.rest, margin])
    if isinstance(expression, Either) and expression.has_assertions:
        return either([_trail(option, margin) for option in expression.options])
    if isinstance(expression, Concat) and expression.has_assertions:
        parts = _chain(expression)
        return sequence(parts[:-1] + [_trail(parts[-1], margin)])
    return concat(expression, margin)


def whole_match(pattern: Expression) -> Expression:
    """The texts that the pattern matches from end to end. Outer anchors cost nothing."""
    return enclose(_lead(_trail(pattern, EMPTY), EMPTY))


def containing(pattern: Expression) -> Expression:
    """The texts in which the pattern matches somewhere."""
    return enclose(_lead(_trail(pattern, ANYTHING), ANYTHING))


def looks_outside(expression: Expression, before: int, after: int) -> bool:
    """Whether an assertion may see past the match, which has at least this many characters around it."""
    if not expression.has_assertions:
        return False
    spend(_VISIT_WORK)
    if isinstance(expression, Behind):
        always_holds = expression.members is ALL_CHARS and expression.at_start
        return expression is AT_START or (before == 0 and not always_holds)
    if isinstance(expression, Ahead):
        rest = expression.rest
        if not isinstance(rest, Concat) or rest.tail is not ANYTHING or rest.head.max_length > after:
            return True
        return looks_outside(rest.head, before, after - rest.head.max_length)
    if isinstance(expression, Repeat):
        return looks_outside(expression.body, before, after)
    if isinstance(expression, Either):
        return any(looks_outside(option, before, after) for option in expression.options)
    after += expression.min_length
    for part in _chain(expression):
        after -= part.min_length
        if looks_outside(part, before, after):
            return True
        before += part.min_length
    return False
