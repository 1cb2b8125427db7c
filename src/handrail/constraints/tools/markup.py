"""The pieces that calls and tags are made of: fixed markup, free text, and a choice made by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from handrail.constraints.base import Constraint, Setting, Span
from handrail.constraints.composition import OneOf, repeat, sequence
from handrail.constraints.regex_syntax import parse_regex
from handrail.constraints.regular import TAG, ahead_of
from handrail.constraints.tools.formats import CALL_ID
from handrail.engine import operators
from handrail.engine.dispatch import DispatchPart
from handrail.engine.expression import Expression
from handrail.engine.operators import ANY_CHAR, ANYTHING, both, concat, literal, negate
from handrail.engine.sequences import CappedPart, ChoicePart, RegularPart, SequencePart, SpecialPart
from handrail.engine.threads import Part
from handrail.engine.trie import spell_special
from handrail.engine.words import one_of

_FEW_TRIGGERS = 4  # up to here, a thread for each costs less than offering all of them after every byte
_GAP = r"[ \t\r\n]{0,8}"
# Models vary their line breaks, and the spacing of any JSON in the markup.
_GAP_PLACES = re.compile(r"\n+|(?<=[:,]) | (?=\[)|(?<=\{)|(?=\})")


def special_names(texts: Iterable[str]) -> frozenset[str]:
    """The stretches that some vocabulary may have as special tokens."""
    return frozenset(TAG.findall("\n".join(texts)))


def split_specials(text: str, specials: frozenset[str] | None) -> list[str]:
    """Ordinary text at the even places, and names of `specials` at the odd ones."""
    if not specials:
        return [text]
    pieces = [""]
    for piece in TAG.split(text):
        if piece in specials:
            pieces += [piece, ""]
        else:
            pieces[-1] += piece
    return pieces


@lru_cache(maxsize=256)
def markup_pattern(text: str) -> str:
    """The regex for every way to write this markup."""
    pattern = _GAP.join(map(re.escape, _GAP_PLACES.split(text)))
    return pattern.replace(re.escape(CALL_ID), "[A-Za-z0-9]{9}")


def markup_language(text: str) -> Expression:
    return parse_regex(markup_pattern(text))


def markup_part(
    text: str, specials: frozenset[str] | None, language: Callable[[str], Expression] = markup_language
) -> Part:
    parts: list[Part] = []
    for index, piece in enumerate(split_specials(text, specials)):
        if index % 2:
            parts.append(ChoicePart([SpecialPart(piece.encode()), RegularPart(literal(piece))]))
        elif piece:
            parts.append(RegularPart(language(piece)))
    return parts[0] if len(parts) == 1 else SequencePart(parts)


class Markup(Constraint):
    """A format's own text, which no ban reads. A special token in it may also be spelled out."""

    _begins_with_break = True

    def __init__(self, text: str) -> None:
        super().__init__(Markup, text)
        self._text = text
        self._special_names = special_names([text])

    def _build(self, setting: Setting) -> Part:
        return setting.set_apart(markup_part(self._text, setting.specials))


class Prose(Constraint):
    """Free text `within` a language that holds no stop, except that it ends with `until` if that is given."""

    def __init__(
        self, stops: list[str], until: str = "", within: Expression = ANYTHING, max_tokens: int | None = None
    ) -> None:
        super().__init__(Prose, stops, until=until)
        self._stops = [*stops, until] if until else stops
        self._stopped = concat(ANYTHING, one_of(self._stops))
        self._until = until
        self._within = within
        self._max_tokens = max_tokens
        self._special_names = special_names([until])

    def _build(self, setting: Setting) -> Part:
        if not self._until:
            unstopped = negate(concat(self._stopped, ANYTHING))
            return self._capped(RegularPart(both([self._within, unstopped]), setting.ban, setting.runs_on))
        apart = markup_part(self._until, setting.specials, literal)
        if setting.ban is not None and not setting.ban.permits(self._until):
            return self._then(apart, setting)
        # As one lexeme with its marker, the text need not offer to end after every byte.
        unstopped = negate(operators.sequence([self._stopped, ANY_CHAR, ANYTHING]))
        joined = both([unstopped, concat(self._within, literal(self._until))])
        spelled = self._capped(RegularPart(joined, setting.ban))
        if setting.ban is not None and setting.specials is None and self._special_names:
            return ChoicePart([spelled, self._then(apart, setting)])  # a tag may stand for a special token
        before, *rest = split_specials(self._until, setting.specials)
        if not rest:
            return spelled
        end = [
            RegularPart(literal(before)),
            SpecialPart(rest[0].encode()),
            markup_part("".join(rest[1:]), setting.specials, literal),
        ]
        return ChoicePart([spelled, self._then(SequencePart(end), setting)])

    def _then(self, end: Part, setting: Setting) -> Part:
        body = both([self._within, ahead_of(self._until, self._stops)])
        return SequencePart([self._capped(RegularPart(body, setting.ban)), end])

    def _capped(self, part: Part) -> Part:
        return part if self._max_tokens is None else CappedPart(part, self._max_tokens)


def amid_text(stops: list[str], by_trigger: Mapping[str, Constraint], is_looped: bool) -> Constraint:
    """Free text in which each trigger is followed by its constraint. Unless `is_looped`, that ends it."""
    stops = [*stops, *by_trigger]
    begun: Constraint
    if len(by_trigger) <= _FEW_TRIGGERS:
        begun = OneOf([Prose(stops, trigger) + rest for trigger, rest in by_trigger.items()])
    else:
        begun = Prose(stops) + Named([Branch(trigger, (rest,)) for trigger, rest in by_trigger.items()])
    return repeat(begun) + Prose(stops) if is_looped else begun | Prose(stops)


class Branch(NamedTuple):
    name: str
    members: tuple[Constraint, ...]


class Named(Constraint):
    """One of many names, and then that name's members. A ban reads each of these as a text of its own."""

    _begins_with_break = True

    def __init__(self, branches: list[Branch]) -> None:
        super().__init__(Named, branches)
        self._branches = branches
        self._members = list(dict.fromkeys([member for branch in branches for member in branch.members]))
        self._specials_in_names = special_names([branch.name for branch in branches])
        self._special_names = self._specials_in_names.union(*[m._special_names for m in self._members])
        self._depth = 1 + max([member._depth for member in self._members], default=0)
        self._last: tuple[Setting, Part] | None = None  # the first call and later ones share one part

    def _build(self, setting: Setting) -> Part:
        setting, last = replace(setting, runs_on=False), self._last
        if last is None or last[0] != setting:
            last = self._last = (setting, setting.set_apart(self._dispatch(setting)))
        return last[1]

    def _dispatch(self, setting: Setting) -> Part:
        ban, known = setting.ban, setting.specials or frozenset()
        specials = known & self._specials_in_names
        parts = {
            member: member._machine(known & member._special_names).part
            if ban is None
            else member._build(setting)
            for member in self._members
        }
        branches: list[tuple[bytes, Part]] = []
        for name, members in self._branches:
            if ban is None or all(map(ban.permits, TAG.split(name)[::2])):
                part = SequencePart([parts[member] for member in members])
                branches.append((name.encode(), part))
                if len(pieces := split_specials(name, specials)) > 1:
                    data = [spell_special(p.encode()) if i % 2 else p.encode() for i, p in enumerate(pieces)]
                    branches.append((b"".join(data), part))
        return DispatchPart(branches)

    def json_spans(self, text: str) -> list[Span]:
        wholes = (sequence(name, *members) for name, members in self._branches if text.startswith(name))
        return next((whole.json_spans(text) for whole in wholes if whole.matches(text)), [])
