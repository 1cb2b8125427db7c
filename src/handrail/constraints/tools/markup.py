"""The pieces that calls and tags are made of: fixed markup, free text, and a choice made by name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from handrail.constraints.base import Constraint, Setting, Span
from handrail.constraints.composition import sequence
from handrail.constraints.regex_syntax import parse_regex
from handrail.engine import operators
from handrail.engine.expression import Expression
from handrail.engine.operators import ANY_CHAR, ANYTHING, both, concat, literal, negate
from handrail.engine.sequences import CappedPart, ChoicePart, RegularPart, SequencePart, SpecialPart
from handrail.engine.threads import Part
from handrail.engine.words import one_of

GAP = r"[ \t\r\n]{0,8}"
_SPECIAL_NAME = re.compile(r"(｜DSML｜|<(?!/?｜DSML｜)[^<>\s]+>|\[/?[A-Z_]+\])")


def special_names(texts: Iterable[str]) -> frozenset[str]:
    """The stretches that some vocabulary may have as special tokens."""
    return frozenset(_SPECIAL_NAME.findall("\n".join(texts)))


def split_specials(text: str, specials: frozenset[str] | None) -> list[str]:
    """Ordinary text at the even places, and names of `specials` at the odd ones."""
    if not specials:
        return [text]
    pieces = [""]
    for piece in _SPECIAL_NAME.split(text):
        if piece in specials:
            pieces += [piece, ""]
        else:
            pieces[-1] += piece
    return pieces


@lru_cache(maxsize=256)
def markup_pattern(text: str, has_exact_spacing: bool) -> str:
    return re.escape(text) if has_exact_spacing else GAP.join(map(re.escape, re.split(r"[ \n]+", text)))


def _spelling(text: str, specials: frozenset[str] | None, has_exact_spacing: bool = True) -> Part:
    parts: list[Part] = []
    for index, piece in enumerate(split_specials(text, specials)):
        if piece:
            spelled = RegularPart(parse_regex(markup_pattern(piece, has_exact_spacing)))
            parts.append(ChoicePart([SpecialPart(piece.encode()), spelled]) if index % 2 else spelled)
    return parts[0] if len(parts) == 1 else SequencePart(parts)


class Markup(Constraint):
    """A format's own text, which no ban reads. A special token in it may also be spelled out."""

    _begins_with_break = True

    def __init__(self, text: str, has_exact_spacing: bool = True) -> None:
        super().__init__(Markup, text, has_exact_spacing)
        self._text = text
        self._has_exact_spacing = has_exact_spacing
        self._special_names = special_names([text])

    def _build(self, setting: Setting) -> Part:
        return setting.set_apart(_spelling(self._text, setting.specials, self._has_exact_spacing))


def holding(texts: list[str]) -> Expression:
    return operators.sequence([ANYTHING, one_of(texts), ANYTHING])


class Prose(Constraint):
    """Free text `within` a language that holds no stop, except that it ends with `until` if that is given."""

    def __init__(
        self, stops: list[str], until: str = "", within: Expression = ANYTHING, max_tokens: int | None = None
    ) -> None:
        super().__init__(Prose, stops, until=until)
        self._stops = [*stops, until] if until else stops
        self._until = until
        self._within = within
        self._body = both([within, negate(holding(self._stops))])
        self._max_tokens = max_tokens
        self._special_names = special_names([until])

    def _build(self, setting: Setting) -> Part:
        if not self._until:
            return self._capped(RegularPart(self._body, setting.ban, setting.runs_on))
        spelled = self._capped(self._spelled(setting))
        pieces = split_specials(self._until, setting.specials)
        if len(pieces) == 1:
            return spelled
        end = [
            _spelling(pieces[0], None),
            SpecialPart(pieces[1].encode()),
            _spelling("".join(pieces[2:]), setting.specials),
        ]
        return ChoicePart([spelled, SequencePart([self._capped(RegularPart(self._body, setting.ban)), *end])])

    def _spelled(self, setting: Setting) -> Part:
        """Text and marker as one lexeme, so that the text need not offer to end after every byte."""
        unstopped = negate(operators.sequence([ANYTHING, one_of(self._stops), ANY_CHAR, ANYTHING]))
        ban, end = setting.ban, literal(self._until)
        if ban is None or ban.permits(self._until):
            return RegularPart(both([unstopped, concat(self._within, end)]), ban)
        return SequencePart([RegularPart(self._body, ban), RegularPart(end)])

    def _capped(self, part: Part) -> Part:
        return part if self._max_tokens is None else CappedPart(part, self._max_tokens)


class Branch(NamedTuple):
    name: str
    members: tuple[Constraint, ...]


class Named(Constraint):
    """One of many names, and then that name's members. A name that a ban forbids is not offered."""

    _begins_with_break = True

    def __init__(self, branches: list[Branch]) -> None:
        super().__init__(Named, branches)
        self._branches = branches
        self._members = list(dict.fromkeys(member for branch in branches for member in branch.members))
        self._special_names = special_names(branch.name for branch in branches).union(
            *(member._special_names for member in self._members)
        )
        self._depth = 1 + max((member._depth for member in self._members), default=0)

    def _build(self, setting: Setting) -> Part:
        ban, inner = setting.ban, replace(setting, runs_on=False)
        parts = {
            member: member._machine().part
            if ban is None and not member._special_names
            else member._build(inner)
            for member in self._members
        }
        return setting.set_apart(
            ChoicePart(
                [
                    SequencePart([_spelling(name, setting.specials), *[parts[member] for member in members]])
                    for name, members in self._branches
                    if ban is None or ban.permits(name)
                ]
            )
        )

    def json_spans(self, text: str) -> list[Span]:
        wholes = (sequence(name, *members) for name, members in self._branches if text.startswith(name))
        return next((whole.json_spans(text) for whole in wholes if whole.matches(text)), [])
