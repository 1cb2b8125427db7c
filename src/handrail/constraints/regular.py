"""Regexes, choices, free text and special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from handrail.constraints.base import Constraint, Setting, strings
from handrail.constraints.regex_syntax import parse_regex
from handrail.engine.expression import NOTHING, Expression
from handrail.engine.operators import ANYTHING, both, concat, either, literal, negate, shortest_matches
from handrail.engine.sequences import CappedPart, ChoicePart, RegularPart, SequencePart, SpecialPart
from handrail.engine.threads import Part
from handrail.engine.vocabulary import REHEARSALS
from handrail.engine.words import one_of
from handrail.engine.work import begin_call
from handrail.errors import ConstraintError, LimitError
from handrail.limits import MARKER_CHARACTERS

TAG = re.compile(r"(｜DSML｜|<(?!/?｜DSML｜)[^<>\s]+>|\[/?[A-Z_]+\])")
"""What is written like a special token's name, such as `</think>` or `[ARGS]`."""

AS_TEXT = frozenset([""])
"""In place of a vocabulary's special tokens: every marker is ordinary text, a tag included."""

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
    begin_call()
    options = {"flags": flags} if flags else {}
    return Regular(parse_regex(*pattern_and_flags(pattern, flags)), regex, pattern, **options)


REHEARSALS.append(lambda _: regex(r"\p{L}"))  # loads the tables of Unicode properties


def choice(options: Iterable[str]) -> Constraint:
    """Exactly one of these strings."""
    if isinstance(options, str):
        raise ConstraintError("choice takes a list of strings, not one string")
    begin_call()
    words = strings(options, "the options")
    if not words:
        raise ConstraintError("choice needs at least one option")
    return Regular(one_of(words), choice, words)


class Special(Constraint):
    _begins_with_break = _ends_with_break = True

    def __init__(self, name: str) -> None:
        super().__init__(special, name)
        self._name = name
        self._special_names = frozenset([name])

    def _build(self, setting: Setting) -> Part:
        if setting.specials is None:
            return setting.set_apart(RegularPart(literal(self._name)))
        has_it = self._name in setting.specials
        return setting.set_apart(SpecialPart(self._name.encode())) if has_it else ChoicePart([])


def special(name: str) -> Constraint:
    """The vocabulary's special token of this name, which no ordinary tokens can stand in for."""
    if not strings([name], "a special token's name")[0]:
        raise ConstraintError("a special token's name cannot be empty")
    return Special(name)


def _is_plain(name: str, specials: frozenset[str] | None) -> bool:
    """Whether a marker is ordinary text and no more, so that it can be part of a regular language."""
    return specials is AS_TEXT or not (TAG.fullmatch(name) or name in (specials or ()))


def _as_special(name: str, setting: Setting) -> list[Part]:
    """The marker's special token, if it has one that may be used.

    `matches` cannot tell that token from its name, so the name decides. A ban reads no tag. It reads any
    other marker, which must then be spelled out.
    """
    is_usable = name in (setting.specials or ()) and (setting.ban is None or TAG.fullmatch(name))
    return [SpecialPart(name.encode())] if is_usable else []


class Marker(Constraint):
    def __init__(self, name: str) -> None:
        super().__init__(marker, name)
        self._name = name
        self._special_names = frozenset([name])
        self._begins_with_break = self._ends_with_break = TAG.fullmatch(name) is not None

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        return literal(self._name) if _is_plain(self._name, specials) else None

    def _build(self, setting: Setting) -> Part:
        special = _as_special(self._name, setting)
        if self._begins_with_break:
            return setting.set_apart(ChoicePart([*special, RegularPart(literal(self._name))]))
        return ChoicePart([*special, setting.regular(literal(self._name))])


def marker(name: str) -> Constraint:
    """This text, written with ordinary tokens or as the special token of that name if there is one."""
    return Marker(strings([name], "a marker")[0])


def ahead_of(end: str, stops: list[str]) -> Expression:
    """The texts that `end` can follow with no stop finished before it is."""
    if any(stop in end[:-1] for stop in stops):
        return NOTHING
    begun = [stop[:at] for stop in stops for at in range(1, len(stop)) if end[:-1].startswith(stop[at:])]
    return negate(concat(ANYTHING, either([concat(one_of(stops), ANYTHING), one_of(begun)])))


class FreeText(Constraint):
    def __init__(self, markers: list[str], max_tokens: int | None) -> None:
        super().__init__(text, until=markers or None, max_tokens=max_tokens)
        self._markers = markers
        self._max_tokens = max_tokens
        self._special_names = frozenset(markers)
        self._spelled = shortest_matches(concat(ANYTHING, one_of(markers))) if markers else ANYTHING

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        is_plain = all(_is_plain(name, specials) for name in self._markers)
        return self._spelled if is_plain and self._max_tokens is None else None

    def _build(self, setting: Setting) -> Part:
        ban, tags = setting.ban, set(filter(TAG.fullmatch, self._markers))
        # A tag that the ban permits is read in one lexeme with the text, which is several times faster.
        apart = {name for name in tags if ban is not None and not ban.permits(name)}
        joined = one_of([name for name in self._markers if name not in apart])
        spelled = both([self._spelled, concat(ANYTHING, joined)]) if apart else self._spelled
        runs_on = setting.runs_on and not (tags and tags == self._special_names)
        parts = [self._capped(RegularPart(spelled, ban, runs_on))]
        if ban is not None and setting.specials is None:  # any tag may stand for a special token
            apart = tags
        for name in self._markers:
            if ends := _as_special(name, setting) + [RegularPart(literal(name))] * (name in apart):
                body = RegularPart(ahead_of(name, self._markers), ban)
                parts.append(SequencePart([self._capped(body), ChoicePart(ends)]))
        return ChoicePart(parts)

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
