"""`uniqueItems`. A repeated scalar is ruled out before it begins; an array or object, as it closes."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.multiples import NO_EXPONENT
from handrail.constraints.schema.number_spelling import decimal_text, spell_values
from handrail.constraints.schema.numbers import exact
from handrail.constraints.schema.object_writer import decode_string
from handrail.constraints.schema.policy import QUOTE_MARK
from handrail.constraints.schema.scalars import CONSTANT_LEXEMES, CONSTANT_NAMES, Scalars
from handrail.constraints.schema.validate import read_value
from handrail.constraints.schema.values import canonical
from handrail.constraints.schema.writer import Choices
from handrail.engine.analysis import count_up_to, is_open
from handrail.engine.cache import EMPTY_LIST
from handrail.engine.expression import NOTHING, Expression
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import both, negate
from handrail.engine.quoted_sets import unlisted
from handrail.engine.text import quoted_lexeme, text_lexeme
from handrail.engine.threads import DOUBTED, DOUBTED_IF_CLOSED, SURE, Continuation, Expansion, Trail
from handrail.engine.words import Words, has_word, with_word


@final
@mypyc_attr(acyclic=True)
class Seen:
    """The items so far. `is_blind` means that one is missing, because a mask is being computed."""

    def __init__(self, other: Seen | None) -> None:
        self.constants: int = 0 if other is None else other.constants
        self.numbers: list[Words] = EMPTY_LIST if other is None else other.numbers
        self.strings: list[Words] = EMPTY_LIST if other is None else other.strings
        self.unused_numbers: list[Expression] = EMPTY_LIST if other is None else other.unused_numbers
        self.containers: list[Words] = EMPTY_LIST if other is None else other.containers
        self.inner_strings: list[Words] = EMPTY_LIST if other is None else other.inner_strings
        self.is_blind: bool = other is not None and other.is_blind


NOTHING_SEEN: Final = Seen(None)


@mypyc_attr(acyclic=True)
class Recorder(Continuation):
    """The continuation after an item, before it knows what the item was."""

    def __init__(self, parent: Continuation, seen: Seen) -> None:
        super().__init__(parent)
        self.seen = seen

    def having_seen(self, seen: Seen) -> Continuation:
        raise NotImplementedError


def begin_unseen(choices: Choices, after: Recorder, item_count: int, depth: int, out: Expansion) -> None:
    scalars, seen = choices.scalars, after.seen
    for bit in CONSTANT_NAMES:
        constant = CONSTANT_LEXEMES[scalars.constants & bit & ~seen.constants]
        if constant is not None:
            following = Seen(seen)
            following.constants |= bit
            out.emit(constant, after.having_seen(following))
    if scalars.numbers is not NOTHING:
        number = text_lexeme(both([scalars.numbers, NO_EXPONENT] + seen.unused_numbers))
        if number is not None:
            out.emit(number, _Number(after, out.offset(), scalars))
    language = quoted_lexeme(scalars.strings())
    body = None if language is None else unlisted(language, seen.strings)
    if body is not None:
        opened = _OpenedString(after, body, scalars)
        opened.reads_text = seen.is_blind and count_up_to(scalars.strings(), item_count + 1) <= item_count
        out.emit(QUOTE_MARK, opened)
    if choices.containers:
        choices.begin_containers(_Container(after, out.offset(), scalars), depth, out)


@final
@mypyc_attr(acyclic=True)
class _OpenedString(Continuation):
    def __init__(self, after: Recorder, body: Lexeme, scalars: Scalars) -> None:
        super().__init__(after)
        self.after = after
        self.body = body
        self.scalars = scalars

    def resume(self, tag: int, out: Expansion) -> None:
        out.emit(self.body, _String(self.after, out.offset(), self.scalars))

    def own_size(self, tag: int) -> int:
        return len(self.body.endings()[0][0])

    def own_bound(self) -> int:
        return self.body.longest_ending()


@mypyc_attr(acyclic=True)
class _Item(Continuation):
    """After an item that began at `start`."""

    def __init__(self, after: Recorder, start: int, scalars: Scalars) -> None:
        super().__init__(after)
        self.reads_text = after.seen.is_blind
        self.after = after
        self.start = start
        self.scalars = scalars
        self._last: tuple[bytes | None, Continuation | None] = (b"", None)  # many tokens end an item alike

    def rival_ending(self) -> int:
        lexemes = self.scalars.bare + ([] if self.scalars.quoted is None else [self.scalars.quoted])
        return max([lexeme.longest_ending() for lexeme in lexemes] + [0])

    def record(self, text: bytes, seen: Seen) -> bool:
        """Add the item to `seen`, unless it is there already."""
        raise NotImplementedError

    def resume(self, tag: int, out: Expansion) -> None:
        text = out.text_since(self.start)
        last = self._last
        if text != last[0]:
            seen = Seen(self.after.seen)
            seen.is_blind = seen.is_blind or text is None
            is_new = text is None or self.record(text, seen)
            last = self._last = (text, self.after.having_seen(seen) if is_new else None)
        if last[1] is not None:
            out.resume(last[1], 0)


@final
@mypyc_attr(acyclic=True)
class _Number(_Item):
    def record(self, text: bytes, seen: Seen) -> bool:
        seen.numbers = levels = with_word(seen.numbers, decimal_text(exact(read_value(text))))
        seen.unused_numbers = seen.unused_numbers[: len(levels) - 1] + [
            negate(spell_values(levels[-1].words))
        ]
        return True


@final
@mypyc_attr(acyclic=True)
class _String(_Item):
    def doubt(self, text: Trail) -> int:
        return DOUBTED_IF_CLOSED if is_open(self.scalars.strings()) else DOUBTED

    def record(self, text: bytes, seen: Seen) -> bool:
        seen.strings = with_word(seen.strings, decode_string(text))
        return True


@final
@mypyc_attr(acyclic=True)
class _Container(_Item):
    def __init__(self, after: Recorder, start: int, scalars: Scalars) -> None:
        super().__init__(after, start, scalars)
        self.reads_text = after.seen.is_blind or bool(after.seen.containers)

    def record(self, text: bytes, seen: Seen) -> bool:
        strings: list[str] = []
        item = canonical(read_value(text), strings)
        if has_word(seen.containers, item, False):
            return False
        seen.containers = with_word(seen.containers, item)
        for string in strings:
            if not has_word(seen.inner_strings, string, False):
                seen.inner_strings = with_word(seen.inner_strings, string)
        return True

    def doubt(self, text: Trail) -> int:
        """No repeat is possible once the item holds a string that no earlier one does."""
        item, seen = text.text_since(self.start), self.after.seen
        if item is None or seen.is_blind or b"\\" in item:
            return DOUBTED
        stretches = item.decode(errors="ignore").split('"')
        for index in range(1, len(stretches), 2):
            if not has_word(seen.inner_strings, stretches[index], index + 1 == len(stretches)):
                return SURE
        return DOUBTED
