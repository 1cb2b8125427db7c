"""Regexes, choices, free text and special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from handrail.constraints.base import Constraint, Setting, strings
from handrail.constraints.regex_syntax import parse_regex
from handrail.engine.expression import Expression
from handrail.engine.operators import ANYTHING, concat, literal, negate, sequence, shortest_matches
from handrail.engine.sequences import CappedPart, ChoicePart, RegularPart, SequencePart, SpecialPart
from handrail.engine.threads import Part
from handrail.engine.words import one_of
from handrail.errors import ConstraintError, LimitError
from handrail.limits import MARKER_CHARACTERS

_FLAG_LETTERS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class Regular(Constraint):
    def __init__(self, language: Expression, builder: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(builder, *arguments, **options)
        self._expression = language
        self._machine()

    def _language(self, specials: frozenset[str] | None) -> Expression:
        return self._expression


def pattern_and_flags(pattern: str | re.Pattern[str], flags: int = 0) -> tuple[str, str]:
    if isinstance(pattern, re.Pattern):
        flags, pattern = flags | pattern.flags, pattern.pattern
    if not isinstance(pattern, str):
        raise ConstraintError(f"a regex must be a string, not {type(pattern).__name__}")
    if flags & ~sum(_FLAG_LETTERS, re.UNICODE):
        raise ConstraintError(f"unsupported regex flags: {re.RegexFlag(flags)!r}")
    return pattern, "".join(letter for flag, letter in _FLAG_LETTERS.items() if flags & flag) if flags else ""


def regex(pattern: str | re.Pattern[str], flags: int = 0) -> Constraint:
    """Text that the pattern, in Python's syntax, matches whole."""
    options = {"flags": flags} if flags else {}
    return Regular(parse_regex(*pattern_and_flags(pattern, flags)), regex, pattern, **options)


def choice(options: Iterable[str]) -> Constraint:
    """Exactly one of these strings."""
    if isinstance(options, str):
        raise ConstraintError("choice takes a list of strings, not one string")
    words = strings(options, "the options")
    if not words:
        raise ConstraintError("choice needs at least one option")
    return Regular(one_of(words), choice, words)


class Special(Constraint):
    _begins_with_break = True

    def __init__(self, name: str) -> None:
        super().__init__(special, name)
        self._name = name
        self._special_names = frozenset([name])

    def _build(self, setting: Setting) -> Part:
        return _special_part(self._name, setting)


def _special_part(name: str, setting: Setting) -> Part:
    if setting.specials is None:
        return setting.set_apart(RegularPart(literal(name)))
    return setting.set_apart(SpecialPart(name.encode())) if name in setting.specials else ChoicePart([])


def special(name: str) -> Constraint:
    """The vocabulary's special token of this name, which no ordinary tokens can stand in for."""
    if not strings([name], "a special token's name")[0]:
        raise ConstraintError("a special token's name cannot be empty")
    return Special(name)


class Marker(Constraint):
    def __init__(self, name: str) -> None:
        super().__init__(marker, name)
        self._name = name
        self._special_names = frozenset([name])

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        return None if specials and self._name in specials else literal(self._name)

    def _build(self, setting: Setting) -> Part:
        spelled = RegularPart(literal(self._name), setting.ban, setting.runs_on)
        is_special = setting.specials and self._name in setting.specials
        return ChoicePart([_special_part(self._name, setting), spelled]) if is_special else spelled


def marker(name: str) -> Constraint:
    """This text, written with ordinary tokens or as the special token of that name if there is one."""
    return Marker(strings([name], "a marker")[0])


class FreeText(Constraint):
    def __init__(self, markers: list[str], max_tokens: int | None) -> None:
        super().__init__(text, until=markers or None, max_tokens=max_tokens)
        self._markers = markers
        self._max_tokens = max_tokens
        self._special_names = frozenset(markers)
        self._spelled = shortest_matches(concat(ANYTHING, one_of(markers))) if markers else ANYTHING

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        has_special = specials and not specials.isdisjoint(self._markers)
        return None if has_special or self._max_tokens is not None else self._spelled

    def _build(self, setting: Setting) -> Part:
        spelled = self._capped(RegularPart(self._spelled, setting.ban, setting.runs_on))
        names = [name for name in self._markers if setting.specials and name in setting.specials]
        if not names:
            return spelled
        body = RegularPart(negate(sequence([ANYTHING, one_of(self._markers), ANYTHING])), setting.ban)
        ends = ChoicePart([_special_part(name, setting) for name in names])
        return ChoicePart([spelled, SequencePart([self._capped(body), ends])])

    def _capped(self, part: Part) -> Part:
        return part if self._max_tokens is None else CappedPart(part, self._max_tokens)

    def _value(self, text: str) -> str:
        return min((text.removesuffix(name) for name in self._markers), key=len, default=text)


def text(until: str | Iterable[str] | None = None, max_tokens: int | None = None) -> Constraint:
    """Any text. With `until`, it ends with the first such marker, which may be a special token.

    After `max_tokens` tokens it is brought to its end.
    """
    markers = [] if until is None else strings(until, "until")
    if until is not None and not (markers and all(markers)):
        raise ConstraintError("until cannot be empty")
    if max(map(len, markers), default=0) > MARKER_CHARACTERS:
        raise LimitError(f"a marker has over {MARKER_CHARACTERS} characters (MARKER_CHARACTERS)")
    if max_tokens is not None and not (isinstance(max_tokens, int) and max_tokens >= 1):
        raise ConstraintError("max_tokens must be a whole number, 1 or more")
    return FreeText(markers, max_tokens)
