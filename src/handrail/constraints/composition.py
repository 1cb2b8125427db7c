"""Sequences, alternatives, repeats and intersections of constraints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from handrail.constraints.bans import Ban
from handrail.constraints.base import Call, Constraint, Setting, Span, strings
from handrail.constraints.regular import AS_TEXT, FreeText, Regular, regex
from handrail.engine import operators
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.operators import ANYTHING
from handrail.engine.sequences import ChoicePart, RepeatPart, SequencePart
from handrail.engine.threads import Part
from handrail.engine.words import any_of
from handrail.engine.work import begin_call
from handrail.errors import ConstraintError, LimitError
from handrail.limits import COMPOSED_PARTS, LOGIC_NESTING, REPEAT_COUNT, STEP_WORK

Operand = Constraint | str
Piece = tuple[Constraint, int, int]
"""A member, and the span of the text that it matched."""

_ANCHOR_SPACING = 100


def literal(text: str) -> Constraint:
    begin_call()
    return Regular(any_of(strings(text, "literal text")), literal, text)


class Composite(Constraint):
    def __init__(
        self, builder: Callable[..., Constraint], operands: list[Constraint], **options: Any
    ) -> None:
        super().__init__(builder, *operands, **options)
        self._operands = operands
        self._special_names = frozenset().union(*(operand._special_names for operand in operands))
        self._depth = max(operand._depth + (not self._splices(operand)) for operand in operands)
        self._languages: dict[frozenset[str] | None, Expression | None] = {}
        self._part_count = sum(operand._part_count for operand in operands)
        # A far operand, freed after the others, as in `Trail`.
        largest = max(operands, key=lambda operand: operand._part_count)
        is_near = largest._part_count // _ANCHOR_SPACING == self._part_count // _ANCHOR_SPACING
        self._anchor: Constraint = largest._anchor if is_near and isinstance(largest, Composite) else largest
        if self._part_count > COMPOSED_PARTS:
            raise LimitError(f"a composition has over {COMPOSED_PARTS:,} parts (COMPOSED_PARTS)")
        if self._depth > LOGIC_NESTING:
            raise LimitError(f"constraints nest over {LOGIC_NESTING} deep (LOGIC_NESTING)")
        if not isinstance(self, AllOf) and any(operand._banned_ids for operand in operands):
            raise ConstraintError("a ban on token ids covers the whole output: write (a + b) & ban")

    def _splices(self, operand: Constraint) -> bool:
        return type(operand) is type(self)

    def _spliced(self) -> list[Constraint]:
        """`a`, `b` and `c` for `(a + b) + c`. It is put off until needed, or a chain would be quadratic."""
        found: list[Constraint] = []
        pending = self._operands[::-1]
        while pending:
            operand = pending.pop()
            if isinstance(operand, Composite) and self._splices(operand):
                pending += operand._operands[::-1]
            else:
                found.append(operand)
        return found

    @cached_property
    def _members(self) -> list[Constraint]:
        return self._spliced()

    def _remaking_call(self) -> Call:
        builder, _, options = self._call
        return builder, tuple(self._spliced()), options

    def _combine(self, languages: list[Expression]) -> Expression:
        raise NotImplementedError

    def _assemble(self, setting: Setting) -> Part:
        raise NotImplementedError

    def _pieces(self, text: str) -> list[Piece]:
        raise NotImplementedError

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        if specials not in self._languages:
            languages = [member._language(specials) for member in self._members]
            regular = [language for language in languages if language is not None]
            self._languages[specials] = self._combine(regular) if len(regular) == len(languages) else None
        return self._languages[specials]

    def _build(self, setting: Setting) -> Part:
        return (
            self._assemble(setting) if self._language(setting.specials) is None else super()._build(setting)
        )

    @property
    def bans(self) -> tuple[Ban, ...]:
        return tuple(dict.fromkeys(ban for member in self._members for ban in member.bans))

    def json_spans(self, text: str) -> list[Span]:
        return [
            (start + first, start + last)
            for member, start, stop in self._pieces(text)
            for first, last in member.json_spans(text[start:stop])
        ]

    def _values(self, text: str, pieces: list[Piece]) -> list[Any]:
        return [member._value(text[start:stop]) for member, start, stop in pieces if member is not _GAP]


def _split(text: str, members: list[Constraint], low: int, high: int) -> list[Piece]:
    """Cut a text into `low` to `high` matches, earlier ones taking as much as they can.

    The members are taken in turn, and the last of them as often as is needed.
    """
    pending = [(0, 0)]
    cuts: list[int] = []  # those that lead to the place being tried
    tried: set[tuple[int, int]] = set()
    allowance = STEP_WORK + 20 * len(text)
    while pending:
        index, start = pending.pop()
        cuts[index:] = [start]
        if start == len(text) and index >= low:
            return [(members[min(at, len(members) - 1)], cuts[at], cuts[at + 1]) for at in range(index)]
        place = (min(index, low) if high >= len(text) + low else index, start)
        if index < high and place not in tried:
            tried.add(place)
            member = members[min(index, len(members) - 1)]
            stops = [stop for stop in member._ends(text, start) if stop > start or index < low]
            pending += [(index + 1, stop) for stop in stops]
            allowance -= 1 + len(stops)
            if allowance < 0:
                raise LimitError(f"the parts can divide this text in over {STEP_WORK:,} ways (STEP_WORK)")
    return []


_GAP = regex(r"[ \t\r\n]{0,8}")


class Sequence(Composite):
    def __init__(self, operands: list[Constraint]) -> None:
        super().__init__(sequence, operands)
        self._begins_with_break = operands[0]._begins_with_break
        self._ends_with_break = operands[-1]._ends_with_break
        self._is_json = operands[0]._is_json

    @cached_property
    def _members(self) -> list[Constraint]:
        members = self._spliced()
        spaced = members[:1]
        for member in members[1:]:
            # Models leave a blank line between their reasoning and their answer.
            follows_marker = isinstance(spaced[-1], FreeText) and spaced[-1]._special_names
            spaced += [_GAP, member] if follows_marker and member._is_json else [member]
        return spaced

    def _combine(self, languages: list[Expression]) -> Expression:
        return operators.sequence(languages)

    def _assemble(self, setting: Setting) -> Part:
        parts: list[Part] = []
        regular: list[Expression] = []  # neighbours read as one lexeme
        members, runs_on = self._members, setting.runs_on

        def setting_at(index: int) -> Setting:
            runs_in = not members[index - 1]._ends_with_break if index else setting.runs_in
            return replace(setting, runs_on=runs_on, runs_in=runs_in)

        for index, member in reversed(list(enumerate(members))):
            language = member._language(setting.specials)
            if language is not None and member is not _GAP:
                regular.append(language)
                continue
            if regular:
                parts.append(setting_at(index + 1).regular(operators.sequence(regular[::-1])))
                regular, runs_on = [], True
            parts.append(member._build(setting_at(index)))
            runs_on = member is not _GAP and not member._begins_with_break
        if regular:
            parts.append(setting_at(0).regular(operators.sequence(regular[::-1])))
        return SequencePart(parts[::-1])

    def _pieces(self, text: str) -> list[Piece]:
        return _split(text, self._members, len(self._members), len(self._members))

    def _value(self, text: str) -> tuple[Any, ...]:
        return tuple(self._values(text, self._pieces(text)))


class OneOf(Composite):
    def __init__(self, operands: list[Constraint]) -> None:
        super().__init__(one_of, operands)
        self._begins_with_break = all(operand._begins_with_break for operand in operands)
        self._ends_with_break = all(operand._ends_with_break for operand in operands)
        self._is_json = any(operand._is_json for operand in operands)
        self._holds_absorber: bool = any(
            operand._holds_absorber if isinstance(operand, OneOf) else operand._absorbs
            for operand in operands
        )

    def _combine(self, languages: list[Expression]) -> Expression:
        return operators.either(languages)

    def _assemble(self, setting: Setting) -> Part:
        languages = [member._language(setting.specials) for member in self._members]
        regular = operators.either([language for language in languages if language is not None])
        others = [
            member for member, language in zip(self._members, languages, strict=True) if language is None
        ]
        return ChoicePart([setting.regular(regular), *(m._build(setting) for m in others)])

    def _pieces(self, text: str) -> list[Piece]:
        return [(member, 0, len(text)) for member in self._members if member.matches(text)][:1]

    def _value(self, text: str) -> Any:
        return self._values(text, self._pieces(text))[0]


class Repeated(Composite):
    def __init__(self, member: Constraint, low: int, high: int | None, is_optional: bool) -> None:
        if is_optional:
            super().__init__(optional, [member])
        else:
            super().__init__(repeat, [member], min=low, max=high)
        self._low, self._high = low, UNBOUNDED if high is None else high
        self._is_optional = is_optional
        self._begins_with_break = low > 0 and member._begins_with_break
        self._ends_with_break = low > 0 and member._ends_with_break

    def _splices(self, operand: Constraint) -> bool:
        return False

    def _combine(self, languages: list[Expression]) -> Expression:
        return operators.repeat(languages[0], self._low, self._high)

    def _assemble(self, setting: Setting) -> Part:
        member = self._members[0]
        runs_on = setting.runs_on or (self._high > 1 and not member._begins_with_break)
        part = RepeatPart(member._build(replace(setting, runs_on=runs_on)), self._low, self._high)
        return part if setting.runs_on else setting.closed(part)

    def _pieces(self, text: str) -> list[Piece]:
        """Without the empty matches that make up the minimum."""
        return _split(text, self._members, 0 if self._members[0].matches("") else self._low, self._high)

    def _value(self, text: str) -> Any:
        pieces = self._pieces(text)
        if self._low - len(pieces) > COMPOSED_PARTS:
            raise LimitError(f"the value would have over {COMPOSED_PARTS:,} empty parts (COMPOSED_PARTS)")
        values = self._values(text, pieces + [(self._members[0], 0, 0)] * (self._low - len(pieces)))
        return values if not self._is_optional else values[0] if values else None


class AllOf(Composite):
    """`subject` is the member that gives the value. The others are all regular, or all bans."""

    def __init__(self, operands: list[Constraint]) -> None:
        super().__init__(all_of, operands)
        members = self._members
        if len(members) > LOGIC_NESTING:
            raise LimitError(f"over {LOGIC_NESTING} constraints apply to one text (LOGIC_NESTING)")
        self._banned_ids = frozenset().union(*(member._banned_ids for member in members))
        self._own_bans = [member for member in members if isinstance(member, Ban)]
        self._others = [member for member in members if not isinstance(member, Ban)]
        self._subject = (self._others or members)[0]
        self._begins_with_break, self._is_json = self._subject._begins_with_break, self._subject._is_json
        self._ends_with_break = self._subject._ends_with_break
        if len(self._others) > 1:
            self._special_names = frozenset()  # an intersection reads markers as text
            for member in self._others:
                if member._language(AS_TEXT) is None:
                    raise ConstraintError(
                        f"{member!r} is not regular, so it can be intersected only with a ban"
                    )
        self._machine()

    def _restrict(self, language: Expression) -> Expression:
        for ban in self._own_bans:
            language = ban.restrict(language)
        return language

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        languages = [
            member._language(specials if self._special_names else AS_TEXT) for member in self._others
        ]
        regular = [language for language in languages if language is not None]
        return self._restrict(operators.both(regular)) if len(regular) == len(languages) else None

    def _assemble(self, setting: Setting) -> Part:
        clean = self._restrict(ANYTHING if setting.ban is None else setting.ban.clean)
        if setting.ban is not None and (setting.runs_on or not self._begins_with_break):
            # Only a regular part can carry two bans over its edges, and its markers are then text.
            as_text = (
                None if self._special_names.intersection(setting.specials or ()) else self._language(AS_TEXT)
            )
            if as_text is None:
                raise ConstraintError(
                    f"a ban cannot be enforced across the edges of {self!r}, which has its own"
                )
            return setting.regular(as_text)
        return setting.set_apart(
            self._subject._build(Setting(setting.specials, None if clean is ANYTHING else Filter(clean)))
        )

    def _pieces(self, text: str) -> list[Piece]:
        return [(self._subject, 0, len(text))]

    def _value(self, text: str) -> Any:
        return self._subject._value(text)

    @property
    def _absorbs(self) -> bool:
        return self._subject._absorbs

    def _absorb(self, alternatives: list[Constraint], bans: list[Ban]) -> Constraint | None:
        return self._subject._absorb(alternatives, bans + self._own_bans)


def _operands(given: tuple[Operand, ...]) -> list[Constraint]:
    for operand in given:
        if not isinstance(operand, Constraint | str):
            raise ConstraintError(f"expected a constraint or a string, not {type(operand).__name__}")
    return [literal(operand) if isinstance(operand, str) else operand for operand in given]


def sequence(*members: Operand) -> Constraint:
    """`a + b`"""
    return Sequence(_operands(members))


def one_of(*members: Operand) -> Constraint:
    """`a | b`"""
    union = OneOf(_operands(members))
    options = union._members if union._holds_absorber else []
    for index, option in enumerate(options):
        if len(options) > 1 and (joined := option._absorb(options[:index] + options[index + 1 :], [])):
            joined._call = (one_of, tuple(options), {})
            return joined
    return union


def all_of(*members: Operand) -> Constraint:
    """`a & b`"""
    return AllOf(_operands(members))


def optional(member: Operand) -> Constraint:
    """The member or nothing; its value is then None."""
    return Repeated(_operands((member,))[0], 0, 1, True)


def repeat(member: Operand, min: int = 0, max: int | None = None) -> Constraint:
    """The member `min` to `max` times; its value is a list."""
    most = min if max is None else max
    if not (isinstance(min, int) and isinstance(most, int) and 0 <= min <= most):
        raise ConstraintError("a repeat needs whole numbers with 0 <= min <= max")
    if most > REPEAT_COUNT:
        raise LimitError(f"a repeat counts past {REPEAT_COUNT:,} (REPEAT_COUNT)")
    return Repeated(_operands((member,))[0], min, max, False)
