"""`uniqueItems`. A repeated scalar is ruled out before it begins; an array or object, as it closes."""

from __future__ import annotations

import json
from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.number_spelling import NO_EXPONENT, decimal_text, spell_values
from handrail.constraints.schema.numbers import exact
from handrail.constraints.schema.object_writer import decode_string
from handrail.constraints.schema.policy import QUOTE_MARK
from handrail.constraints.schema.scalars import CONSTANT_LEXEMES, CONSTANT_NAMES
from handrail.constraints.schema.validate import read_value
from handrail.constraints.schema.values import frozen
from handrail.constraints.schema.writer import Choices
from handrail.engine.analysis import count_up_to
from handrail.engine.expression import NOTHING
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import both, negate
from handrail.engine.quoted_sets import unlisted
from handrail.engine.text import quoted_lexeme, text_lexeme
from handrail.engine.threads import Continuation, Expansion, Trail
from handrail.engine.words import Words, with_word


@final
class _SeenContainer:
    def __init__(self, value: object, before: _SeenContainer | None) -> None:
        self.value = frozen(value)
        self.hash = hash(self.value)
        self.text = json.dumps(value, ensure_ascii=False, default=str).encode()
        self.before = before


@final
@mypyc_attr(acyclic=True)
class Seen:
    """The items so far. `is_blind` means that one is missing, because a mask is being computed."""

    def __init__(self, other: Seen | None) -> None:
        self.constants: int = 0 if other is None else other.constants
        self.numbers: list[Words] = [] if other is None else other.numbers
        self.strings: list[Words] = [] if other is None else other.strings
        self.containers: _SeenContainer | None = None if other is None else other.containers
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
        unused = [negate(spell_values(level.words)) for level in seen.numbers]
        number = text_lexeme(both([scalars.numbers, NO_EXPONENT] + unused))
        if number is not None:
            out.emit(number, _Number(after, out.offset()))
    language = quoted_lexeme(scalars.strings())
    body = None if language is None else unlisted(language, seen.strings)
    if body is not None:
        opened = _OpenedString(after, body)
        opened.reads_text = seen.is_blind and count_up_to(scalars.strings(), item_count + 1) <= item_count
        out.emit(QUOTE_MARK, opened)
    if choices.containers:
        choices.begin_containers(_Container(after, out.offset()), depth, out)


@final
@mypyc_attr(acyclic=True)
class _OpenedString(Continuation):
    def __init__(self, after: Recorder, body: Lexeme) -> None:
        super().__init__(after)
        self.after = after
        self.body = body

    def resume(self, tag: int, out: Expansion) -> None:
        out.emit(self.body, _String(self.after, out.offset()))

    def is_doubtful(self, text: Trail) -> bool:
        return self.reads_text

    def own_size(self, tag: int) -> int:
        return len(self.body.endings()[0][0])

    def own_bound(self) -> int:
        return self.body.longest_ending()


@mypyc_attr(acyclic=True)
class _Item(Continuation):
    """After an item that began at `start`."""

    def __init__(self, after: Recorder, start: int) -> None:
        super().__init__(after)
        self.reads_text = after.seen.is_blind
        self.after = after
        self.start = start

    def record(self, text: bytes, seen: Seen) -> bool:
        """Add the item to `seen`, unless it is there already."""
        raise NotImplementedError

    def resume(self, tag: int, out: Expansion) -> None:
        text = out.text_since(self.start)
        seen = Seen(self.after.seen)
        seen.is_blind = seen.is_blind or text is None
        if text is None or self.record(text, seen):
            out.resume(self.after.having_seen(seen), 0)

    def is_doubtful(self, text: Trail) -> bool:
        return self.reads_text


@final
@mypyc_attr(acyclic=True)
class _Number(_Item):
    def record(self, text: bytes, seen: Seen) -> bool:
        seen.numbers = with_word(seen.numbers, decimal_text(exact(read_value(text))))
        return True


@final
@mypyc_attr(acyclic=True)
class _String(_Item):
    def record(self, text: bytes, seen: Seen) -> bool:
        seen.strings = with_word(seen.strings, decode_string(text))
        return True


@final
@mypyc_attr(acyclic=True)
class _Container(_Item):
    def __init__(self, after: Recorder, start: int) -> None:
        super().__init__(after, start)
        self.reads_text = after.seen.is_blind or after.seen.containers is not None

    def record(self, text: bytes, seen: Seen) -> bool:
        item = seen.containers = _SeenContainer(read_value(text), seen.containers)
        earlier = item.before
        while earlier is not None and (earlier.hash != item.hash or earlier.value != item.value):
            earlier = earlier.before
        return earlier is None

    def is_doubtful(self, text: Trail) -> bool:
        """No repeat is possible once the item holds a string that no earlier one does."""
        item = text.text_since(self.start)
        if item is None or self.after.seen.is_blind or b"\\" in item:
            return True
        strings = item.split(b'"')[1::2]
        strings.reverse()  # keys recur, so the latest string is the likeliest to differ
        earlier = self.after.seen.containers
        while earlier is not None and not all(string in earlier.text for string in strings):
            earlier = earlier.before
        return earlier is not None
