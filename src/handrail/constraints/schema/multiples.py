"""`multipleOf`, as an automaton over the digits whose state is a remainder."""

from __future__ import annotations

from math import gcd
from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, shared
from handrail.engine.charset import Partition, chars_of, class_each
from handrail.engine.expression import DEAD, EMPTY, NOTHING, UNKNOWN, Expression
from handrail.engine.operators import STATE_BYTES, both, chars, literal, repeat
from handrail.engine.work import spend

_DIGITS: Final = "0123456789"
_SYMBOLS: Final = "-." + _DIGITS
NO_EXPONENT: Final = repeat(chars(chars_of(_SYMBOLS)))
_ZEROS: Final = repeat(literal("0"))
_EACH_SYMBOL: Final = class_each([ord(symbol) for symbol in _SYMBOLS])
_NO_POINT: Final = -1
_MULTIPLES: Final[dict[tuple[int, int, int, int, int], Expression]] = shared({})


@final
@mypyc_attr(acyclic=True)
class _Multiple(Expression):
    """`remainder` is that of the digits so far, of which `decimals` came after the point.

    Arithmetic gives the shortest `ending`. A search would make a hundred states to find it.
    """

    def __init__(
        self, spellings: Expression, divisor: int, scale: int, remainder: int, decimals: int, ending: str
    ) -> None:
        super().__init__(not ending, len(ending), spellings.max_length, spellings.alphabet, False)
        self.spellings = spellings
        self.divisor = divisor
        self.scale = scale
        self.remainder = remainder
        self.decimals = decimals
        self.ending = ending

    def split(self) -> Partition:
        return _EACH_SYMBOL

    def quick_shortest(self, searches: int) -> int:
        if self.spellings.matches(self.ending):
            return len(self.ending)
        return UNKNOWN if self.decimals != _NO_POINT or self._has_room() else DEAD

    def _has_room(self) -> bool:
        """Whether the bounds leave enough whole digits to reach a multiple."""
        level = {self.spellings}
        room: int = 10**self.scale
        while level and -self.remainder * room % self.divisor >= room:
            spend(500 * len(level))
            level = {state.after(ord(digit)) for state in level for digit in _DIGITS} - {NOTHING}
            room *= 10
        return bool(level)

    def derive(self, code: int) -> Expression:
        spellings, remainder, decimals = self.spellings.after(code), self.remainder, self.decimals
        if code == ord("-") or code == ord("."):
            if decimals != _NO_POINT:
                return NOTHING
            decimals = 0 if code == ord(".") else _NO_POINT
        else:
            remainder = (remainder * 10 + code - ord("0")) % self.divisor
            decimals += decimals != _NO_POINT
        return multiples(spellings, self.divisor, self.scale, remainder, decimals)


def _ending(divisor: int, scale: int, remainder: int, decimals: int, least: int) -> str | None:
    """The shortest text of `least` characters or more that completes a multiple."""
    best: str | None = None
    places = scale - max(decimals, 0)
    for added in range(places + 1):  # try each number of further decimals
        if best is not None and len(best) <= max(added, least):
            break
        needed = divisor // gcd(divisor, 10 ** (places - added))
        count = added if decimals != _NO_POINT else max(added, least - (1 if added else 0))
        room: int = 10**count
        lacking = -remainder * room % needed
        while lacking >= room and decimals == _NO_POINT:
            count, room, lacking = count + 1, room * 10, lacking * 10 % needed
        spend(100 * count + 5 * places)
        if lacking < room:
            text = str(room + lacking)[1:]
            if added and decimals == _NO_POINT:
                text = f"{text[:-added]}.{text[-added:]}"
            if best is None or len(text) < len(best):
                best = text.ljust(least, "0")
    return best


def multiples(
    spellings: Expression, divisor: int, scale: int, remainder: int = 0, decimals: int = _NO_POINT
) -> Expression:
    """Those of these plain decimals that, times ten to the power `scale`, are multiples of `divisor`."""
    if spellings is NOTHING:
        return NOTHING
    key = (spellings.id, divisor, scale, remainder, decimals)
    found = _MULTIPLES.get(key)
    if found is None:
        ending = _ending(divisor, scale, remainder, decimals, spellings.min_length)
        charge(STATE_BYTES)
        if ending is None or len(ending) > spellings.max_length:
            found = NOTHING
        elif decimals == scale:  # as an intersection, it cancels with an avoided multiple without a search
            found = _ZEROS if spellings is NO_EXPONENT else both([spellings, _ZEROS])
        elif spellings is EMPTY:
            found = EMPTY
        else:
            found = _Multiple(spellings, divisor, scale, remainder, decimals, ending)
        _MULTIPLES[key] = found
    return found
