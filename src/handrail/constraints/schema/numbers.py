"""Sets of numbers, in exact arithmetic."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from math import ceil, floor, gcd, lcm
from typing import Any, Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import NUMBER_DIGITS

TOO_LARGE: Final[int] = 10**NUMBER_DIGITS
Number = int | Fraction
"""Whole values are always `int`, which is much the faster."""


def exact(value: Any) -> Number:
    """The value of a JSON number. A float stands for its shortest decimal spelling."""
    if isinstance(value, int):
        return value
    fraction = Fraction(Decimal(repr(value)) if isinstance(value, float) else value)
    return fraction.numerator if fraction.denominator == 1 else fraction


def _common_multiple(first: Number, second: Number) -> Number:
    numerator = lcm(first.numerator, second.numerator)
    if numerator >= TOO_LARGE:
        raise LimitError(f"a common `multipleOf` has over {NUMBER_DIGITS} digits (NUMBER_DIGITS)")
    denominator = gcd(first.denominator, second.denominator)
    return numerator if denominator == 1 else exact(Fraction(numerator, denominator))


@final
@mypyc_attr(acyclic=True)
class NumberRule:
    """An interval's multiples of `step` (0 for any number) that are multiples of none of `avoided`.

    `is_integer` marks the type "integer", which is written without a fraction.
    """

    def __init__(self) -> None:
        self.low: Number | None = None
        self.high: Number | None = None
        self.is_low_open = False
        self.is_high_open = False
        self.step: Number = 0
        self.is_integer = False
        self.avoided: list[NumberRule] = []

    def key(self) -> tuple[object, ...]:
        steps = tuple([rule.step for rule in self.avoided])
        return self.low, self.high, self.is_low_open, self.is_high_open, self.step, self.is_integer, steps

    def has(self, value: Number) -> bool:
        return self.intersect(only(value)) is not None

    def intersect(self, other: NumberRule) -> NumberRule | None:
        if self is EVERY_NUMBER or other is EVERY_NUMBER or self is other:
            return other if self is EVERY_NUMBER else self
        rule = NumberRule()
        for source in (self, other):
            if source.low is not None:
                rule._raise_low(source.low, source.is_low_open)
            if source.high is not None:
                rule._lower_high(source.high, source.is_high_open)
        has_two_steps = self.step and other.step and self.step != other.step
        rule.step = _common_multiple(self.step, other.step) if has_two_steps else self.step or other.step
        rule.is_integer = self.is_integer or other.is_integer
        rule.avoided = self.avoided + [avoided for avoided in other.avoided if avoided not in self.avoided]
        is_whole = Fraction not in (type(rule.low), type(rule.high), type(rule.step))
        spend((400 if is_whole else 2_500) + 50 * len(rule.avoided))
        return rule._tightened()

    def _raise_low(self, low: Number, is_open: bool) -> None:
        if self.low is None or low > self.low or (low == self.low and is_open):
            self.low, self.is_low_open = low, is_open

    def _lower_high(self, high: Number, is_open: bool) -> None:
        if self.high is None or high < self.high or (high == self.high and is_open):
            self.high, self.is_high_open = high, is_open

    def _tightened(self) -> NumberRule | None:
        """Itself with its bounds moved onto multiples, or None if it is plainly empty."""
        step = self.step
        if step and self.low is not None:
            below = floor(self.low // step) * step
            self.low = exact(below if below == self.low and not self.is_low_open else below + step)
            self.is_low_open = False
        if step and self.high is not None:
            above = ceil(-(-self.high // step)) * step
            self.high = exact(above if above == self.high and not self.is_high_open else above - step)
            self.is_high_open = False
        if self.low is not None and self.high is not None and self.low >= self.high:
            if self.low > self.high or self.is_low_open or self.is_high_open:
                return None
            if any(self.low % avoided.step == 0 for avoided in self.avoided):
                return None
            self.avoided = []
        return None if step and any(step % avoided.step == 0 for avoided in self.avoided) else self

    def complement(self) -> list[NumberRule]:
        rules = list(self.avoided)
        if self.low is not None:
            rules.append(NumberRule())
            rules[-1]._lower_high(self.low, not self.is_low_open)
        if self.high is not None:
            rules.append(NumberRule())
            rules[-1]._raise_low(self.high, not self.is_high_open)
        if self.step:
            rules.append(NumberRule())
            rules[-1].avoided = [_multiples(self.step, self.is_integer)]
        return rules


def _multiples(step: Number, is_integer: bool) -> NumberRule:
    rule = NumberRule()
    rule.step, rule.is_integer = step, is_integer
    return rule


def only(value: Number) -> NumberRule:
    rule = NumberRule()
    rule.low = rule.high = value
    return rule


EVERY_NUMBER: Final = NumberRule()
EVERY_INTEGER: Final = _multiples(1, True)


def intersect_numbers(first: list[NumberRule], second: list[NumberRule]) -> list[NumberRule]:
    found: dict[object, NumberRule] = {}
    if (
        len(first) > 1
        and len(second) > 1
        and all(rule.low == rule.high is not None for rule in first + second)
    ):
        by_value = {rule.low: rule for rule in second}
        pairs = [(rule, by_value[rule.low]) for rule in first if rule.low in by_value]
    else:
        spend(100 * len(first) * len(second))
        pairs = [(left, right) for left in first for right in second]
    for left, right in pairs:
        rule = left.intersect(right)
        if rule is not None:
            found[rule.key() if len(pairs) > 1 else 0] = rule
    return list(found.values())


def subtract_numbers(kept: list[NumberRule], removed: list[NumberRule]) -> list[NumberRule]:
    # In ascending order, what lies below one removed rule's start is done with.
    done: list[NumberRule] = []
    unbounded = [rule for rule in removed if rule.low is None]
    for rule in unbounded + sorted([rule for rule in removed if rule.low is not None], key=_start):
        pieces: dict[object, NumberRule] = {}
        for piece in kept:
            if rule.low is not None and piece.high is not None and piece.high < rule.low:
                done.append(piece)
            else:
                left = (
                    [piece]
                    if piece.intersect(rule) is None
                    else intersect_numbers([piece], rule.complement())
                )
                pieces.update({part.key(): part for part in left})
        kept = list(pieces.values())
    return done + kept


def _start(rule: NumberRule) -> Number:
    return rule.low or 0


def read_numbers(keywords: dict[str, Any], is_integer: bool) -> list[NumberRule]:
    rule = _multiples(exact(keywords.get("multipleOf", 0)), False)
    for name, exclusive_name in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        exclusive = keywords.get(exclusive_name, False)
        bounds = [] if isinstance(exclusive, bool) else [(exclusive, True)]
        if name in keywords:
            bounds.append((keywords[name], exclusive is True))
        for bound, is_open in bounds:
            if name == "minimum":
                rule._raise_low(exact(bound), is_open)
            else:
                rule._lower_high(exact(bound), is_open)
    narrowed = rule.intersect(EVERY_INTEGER) if is_integer else rule._tightened()
    return [] if narrowed is None else [narrowed]
