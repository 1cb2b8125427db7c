"""`unevaluatedProperties` and `unevaluatedItems`, rewritten as plain logic.

What a keyword evaluates counts only if the branch it stands in holds. So each key or item is either
evaluated by a branch that holds, or meets the keyword's own schema.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any, Final

from handrail.constraints.regex_syntax import parse_ecma_search
from handrail.constraints.schema import nodes
from handrail.constraints.schema.arrays import from_index
from handrail.constraints.schema.nodes import (
    ANY_VALUE,
    AllOf,
    AnyOf,
    Condition,
    Node,
    Not,
    Subschema,
    conjunction,
)
from handrail.constraints.schema.normalise import Given
from handrail.constraints.schema.objects import for_keys
from handrail.constraints.schema.values import EVERY_VALUE, Values
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, both, either, without
from handrail.engine.words import one_of
from handrail.errors import LimitError
from handrail.limits import EVALUATING_BRANCHES

_MOST_CONTAINS: Final = 8


def _too_many() -> LimitError:
    return LimitError(f"it depends on over {EVALUATING_BRANCHES:,} branches (EVALUATING_BRANCHES)")


def _applied(root: Subschema) -> list[tuple[Node, Subschema]]:
    """The subschemas applied in place, each with the condition under which its annotations count."""
    found: list[tuple[Node, Subschema]] = []
    pending: list[tuple[Node, Node]] = [(ANY_VALUE, part) for part in root.parts]
    seen: set[tuple[Node, Node]] = set()
    while pending:
        entry = pending.pop()
        condition, node = entry
        if entry in seen or isinstance(node, Not | Rewritten):
            continue
        seen.add(entry)
        if len(seen) > EVALUATING_BRANCHES:
            raise _too_many()
        if isinstance(node, Subschema):
            found.append((condition, node))
        for member in node.operands():
            is_certain = isinstance(node, Subschema | AllOf | Condition)
            pending.append((condition if is_certain else conjunction(condition, Condition([member])), member))
    return [(ANY_VALUE, root)] + found


class Rewritten(nodes.Combination):
    """What one of these keywords means. It holds if its one member does, and evaluates nothing itself."""


def _evaluated_keys(node: Subschema, root: Subschema) -> Expression:
    keywords = node.keywords
    if "additionalProperties" in keywords or (node is not root and "unevaluatedProperties" in keywords):
        return ANYTHING
    patterns = [parse_ecma_search(pattern) for pattern in keywords.get("patternProperties", ())]
    return either(patterns + [one_of(list(keywords.get("properties", ())))])


def _with(arrays: list[nodes.Rule], objects: list[nodes.Rule]) -> Node:
    return Given(Values(EVERY_VALUE.constants, EVERY_VALUE.numbers, EVERY_VALUE.strings, arrays, objects))


def rewrite_properties(root: Subschema) -> Node:
    regions: list[tuple[Expression, list[Node]]] = [(ANYTHING, [])]
    for condition, node in _applied(root):
        keys = _evaluated_keys(node, root)
        if keys is NOTHING:
            continue
        following: list[tuple[Expression, list[Node]]] = []
        for region, conditions in regions:
            inside = both([region, keys])
            following.append((without(region, keys) if inside.is_live() else region, conditions))
            if condition is not ANY_VALUE:
                following.append((inside, conditions + [condition]))
        regions = [(region, conditions) for region, conditions in following if region.is_live()]
        if len(regions) > EVALUATING_BRANCHES:
            raise _too_many()
    rest: Node = root.keywords["unevaluatedProperties"]
    clauses: list[Node] = [
        AnyOf([_with(EVERY_VALUE.arrays, [for_keys(region, rest)])] + conditions)
        for region, conditions in regions
    ]
    return Rewritten([AllOf(clauses)])


def _evaluated_length(keywords: dict[str, Any], is_root: bool) -> int:
    if "items" in keywords or (not is_root and "unevaluatedItems" in keywords):
        return UNBOUNDED
    return len(keywords.get("prefixItems", ()))


def rewrite_items(root: Subschema) -> Node:
    applied = _applied(root)
    lengths = [(condition, _evaluated_length(node.keywords, node is root)) for condition, node in applied]
    certain = max([length for condition, length in lengths if condition is ANY_VALUE])
    lengths = [(ANY_VALUE, certain)] + [
        (condition, length) for condition, length in lengths if length > certain
    ]
    counted = [
        (condition, node.keywords["contains"]) for condition, node in applied if "evaluates" in node.keywords
    ]
    if len(counted) > _MOST_CONTAINS or len(lengths) << len(counted) > EVALUATING_BRANCHES:
        raise _too_many()
    options: list[Node] = []
    for condition, length in lengths:
        if length == UNBOUNDED:
            options.append(condition)
            continue
        for size in range(len(counted) + 1):
            for chosen in combinations(counted, size):
                rest = AnyOf([root.keywords["unevaluatedItems"]] + [node for _, node in chosen])
                limited = _with([from_index(length, rest)], EVERY_VALUE.objects)
                options.append(AllOf([limited, condition] + [holds for holds, _ in chosen]))
    return Rewritten([AnyOf(options)])
