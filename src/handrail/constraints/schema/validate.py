"""Tests a finished value against a rule, for the few conditions that are decided as a value closes."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any, Final

from handrail.constraints.schema.arrays import ArrayRule
from handrail.constraints.schema.json_text import nests_over
from handrail.constraints.schema.nodes import Node, Rule, negation
from handrail.constraints.schema.normalise import Normaliser
from handrail.constraints.schema.numbers import exact
from handrail.constraints.schema.objects import ObjectRule
from handrail.constraints.schema.values import canonical, constant_bit
from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import CHECKED_NESTING

_TEST_WORK: Final = 150
_DECODER: Final = json.JSONDecoder(parse_float=Decimal)


def read_value(data: bytes) -> Any:
    if nests_over(data, CHECKED_NESTING):
        raise LimitError(f"a value that is checked whole nests over {CHECKED_NESTING} deep (CHECKED_NESTING)")
    return _DECODER.decode(data.decode())


def _is_in(normaliser: Normaliser, node: Node, value: Any) -> bool:
    spend(_TEST_WORK)
    values = normaliser.values(node)
    if isinstance(value, str):
        return values.strings.has(value)
    if constant_bit(value):
        return values.constants & constant_bit(value) != 0
    if isinstance(value, list | dict):
        rules = values.arrays if isinstance(value, list) else values.objects
        return any(meets(normaliser, rule, value) for rule in rules)
    is_whole = isinstance(value, int)
    return any(rule.has(exact(value)) and (is_whole or not rule.is_integer) for rule in values.numbers)


def _array_meets(normaliser: Normaliser, rule: ArrayRule, items: list[Any]) -> bool:
    if not rule.low <= len(items) <= rule.high:
        return False
    if not all(_is_in(normaliser, rule.node_at(index), item) for index, item in enumerate(items)):
        return False
    for entry in rule.contains:
        counted = items[entry.start :]
        if sum([_is_in(normaliser, entry.node, item) for item in counted]) < entry.low:
            return False
        if len(counted) > entry.high:
            outside = sum([_is_in(normaliser, negation(entry.node), item) for item in counted])
            if len(counted) - outside > entry.high:
                return False
    if rule.is_unique or rule.has_duplicate:
        return (len({canonical(item, []) for item in items}) == len(items)) == rule.is_unique
    return True


def _object_meets(normaliser: Normaliser, rule: ObjectRule, members: dict[str, Any]) -> bool:
    return (
        rule.low <= len(members) <= rule.high
        and all(key in members for key in rule.required)
        and all(need in members for key, needs in rule.implies if key in members for need in needs)
        and all(_is_in(normaliser, rule.node_for(key), item) for key, item in members.items())
        and all(
            any(keys.matches(key) and _is_in(normaliser, node, item) for key, item in members.items())
            for keys, node in rule.witnesses
        )
    )


def meets(normaliser: Normaliser, rule: Rule, value: Any) -> bool:
    spend(_TEST_WORK)
    if isinstance(rule, ArrayRule) and not _array_meets(normaliser, rule, value):
        return False
    if isinstance(rule, ObjectRule) and not _object_meets(normaliser, rule, value):
        return False
    return all(any(meets(normaliser, option, value) for option in options) for options in rule.checks)
