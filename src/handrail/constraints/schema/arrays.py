"""Sets of arrays."""

from __future__ import annotations

from typing import Any, Final, final

from handrail.constraints.schema.nodes import ANY_VALUE, Node, Rule, conjunction, negation
from handrail.engine.cache import EMPTY_LIST
from handrail.engine.expression import UNBOUNDED
from handrail.engine.work import spend


@final
class Contains:
    """Of the items from index `start` on, `low` to `high` are in `node`."""

    def __init__(self, start: int, node: Node, low: int, high: int) -> None:
        self.start = start
        self.node = node
        self.low = low
        self.high = high


@final
class ArrayRule(Rule):
    def __init__(self, low: int = 0, high: int = UNBOUNDED) -> None:
        super().__init__()
        self.prefix: list[Node] = EMPTY_LIST
        self.rest: Node = ANY_VALUE
        self.low = low
        self.high = high
        self.contains: list[Contains] = EMPTY_LIST
        self.is_unique = False
        self.has_duplicate = False

    def blank(self) -> Rule:
        return ArrayRule()

    def node_at(self, index: int) -> Node:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def intersect(self, other: Rule) -> Rule:
        assert isinstance(other, ArrayRule)
        rule = ArrayRule(max(self.low, other.low), min(self.high, other.high))
        length = max(len(self.prefix), len(other.prefix))
        rule.prefix = [conjunction(self.node_at(index), other.node_at(index)) for index in range(length)]
        rule.rest = conjunction(self.rest, other.rest)
        rule.contains = self.contains + [entry for entry in other.contains if entry not in self.contains]
        rule.is_unique = self.is_unique or other.is_unique
        rule.has_duplicate = self.has_duplicate or other.has_duplicate
        rule.checks = self.checks + other.checks
        spend(400 + 25 * (length + len(rule.contains) + len(rule.checks)))
        return rule

    def own_complement(self) -> list[Rule]:
        rules: list[Rule] = [ArrayRule(low, high) for low, high in _outside(self.low, self.high)]
        for index, node in enumerate(self.prefix):
            if node is not ANY_VALUE:
                spend(400 + 10 * index)
                rule = ArrayRule(index + 1)
                rule.prefix = [ANY_VALUE if place < index else negation(node) for place in range(index + 1)]
                rules.append(rule)
        if self.rest is not ANY_VALUE:
            rules.append(_counting(Contains(len(self.prefix), negation(self.rest), 1, UNBOUNDED)))
        for entry in self.contains:
            for low, high in _outside(entry.low, entry.high):
                rules.append(_counting(Contains(entry.start, entry.node, low, high)))
        if self.is_unique:
            rule = ArrayRule(2)
            rule.has_duplicate = True
            rules.append(rule)
        if self.has_duplicate:
            rule = ArrayRule()
            rule.is_unique = True
            rules.append(rule)
        return rules

    def is_plainly_empty(self) -> bool:
        if self.low > self.high or (self.is_unique and self.has_duplicate):
            return True
        return any(entry.low > min(entry.high, max(self.high - entry.start, 0)) for entry in self.contains)

    def needed_with(self, other: Rule) -> list[tuple[Node, Node]]:
        assert isinstance(other, ArrayRule)
        length = min(max(self.low, other.low), max(len(self.prefix), len(other.prefix)) + 1)
        spend(60 * (1 + length))
        pairs = [(self.node_at(index), other.node_at(index)) for index in range(length)]
        for counting, limiting in ((self, other), (other, self)):
            for entry in counting.contains:
                if entry.low > 0 and entry.start >= len(limiting.prefix):
                    pairs.append((limiting.rest, entry.node))
        return pairs

    def witness_count(self) -> int:
        return len(self.contains)


EVERY_ARRAY: Final = ArrayRule()


def _outside(low: int, high: int) -> list[tuple[int, int]]:
    return [(first, last) for first, last in ((0, low - 1), (high + 1, UNBOUNDED)) if first <= last]


def from_index(start: int, node: Node) -> ArrayRule:
    rule = ArrayRule()
    rule.prefix = [ANY_VALUE for _ in range(start)]
    rule.rest = node
    return rule


def _counting(entry: Contains) -> ArrayRule:
    if entry.high == 0 and entry.low == 0:
        return from_index(entry.start, negation(entry.node))
    rule = ArrayRule()
    rule.contains = [entry]
    return rule


def read_array(keywords: dict[str, Any]) -> Rule:
    rule = ArrayRule(keywords.get("minItems", 0), keywords.get("maxItems", UNBOUNDED))
    rule.prefix = keywords.get("prefixItems") or []
    rule.rest = keywords.get("items", ANY_VALUE)
    rule.is_unique = keywords.get("uniqueItems", False)
    if "contains" not in keywords:
        return rule
    low, high = keywords.get("minContains", 1), keywords.get("maxContains", UNBOUNDED)
    return rule.intersect(_counting(Contains(0, keywords["contains"], low, high)))
