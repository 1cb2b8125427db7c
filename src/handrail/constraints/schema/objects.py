"""Sets of objects."""

from __future__ import annotations

from typing import Any, Final, final

from handrail.constraints.regex_syntax import parse_ecma_search
from handrail.constraints.schema.nodes import ANY_VALUE, NO_VALUE, UNSURE, Node, Rule, conjunction, negation
from handrail.constraints.schema.strings import EVERY_STRING, Strings
from handrail.engine.cache import EMPTY_LIST
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, either, negate, without
from handrail.engine.words import one_of
from handrail.engine.work import spend

KeyRule = tuple[Expression, Node]
"""A language of keys, and a node for their values."""


@final
class ObjectRule(Rule):
    """`properties` has the whole rule for each named key; `others` apply to every key not named.

    For each of `witnesses`, some key must match it and have such a value. A key in `implies` needs those
    it lists. `ordered` are the required keys that follow each of `orders`, the declared lists.
    """

    def __init__(self) -> None:
        super().__init__()
        self.properties: dict[str, Node] = {}
        self.others: list[KeyRule] = EMPTY_LIST
        self.required: list[str] = EMPTY_LIST
        self.witnesses: list[KeyRule] = EMPTY_LIST
        self.implies: list[tuple[str, list[str]]] = EMPTY_LIST
        self.low = 0
        self.high = UNBOUNDED
        self.ordered: list[str] = EMPTY_LIST
        self.orders: list[list[str]] = EMPTY_LIST

    def blank(self) -> Rule:
        return ObjectRule()

    def node_for(self, key: str) -> Node:
        return self.properties.get(key) or _matching(self.others, key)

    def name(self, keys: list[str]) -> None:
        for key in keys:
            if key not in self.properties:
                self.properties[key] = _matching(self.others, key)

    def intersect(self, other: Rule) -> Rule:
        assert isinstance(other, ObjectRule)
        rule = ObjectRule()
        rule.properties = self.properties.copy()
        for key, node in other.properties.items():
            rule.properties[key] = conjunction(self.node_for(key), node)
        if other.others:
            for key, node in self.properties.items():
                if key not in other.properties:
                    rule.properties[key] = conjunction(node, _matching(other.others, key))
        rule.others = _joined(self.others, other.others)
        rule.required = _joined(self.required, other.required)
        rule.witnesses = _joined(self.witnesses, other.witnesses)
        rule.implies = self.implies + [entry for entry in other.implies if entry not in self.implies]
        rule.low, rule.high = max(self.low, other.low), min(self.high, other.high)
        rule.ordered = _joined(self.ordered, other.ordered)
        rule.orders = self.orders + [order for order in other.orders if order not in self.orders]
        rule.checks = self.checks + other.checks
        spend(rule.weight())
        return rule

    def weight(self) -> int:
        """The work of going through it once."""
        lists = len(self.others) + len(self.required) + len(self.witnesses) + len(self.checks)
        return 600 + 25 * (len(self.properties) + lists) + 3 * (len(self.implies) + len(self.orders)) ** 2

    def unordered(self) -> ObjectRule:
        rule = self.intersect(EVERY_OBJECT)
        assert isinstance(rule, ObjectRule)
        rule.ordered = []
        return rule

    def own_complement(self) -> list[Rule]:
        rules: list[Rule] = [with_keys({key: NO_VALUE}, []) for key in self.required]
        for key, node in self.properties.items():
            if node is not ANY_VALUE:
                rules.append(with_keys({key: negation(node)}, [key]))
        for key, needs in self.implies:
            rules += [with_keys({key: ANY_VALUE, need: NO_VALUE}, [key]) for need in needs if need != key]
        for keys, node in self.others:
            if node is not ANY_VALUE:
                rule = ObjectRule()
                rule.witnesses = [(without(keys, one_of(list(self.properties))), negation(node))]
                rules.append(rule)
        rules += [for_keys(keys, negation(node)) for keys, node in self.witnesses]
        for low, high in ((0, self.low - 1), (self.high + 1, UNBOUNDED)):
            if low <= high:
                rule = ObjectRule()
                rule.low, rule.high = low, high
                rules.append(rule)
        spend(600 * len(rules))
        return rules

    def is_plainly_empty(self) -> bool:
        if max(self.low, len(self.required)) > self.high:
            return True
        if self.witnesses and (ANYTHING, NO_VALUE) in self.others:
            usable = [key for key, node in self.properties.items() if node is not NO_VALUE]
            return any(not any(keys.matches(key) for key in usable) for keys, _ in self.witnesses)
        return False

    def needed_with(self, other: Rule) -> list[tuple[Node, Node]]:
        assert isinstance(other, ObjectRule)
        spend(60 * (1 + len(self.required) + len(other.required)))
        return [(self.node_for(key), other.node_for(key)) for key in other.required + self.required]

    def witness_count(self) -> int:
        return len([node for _, node in self.witnesses if node is not ANY_VALUE])


EVERY_OBJECT: Final = ObjectRule()


def _joined(first: list[Any], second: list[Any]) -> list[Any]:
    return list(dict.fromkeys(first + second)) if first and second else first or second


def _matching(rules: list[KeyRule], key: str) -> Node:
    spend(20 * len(rules))
    found: Node = ANY_VALUE
    for keys, node in rules:
        if keys is ANYTHING or keys.matches(key):
            found = conjunction(found, node)
    return found


def with_keys(properties: dict[str, Node], required: list[str]) -> ObjectRule:
    rule = ObjectRule()
    rule.properties, rule.required = properties, required
    return rule


def for_keys(keys: Expression, node: Node) -> ObjectRule:
    rule = ObjectRule()
    rule.others = [(keys, node)]
    return rule


def read_object(keywords: dict[str, Any], names: Strings) -> ObjectRule:
    """`names` is the meaning of `propertyNames`."""
    rule = ObjectRule()
    declared: dict[str, Node] = keywords.get("properties") or {}
    for_all: list[KeyRule] = []
    if "patternProperties" in keywords:
        for_all = [
            (parse_ecma_search(pattern), node) for pattern, node in keywords["patternProperties"].items()
        ]
    if "additionalProperties" in keywords:
        unmatched = negate(either([keys for keys, _ in for_all])) if for_all else ANYTHING
        rule.others = [(unmatched, keywords["additionalProperties"])]
    if names is not EVERY_STRING:
        for_all.append((negate(names.possible()), NO_VALUE))
        if names.has_doubt():
            for_all.append((without(names.possible(), names.sure()), UNSURE))
    if for_all:
        rule.others = for_all + rule.others
        rule.properties = {key: conjunction(node, _matching(for_all, key)) for key, node in declared.items()}
    else:
        rule.properties = declared.copy()
    if len(declared) > 1:
        rule.orders = [list(declared)]
    if "required" in keywords:
        rule.ordered = rule.required = list(dict.fromkeys(keywords["required"]))
        rule.name(rule.required)
    if "dependentRequired" in keywords:
        rule.implies = keywords["dependentRequired"]
        for key, needs in rule.implies:
            rule.name([key] + needs)
    rule.low, rule.high = keywords.get("minProperties", 0), keywords.get("maxProperties", UNBOUNDED)
    return rule
