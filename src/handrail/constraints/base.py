"""What every constraint can do."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from handrail.engine.expected import describe_next
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.machine import Machine
from handrail.engine.matcher import Matcher, start_matcher
from handrail.engine.sequences import Break, RegularPart, SequencePart
from handrail.engine.threads import Part
from handrail.engine.vocabulary import Vocabulary
from handrail.engine.work import begin_call
from handrail.errors import BudgetError, ConstraintError, HandrailError, VocabularyError

if TYPE_CHECKING:
    from handrail.constraints.bans import Ban

Span = tuple[int, int]
Call = tuple[Any, tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Mismatch:
    """Where a text first breaks a constraint. `offset` counts characters; `found` is empty at the end."""

    offset: int
    line: int
    column: int
    found: str
    expected: str

    def __str__(self) -> str:
        found = repr(self.found) if self.found else "the end"
        return f"line {self.line}, column {self.column}: expected {self.expected}, found {found}"


@dataclass(frozen=True)
class Setting:
    """What a part is built for.

    `specials` are the named special tokens that the vocabulary has; None reads every name as plain text.
    Under a `ban`, `runs_on` says that a word may carry on into the next part, and `runs_in` that
    one may carry on into this part.
    """

    specials: frozenset[str] | None
    ban: Filter | None = None
    runs_on: bool = False
    runs_in: bool = False

    def regular(self, language: Expression) -> Part:
        return RegularPart(language, self.ban, self.runs_on, self.runs_in)

    def set_apart(self, part: Part) -> Part:
        """The part as one that no banned word runs into."""
        return part if self.ban is None else SequencePart([Break(self.ban), part])

    def closed(self, part: Part) -> Part:
        """The part as one that no banned word runs out of."""
        return part if self.ban is None else SequencePart([part, Break(self.ban)])


class Constraint:
    """A set of valid outputs. It is immutable, picklable and independent of any vocabulary.

    A subclass gives `_language` if it is regular and `_build` if not, and passes the call that remakes it.
    """

    _special_names: frozenset[str] = frozenset()
    _banned_ids: frozenset[int] = frozenset()
    _depth = 0
    _part_count = 1
    _begins_with_break = False  # no word runs on into it
    _ends_with_break = False  # nor out of it
    _is_json = False

    def __init__(self, builder: Any, *arguments: Any, **options: Any) -> None:
        self._call: Call = (builder, arguments, options)
        self._machines: dict[frozenset[str] | None, Machine] = {}
        begin_call()

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        return None

    def _build(self, setting: Setting) -> Part:
        language = self._language(setting.specials)
        assert language is not None
        return setting.regular(language)

    def _machine(self, specials: frozenset[str] | None = None) -> Machine:
        begin_call()
        specials = specials if self._special_names else None
        machine = self._machines.get(specials)
        if machine is None:
            part = self._build(Setting(specials))
            if not part.is_live():
                raise ConstraintError(self._why_empty(specials))
            machine = self._machines[specials] = Machine(part)
        return machine

    def _why_empty(self, specials: frozenset[str] | None) -> str:
        if specials is not None and specials != self._special_names:
            missing = ", ".join(map(repr, sorted(self._special_names - specials)))
            return f"the vocabulary has no special token {missing}"
        return f"no text meets {self!r}"

    def matcher(
        self, vocab: Vocabulary, max_tokens: int | None = None, eos_ids: Iterable[int] | None = None
    ) -> Matcher:
        """Start an output. `max_tokens` counts the end token; `eos_ids` replace the vocabulary's."""
        specials = None
        if self._special_names:
            specials = frozenset(name for name in self._special_names if name.encode() in vocab.special_names)
        ends = vocab.end_tokens if eos_ids is None else vocab.checked_ids(eos_ids, "eos_ids")
        banned = self._banned_ids and vocab.checked_ids(self._banned_ids, "the ban on tokens")
        if ends <= banned:
            raise VocabularyError("no end token is left: give eos_ids, and do not ban them all")
        if max_tokens is not None and (max_tokens := min(operator.index(max_tokens), UNBOUNDED >> 12)) < 0:
            raise BudgetError("max_tokens cannot be negative")
        return start_matcher(vocab.scanner, self._machine(specials), ends - banned, banned, max_tokens)

    @property
    def is_exact(self) -> bool:
        """Whether every allowed token is known to lead to a valid output."""
        try:
            return not self._banned_ids and self._machine(self._special_names).part.is_exact()
        except ConstraintError:  # too much work to tell, or it holds only where a marker is ordinary text
            return False

    @property
    def bans(self) -> tuple[Ban, ...]:
        """The bans that apply to this constraint or to a part of it."""
        return ()

    def matches(self, text: str) -> bool:
        """Whether this is a whole valid output. A special token is written as its name."""
        machine = self._machine()
        trail = machine.consume(machine.start(), _encode(text))
        return trail is not None and trail.state.is_complete

    def check(self, text: str) -> Mismatch | None:
        """None if the text matches; otherwise where it fails and what was expected there."""
        if self.matches(text):
            return None
        machine = self._machine()
        trail, offset = machine.start(), 0
        while offset < len(text) and (following := machine.consume(trail, _encode(text[offset]))) is not None:
            trail, offset = following, offset + 1
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        return Mismatch(offset, line, column, text[offset : offset + 1], describe_next(machine, trail))

    def parse(self, text: str) -> Any:
        """The value of a valid output: JSON as Python objects, a sequence as a tuple, other text as it is."""
        mismatch = self.check(text)
        if mismatch is not None:
            raise HandrailError(f"the text does not meet the constraint: {mismatch}")
        return self._value(text)

    def _value(self, text: str) -> Any:
        return text

    def json_spans(self, text: str) -> list[Span]:
        """Where a valid output holds JSON documents, in characters."""
        return []

    def _ends(self, text: str, start: int) -> list[int]:
        """Every offset at which a match that begins at `start` can end."""
        return self._machine().match_ends(text, start)

    @property
    def _absorbs(self) -> bool:
        return type(self)._absorb is not Constraint._absorb

    def _absorb(self, alternatives: list[Constraint], bans: list[Ban]) -> Constraint | None:
        """What `(self & bans) | alternatives` is, if that is not their plain union."""
        return None

    def __add__(self, other: Constraint | str) -> Constraint:
        return _compose("sequence", self, other)

    def __radd__(self, other: str) -> Constraint:
        return _compose("sequence", other, self)

    def __or__(self, other: Constraint | str) -> Constraint:
        return _compose("one_of", self, other)

    def __ror__(self, other: str) -> Constraint:
        return _compose("one_of", other, self)

    def __and__(self, other: Constraint | str) -> Constraint:
        return _compose("all_of", self, other)

    def __rand__(self, other: str) -> Constraint:
        return _compose("all_of", other, self)

    def _remaking_call(self) -> Call:
        return self._call

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._remaking_call()

    def __repr__(self) -> str:
        from reprlib import Repr

        short = Repr()
        short.maxstring = short.maxother = 80
        builder, arguments, options = self._remaking_call()
        shown = [
            *map(short.repr, arguments),
            *(f"{name}={short.repr(value)}" for name, value in options.items()),
        ]
        return f"{builder.__name__}({', '.join(shown)})"


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _rebuild(builder: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return builder(*arguments, **options)


def _compose(name: str, left: object, right: object) -> Constraint:
    from handrail.constraints import composition

    composed: Constraint = getattr(composition, name)(left, right)
    return composed


def strings(given: Iterable[str] | str, name: str) -> list[str]:
    """One string or many, as a list."""
    found = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for item in found:
        if not isinstance(item, str):
            raise ConstraintError(f"{name} must be strings, not {type(item).__name__}")
        if _encode(item) != item.encode(errors="replace"):
            raise ConstraintError(f"{name} must be valid Unicode, but {item!r} has a lone surrogate")
    return found
