"""Which items an array can still take, given how many it has and how many of them `contains` counted."""

from __future__ import annotations

from typing import final

from handrail.constraints.schema.arrays import ArrayRule
from handrail.constraints.schema.nodes import Node, conjunction, negation
from handrail.constraints.schema.policy import Sizer
from handrail.engine.expression import UNBOUNDED
from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import SEARCH_STATES

Counts = tuple[int, ...]


@final
class ArrayPlan:
    def __init__(self, rule: ArrayRule) -> None:
        self.rule = rule
        self.start: Counts = tuple([0 for _ in rule.contains])
        self.is_checked = bool(rule.checks) or rule.has_duplicate
        self.uniform_from = max([len(rule.prefix)] + [entry.start for entry in rule.contains])

    def can_close(self, index: int, counts: Counts) -> bool:
        return index >= self.rule.low and (not counts or self._has_enough(counts))

    def _has_enough(self, counts: Counts) -> bool:
        return all(count >= entry.low for count, entry in zip(counts, self.rule.contains, strict=True))

    def _items(self, index: int, counts: Counts, sizer: Sizer) -> list[tuple[Node, Counts]]:
        """The live kinds of next item, those that count for the most first."""
        if index >= self.rule.high:
            return []
        ways: list[tuple[Node, Counts]] = [(self.rule.node_at(index), ())]
        for count, entry in zip(counts, self.rule.contains, strict=True):
            is_capped = entry.high < UNBOUNDED and index >= entry.start
            spend(200 * len(ways))
            counted: list[tuple[Node, Counts]] = []
            if index >= entry.start and count < (entry.high if is_capped else entry.low):
                counted = [(conjunction(node, entry.node), done + (count + 1,)) for node, done in ways]
            passed = [
                (conjunction(node, negation(entry.node)) if is_capped else node, done) for node, done in ways
            ]
            ways = counted + [(node, done + (count,)) for node, done in passed]
        return [way for way in ways if sizer.size(way[0]) < UNBOUNDED]

    def outcomes(self, index: int, counts: Counts, sizer: Sizer) -> list[tuple[Node, Counts]]:
        """The kinds of next item after which the array can be finished."""
        ways = self._items(index, counts, sizer)
        return [way for way in ways if self.size(index + 1, way[1], sizer) < UNBOUNDED] if counts else ways

    def _item_size(self, node: Node, sizer: Sizer) -> int:
        size = sizer.size(node)
        if self.rule.is_unique and self.rule.low > 1 and size < UNBOUNDED:
            size = sizer.distinct_size(node, self.rule.low)
        return size + 1

    def size(self, index: int, counts: Counts, sizer: Sizer) -> int:
        """The size of a way to finish the array, or `UNBOUNDED` if there is none."""
        rule = self.rule
        if counts:
            return self._search(index, counts, sizer)
        size = 1
        for node in rule.prefix[index : rule.low]:
            size += self._item_size(node, sizer)
        repeated = rule.low - max(index, len(rule.prefix))
        if repeated > 0:
            size += repeated * self._item_size(rule.rest, sizer)
            if rule.is_unique and size < UNBOUNDED and sizer.distinct_count(rule.rest, repeated) < repeated:
                return UNBOUNDED
        return min(size, UNBOUNDED)

    def _search(self, start: int, start_counts: Counts, sizer: Sizer) -> int:
        trials = [(start, start_counts, 1)]
        seen: set[tuple[int, Counts]] = set()
        while trials:
            index, counts, size = trials.pop()
            if self.can_close(index, counts):
                return size
            for node, following in reversed(self._items(index, counts, sizer)):
                item_size = self._item_size(node, sizer)
                if index >= self.uniform_from and following == counts:
                    if self._has_enough(counts):  # the same item can pad the array to its length
                        return size + item_size * (self.rule.low - index)
                elif (index + 1, following) not in seen:
                    seen.add((index + 1, following))
                    trials.append((index + 1, following, size + item_size))
            if len(seen) > SEARCH_STATES:
                raise LimitError(f"an array's `contains` needs over {SEARCH_STATES:,} trials (SEARCH_STATES)")
        return UNBOUNDED
