"""Sets of numbers as regular languages. Spelling comes last, after all intersection and complement."""

from __future__ import annotations

import sys
from decimal import Decimal
from fractions import Fraction
from math import gcd
from typing import Final, final

from handrail.constraints.regex_syntax import parse_regex
from handrail.constraints.schema.multiples import NO_EXPONENT, multiples
from handrail.constraints.schema.numbers import Number, NumberRule, exact
from handrail.engine.cache import charge, shared
from handrail.engine.charset import char_range, chars_of
from handrail.engine.expression import EMPTY, NOTHING, Expression
from handrail.engine.operators import (
    both,
    chars,
    concat,
    either,
    literal,
    negate,
    optional,
    repeat,
    sequence,
)
from handrail.engine.words import one_of
from handrail.engine.work import spend

DIGIT_RUN: Final = 100
_DIGIT: Final = parse_regex("[0-9]")
_POINT: Final = literal(".")
_MINUS: Final = literal("-")
_MORE_DIGITS: Final = repeat(_DIGIT, 0, DIGIT_RUN - 1)
_LISTED_ZEROS: Final = 2  # a model that is refused its number would otherwise pad a listed one on and on
_ZERO: Final = literal("0")
_ZEROS: Final = repeat(_ZERO, 0, DIGIT_RUN)
_ZERO_FRACTION: Final = parse_regex(rf"(\.0{{1,{DIGIT_RUN}}})?")
_FRACTION: Final = optional(sequence([_POINT, _DIGIT, _MORE_DIGITS]))
_NOT_ALL_ZEROS: Final = parse_regex(f"0{{0,{DIGIT_RUN - 1}}}[1-9][0-9]{{0,{DIGIT_RUN - 1}}}")
_ANY_EXPONENT: Final = parse_regex("([eE][+-]?0?[0-9]{1,2})?")
_SMALLEST: Final = exact(5e-324)
_LARGEST: Final = exact(sys.float_info.max)
CANONICAL: Final = parse_regex(r"0|-?([1-9][0-9]*|[0-9]+\.[0-9]*[1-9])")
"""One spelling for each number."""

_SPELLED: Final[dict[object, Expression]] = shared({})


def _scale(value: Number) -> int:
    """How many decimals it has."""
    scale, denominator = 0, value.denominator
    while denominator > 1:
        denominator //= gcd(denominator, 10)
        scale += 1
    return scale


def decimal_text(value: Number) -> str:
    if isinstance(value, int):
        return str(value)
    scale = _scale(value)
    return format(Decimal(f"{int(value * 10**scale)}e-{scale}"), "f")


def _digits(low: int, high: int) -> Expression:
    return chars(char_range(0x30 + low, 0x30 + high)) if low <= high else NOTHING


@final
class _Bound:
    def __init__(self, value: Number, is_open: bool) -> None:
        self.value = value
        self.is_open = is_open
        whole, _, decimals = decimal_text(value).partition(".")
        self.width = len(whole)
        self.digits = whole + decimals

    def digit(self, place: int) -> int:
        return int(self.digits[place]) if place < len(self.digits) else 0


def _same_width(low: _Bound, high: _Bound | None, has_fraction: bool) -> Expression:
    """Numbers with as many whole digits as `low`. Built from the last digit back, for text that has so
    far equalled the low bound, the high bound or both."""
    width = low.width
    top = high or low
    last = max(len(low.digits), len(top.digits))
    point = _POINT if last == width else EMPTY
    fraction = _FRACTION if has_fraction else EMPTY
    zeros = _ZEROS if last > width else _ZERO_FRACTION if has_fraction else EMPTY
    on_low = concat(point, _NOT_ALL_ZEROS) if low.is_open else fraction if last == width else _MORE_DIGITS
    on_high = NOTHING if top.is_open else zeros
    on_both = NOTHING if low.is_open else on_high
    spend(2_000 * last)
    for place in range(last - 1, -1, -1):
        free = (
            concat(repeat(_DIGIT, width - place - 1, width - place - 1), fraction)
            if place < width
            else _MORE_DIGITS
        )
        bottom, ceiling = low.digit(place), top.digit(place)
        at_bottom, at_ceiling = (
            concat(_digits(bottom, bottom), on_low),
            concat(_digits(ceiling, ceiling), on_high),
        )
        if bottom == ceiling:
            on_both = concat(_digits(bottom, bottom), on_both)
        else:
            middle = concat(_digits(bottom + 1, ceiling - 1), free)
            on_both = either([at_bottom, middle, at_ceiling]) if bottom < ceiling else NOTHING
        on_low = either([at_bottom, concat(_digits(bottom + 1, 9), free)])
        on_high = either([at_ceiling, concat(_digits(0, ceiling - 1), free)])
        if place == width:
            on_low, on_high, on_both = (
                concat(_POINT, on_low),
                concat(_POINT, on_high),
                concat(_POINT, on_both),
            )
        if place >= width:
            stops_low = place >= len(low.digits) and not low.is_open
            stops_high = place < len(top.digits) or not top.is_open
            on_low = optional(on_low) if stops_low else on_low
            on_high = optional(on_high) if stops_high else on_high
            on_both = optional(on_both) if stops_low and stops_high else on_both
    return on_low if high is None else on_both


def _plain(low: _Bound, high: _Bound | None, has_fraction: bool) -> Expression:
    if high is not None and high.width == low.width:
        return _same_width(low, high, has_fraction)
    options = [_same_width(low, None, has_fraction)]
    widest = max(DIGIT_RUN, low.width + 1)
    if high is not None and high.width <= widest:
        options.append(_same_width(_Bound(10 ** (high.width - 1), False), high, has_fraction))
        widest = high.width - 1
    if widest > low.width:
        whole = concat(_digits(1, 9), repeat(_DIGIT, low.width, widest - 1))
        options.append(concat(whole, _FRACTION if has_fraction else EMPTY))
    return either(options)


def _exponents(low: int, high: int) -> Expression:
    options: list[Expression] = []
    padding = repeat(_ZERO, 0, 2)
    for sign, least, most in ((optional(literal("+")), max(low, 0), high), (_MINUS, max(-high, 0), -low)):
        if least <= most:
            options.append(
                sequence([sign, padding, _plain(_Bound(least, False), _Bound(most, False), False)])
            )
    return concat(chars(chars_of("eE")), either(options))


def _normalised(value: Number, is_open: bool) -> tuple[_Bound, int]:
    exponent = len(str(value.numerator)) - len(str(value.denominator))
    if Fraction(10) ** exponent > value:
        exponent -= 1
    return _Bound(exact(value / Fraction(10) ** exponent), is_open), exponent


_ONE: Final = _Bound(1, False)
_LEAST: Final = _normalised(_SMALLEST, False)
_MOST: Final = _normalised(_LARGEST, False)


def _scientific(low: _Bound, high: _Bound | None) -> Expression:
    """`d.ddde±x` with a first digit other than 0, within the range of a double."""
    if low.value > _LARGEST or (high is not None and high.value < _SMALLEST):
        return NOTHING
    first, least = _LEAST if low.value < _SMALLEST else _normalised(low.value, low.is_open)
    last, most = _MOST if high is None or high.value > _LARGEST else _normalised(high.value, high.is_open)
    if least == most:
        return concat(_same_width(first, last, True), _exponents(least, most))
    return either(
        [
            concat(_same_width(first, None, True), _exponents(least, least)),
            concat(_same_width(_ONE, None, True), _exponents(least + 1, most - 1)),
            concat(_same_width(_ONE, last, True), _exponents(most, most)),
        ]
    )


def _magnitudes(rule: NumberRule, sign: int) -> Expression:
    """The rule's numbers of one sign, without the sign. Zero counts as both."""
    near, far = (rule.low, rule.high) if sign > 0 else (rule.high, rule.low)
    is_near_open, is_far_open = (rule.is_low_open, rule.is_high_open)[::sign]
    if far is not None and (far * sign < 0 or (far == 0 and is_far_open)):
        return NOTHING
    if sign < 0 and far == 0 and rule.is_integer:
        return NOTHING
    low = _Bound(0, False) if near is None or near * sign < 0 else _Bound(near * sign, is_near_open)
    high = None if far is None else _Bound(far * sign, is_far_open)
    plain = _plain(low, high, not rule.is_integer)
    if rule.step or rule.avoided:
        return plain
    if near is None and far is None:
        plain = concat(plain, _ANY_EXPONENT)
    return either([plain, _scientific(low, high)])


def _multiples_of(step: Number, spellings: Expression) -> Expression:
    scale = _scale(step)
    return multiples(spellings, int(step * 10**scale), scale)


def _spell_rule(rule: NumberRule) -> Expression:
    key = rule.key()
    found = _SPELLED.get(key)
    if found is None:
        found = either([_magnitudes(rule, 1), concat(_MINUS, _magnitudes(rule, -1))])
        if rule.step and not (rule.is_integer and rule.step == 1):
            found = _multiples_of(rule.step, found)
        found = both([found] + [negate(_multiples_of(avoided.step, NO_EXPONENT)) for avoided in rule.avoided])
        charge(300)
        _SPELLED[key] = found
    return found


def spell_values(texts: list[str], zeros: int = DIGIT_RUN) -> Expression:
    """These canonical spellings, each with up to this many needless zeros after its point."""
    whole = one_of([text for text in texts if "." not in text] + (["-0"] if "0" in texts else []))
    padded = concat(whole, optional(concat(_POINT, repeat(_ZERO, 1, zeros))))
    return either([padded, concat(one_of([text for text in texts if "." in text]), repeat(_ZERO, 0, zeros))])


def spell_numbers(rules: list[NumberRule]) -> Expression:
    options: list[Expression] = []
    integers: list[str] = []
    others: list[str] = []
    for rule in rules:  # an enumeration may be long, so its ordinary members go in one trie
        value = rule.low
        if value is not None and value == rule.high and (value == 0 or 1e-4 <= max(value, -value) < 1e16):
            (integers if rule.is_integer else others).append(decimal_text(value))
        else:
            options.append(_spell_rule(rule))
    if integers or others:
        options += [one_of(integers), spell_values(others, _LISTED_ZEROS)]
    return either(options)
