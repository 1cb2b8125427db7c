"""The normal form of a schema: for each JSON type, a union of rules."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, Final, final

from handrail.constraints.schema import nodes
from handrail.constraints.schema.arrays import EVERY_ARRAY, ArrayRule
from handrail.constraints.schema.nodes import NO_VALUE, AllOf, Enumerated, Node, Rule, Subschema
from handrail.constraints.schema.numbers import EVERY_INTEGER, EVERY_NUMBER, NumberRule, exact, only
from handrail.constraints.schema.objects import EVERY_OBJECT, ObjectRule, with_keys
from handrail.constraints.schema.strings import (
    EVERY_STRING,
    NO_STRING,
    Strings,
    listed_strings,
    unite_strings,
)
from handrail.engine.operators import ANYTHING
from handrail.engine.work import spend

_MEMBER_WORK: Final = 2_000  # of a listed array or object, which a parser thread of its own will follow
NO_RULES: Final[list[Rule]] = []
_TAG_SEARCH: Final = 16
NO_NUMBERS: Final[list[NumberRule]] = []


@final
class Values:
    """`constants` has the bits of null, true and false. No list here is changed once it is made."""

    def __init__(
        self,
        constants: int,
        numbers: list[NumberRule],
        strings: Strings,
        arrays: list[Rule],
        objects: list[Rule],
    ) -> None:
        self.constants = constants
        self.numbers = numbers
        self.strings = strings
        self.arrays = arrays
        self.objects = objects

    def has_only_strings(self) -> bool:
        return not (self.constants or self.numbers or self.arrays or self.objects)

    def marks(self, key: str | None) -> list[object] | None:
        """Its strings and numbers, and what its objects hold under `key`, if all of these are listed.

        Two sets with no mark in common have no value in common.
        """
        words = self.strings.words
        if words is None or self.strings.has_doubt() or self.constants or self.arrays:
            return None
        if any(rule.low is None or rule.low != rule.high for rule in self.numbers):
            return None
        found: list[object] = [*words, *[rule.low for rule in self.numbers]]
        for rule in self.objects:
            tags = None if key is None else _tags(rule, key)
            if tags is None:
                return None
            found += [(tag,) for tag in tags]
        return found

    def is_empty(self) -> bool:
        """True only if it is; an empty set may go unnoticed."""
        return self.has_only_strings() and self.strings.is_empty()


def _tags(rule: Rule, key: str) -> list[object] | None:
    """The strings or whole numbers that a required key is confined to by `const` or `enum`."""
    assert isinstance(rule, ObjectRule)
    pending = [rule.properties[key]] if key in rule.required else []
    for node in pending:
        if isinstance(node, Enumerated) and all(isinstance(member, str | int) for member in node.members):
            return node.members
        if isinstance(node, Subschema | AllOf) and len(pending) < _TAG_SEARCH:
            pending += node.operands()
    return None


def discriminator(branches: list[Values]) -> str | None:
    """The key that has the most tags among these objects."""
    tags: dict[str, set[object]] = {}
    for rule in [rule for branch in branches for rule in branch.objects]:
        assert isinstance(rule, ObjectRule)
        for key in rule.required[:_TAG_SEARCH]:
            tags.setdefault(key, set()).update(_tags(rule, key) or [])
    return max(tags, key=lambda key: len(tags[key]), default=None)


def _of_types(types: int) -> Values:
    numbers = (
        [EVERY_NUMBER] if types & nodes.FRACTION else [EVERY_INTEGER] if types & nodes.INTEGER else NO_NUMBERS
    )
    return Values(
        types & nodes.CONSTANTS,
        numbers,
        EVERY_STRING if types & nodes.STRING else NO_STRING,
        [EVERY_ARRAY] if types & nodes.ARRAY else NO_RULES,
        [EVERY_OBJECT] if types & nodes.OBJECT else NO_RULES,
    )


OF_TYPES: Final = [_of_types(types) for types in range(nodes.ALL_TYPES + 1)]
EVERY_VALUE: Final = OF_TYPES[nodes.ALL_TYPES]


def only_object(rule: Rule) -> Values:
    return Values(0, NO_NUMBERS, NO_STRING, NO_RULES, [rule])


def unite(sets: list[Values]) -> Values:
    if len(sets) == 1:
        return sets[0]
    constants = 0
    numbers: dict[NumberRule, None] = {}
    arrays: dict[Rule, None] = {}
    objects: dict[Rule, None] = {}
    for values in sets:
        spend(150 + 20 * (len(values.numbers) + len(values.arrays) + len(values.objects)))
        constants |= values.constants
        numbers.update(dict.fromkeys(values.numbers))
        arrays.update(dict.fromkeys(values.arrays))
        objects.update(dict.fromkeys(values.objects))
    return Values(
        constants,
        [EVERY_NUMBER] if EVERY_NUMBER in numbers else list(numbers),
        unite_strings([values.strings for values in sets]),
        [EVERY_ARRAY] if EVERY_ARRAY in arrays else list(arrays),
        [EVERY_OBJECT] if EVERY_OBJECT in objects else list(objects),
    )


def constant_bit(value: object) -> int:
    """The bit of null, true or false; 0 for any other value."""
    return (
        nodes.NULL if value is None else nodes.TRUE if value is True else nodes.FALSE if value is False else 0
    )


def enumerated(members: list[Any]) -> Values:
    constants = 0
    numbers: list[NumberRule] = []
    words: list[str] = []
    arrays: list[Rule] = []
    objects: list[Rule] = []
    for member in members:
        if isinstance(member, str):
            words.append(member)
        elif constant_bit(member):
            constants |= constant_bit(member)
        elif isinstance(member, list):
            spend(_MEMBER_WORK * (1 + len(member)))
            array = ArrayRule(len(member), len(member))
            array.prefix = [Enumerated([item]) for item in member]
            arrays.append(array)
        elif isinstance(member, dict):
            spend(_MEMBER_WORK * (1 + len(member)))
            properties: dict[str, Node] = {key: Enumerated([item]) for key, item in member.items()}
            rule = with_keys(properties, list(member))
            rule.others = [(ANYTHING, NO_VALUE)]
            objects.append(rule)
        else:
            numbers.append(only(exact(member)))
    return Values(constants, numbers, listed_strings(words), arrays, objects)


def canonical(value: Any, strings: list[str]) -> str:
    """A text that is equal for values that JSON Schema calls equal. Its keys and strings go to `strings`."""
    if isinstance(value, str):
        strings.append(value)
        return repr(value)
    if isinstance(value, list):
        return f"[{','.join([canonical(item, strings) for item in value])}]"
    if isinstance(value, dict):
        members = [f"{canonical(key, strings)}:{canonical(item, strings)}" for key, item in value.items()]
        return f"{{{','.join(sorted(members))}}}"
    return str(exact(value) if isinstance(value, Decimal) else value)
