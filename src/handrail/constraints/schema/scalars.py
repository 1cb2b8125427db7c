"""The lexemes for a node's nulls, booleans, numbers and strings."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema import nodes
from handrail.constraints.schema.number_spelling import CANONICAL, spell_numbers
from handrail.constraints.schema.policy import Policy, distinct_string_size
from handrail.constraints.schema.values import Values
from handrail.engine.analysis import count_up_to
from handrail.engine.cache import new_id
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import both
from handrail.engine.quoted_sets import EVERY_WORD, Listed
from handrail.engine.text import quoted_lexeme, text_lexeme
from handrail.engine.words import one_of

CONSTANT_NAMES: Final = {nodes.NULL: "null", nodes.TRUE: "true", nodes.FALSE: "false"}
CONSTANT_LEXEMES: Final[list[Lexeme | None]] = [
    text_lexeme(one_of([name for bit, name in CONSTANT_NAMES.items() if bits & bit]))
    for bits in range(nodes.CONSTANTS + 1)
]


def has_scalar(values: Values, policy: Policy) -> bool:
    """Decided without building a lexeme, where that can be done."""
    if policy.ban is None:
        if values.constants or any(not rule.avoided for rule in values.numbers):
            return True
        if not values.numbers:
            words = values.strings.words
            return values.strings.sure().is_live() if words is None else bool(words)
    scalars = Scalars(values, policy)
    return bool(scalars.bare) or scalars.quoted is not None


@final
@mypyc_attr(acyclic=True)
class Scalars:
    """`bare` begin where the value does; `quoted` begins after the opening quote."""

    def __init__(self, values: Values, policy: Policy) -> None:
        self.constants = values.constants
        if policy.ban is not None:
            self.constants &= sum([bit for bit, name in CONSTANT_NAMES.items() if policy.permits(name)])
        self.numbers = policy.clean(spell_numbers(values.numbers)) if values.numbers else NOTHING
        self.bare = [
            lexeme
            for lexeme in (CONSTANT_LEXEMES[self.constants], text_lexeme(self.numbers))
            if lexeme is not None
        ]
        words = values.strings.words
        self._words = words if words is None or policy.ban is None else list(filter(policy.permits, words))
        self._strings = policy.clean(values.strings.sure()) if words is None else None
        self._quoted_size = -1
        self.quoted: Lexeme | None = None
        if self._strings is not None:
            self.quoted = quoted_lexeme(self._strings)
        elif self._words:
            self.quoted = Listed(self._words, 0, len(self._words), 0, EVERY_WORD, False, new_id())

    def strings(self) -> Expression:
        if self._strings is None:
            self._strings = one_of(self._words or [])
        return self._strings

    def quoted_size(self) -> int:
        if self._quoted_size < 0:
            endings = [] if self.quoted is None else self.quoted.endings()
            self._quoted_size = min([len(data) for data, _ in endings] + [UNBOUNDED])
        return self._quoted_size

    def size(self) -> int:
        return min(
            [self.quoted_size() + 1] + [len(lexeme.endings()[0][0]) for lexeme in self.bare] + [UNBOUNDED]
        )

    def distinct_count(self, limit: int) -> int:
        count = self.constants.bit_count() + count_up_to(self.strings(), limit)
        if count < limit and self.numbers is not NOTHING:
            count += count_up_to(both([self.numbers, CANONICAL]), limit)
        return min(count, limit)

    def distinct_size(self, rivals: int) -> int:
        number = 0 if self.numbers is NOTHING else self.numbers.shortest() + len(str(rivals)) + 120
        return max(5, number, 2 + distinct_string_size(self.strings(), rivals))
