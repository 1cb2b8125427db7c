"""A schema as a formula over sets of JSON values. Nodes are syntax; `normalise` gives them meaning."""

from __future__ import annotations

from typing import Any, Final, final

from handrail.engine.cache import new_id
from handrail.engine.joints import is_joint, keep, release
from handrail.engine.work import spend

_COMPLEMENT_WORK: Final = 5_000

NULL: Final = 1
TRUE: Final = 2
FALSE: Final = 4
INTEGER: Final = 8
FRACTION: Final = 16
STRING: Final = 32
ARRAY: Final = 64
OBJECT: Final = 128
CONSTANTS: Final = NULL | TRUE | FALSE
ALL_TYPES: Final = 255
TYPE_BITS: Final = {
    "null": NULL,
    "boolean": TRUE | FALSE,
    "integer": INTEGER,
    "number": INTEGER | FRACTION,
    "string": STRING,
    "array": ARRAY,
    "object": OBJECT,
}


class Node:
    def __init__(self) -> None:
        self.id = new_id()
        self.negated: Node | None = None
        self.conjunctions: dict[tuple[int, ...], Node] | None = None  # those whose newest member this is

    def operands(self) -> list[Node]:
        """The nodes applied to the same value as this one."""
        return []


@final
class Typed(Node):
    """Any value of these types. All schemas share these nodes."""

    def __init__(self, types: int) -> None:
        super().__init__()
        self.types = types


TYPED: Final = [Typed(types) for types in range(ALL_TYPES + 1)]
ANY_VALUE: Final = TYPED[ALL_TYPES]
NO_VALUE: Final = TYPED[0]
UNSURE: Final = Typed(0)
"""For what validators disagree on: no value is in it, nor in its negation."""


@final
class Subschema(Node):
    """The keywords that its draft knows, with subschemas as nodes. `parts` are those applied in place."""

    def __init__(self, source: dict[str, Any]) -> None:
        super().__init__()
        self.source = source
        self.keywords: dict[str, Any] = {}
        self.types = ALL_TYPES
        self.parts: list[Node] = []

    def operands(self) -> list[Node]:
        return self.parts

    def __del__(self) -> None:
        if is_joint(self.id):
            keep([*self.keywords.values(), *self.parts])
            self.keywords.clear()
            self.parts.clear()
            release()


@final
class Enumerated(Node):
    def __init__(self, members: list[Any]) -> None:
        super().__init__()
        self.members = members


class Combination(Node):
    def __init__(self, members: list[Node]) -> None:
        super().__init__()
        self.members = members

    def operands(self) -> list[Node]:
        return self.members


@final
class AllOf(Combination):
    pass


@final
class AnyOf(Combination):
    pass


@final
class OneOf(Combination):
    pass


@final
class Not(Combination):
    pass


@final
class Condition(Combination):
    """Its member, as a test: the keys that it requires do not fix the order of keys."""


def negation(node: Node) -> Node:
    if node is ANY_VALUE or node is NO_VALUE:
        return NO_VALUE if node is ANY_VALUE else ANY_VALUE
    if isinstance(node, Not):
        return node.members[0]
    if node is UNSURE:
        return node
    if node.negated is None:
        node.negated = Not([node])
    return node.negated


def conjunction(first: Node, second: Node) -> Node:
    """Interned, so that intersecting recursive schemas comes back to the same nodes."""
    if first is ANY_VALUE or second is NO_VALUE or first is second:
        return second
    if second is ANY_VALUE or first is NO_VALUE:
        return first
    if isinstance(first, Typed) and isinstance(second, Typed) and first.types and second.types:
        return TYPED[first.types & second.types]
    members: dict[int, Node] = {}
    for node in (first, second):
        for member in node.members if isinstance(node, AllOf) else [node]:
            members[member.id] = member
    spend(50 * len(members))
    for member in members.values():
        if isinstance(member, Not) and member.members[0].id in members:
            return NO_VALUE
    key = tuple(sorted(members))
    home = members[key[-1]]
    if home.conjunctions is None:
        home.conjunctions = {}
    found = home.conjunctions.get(key)
    if found is None:
        found = home.conjunctions[key] = AllOf(list(members.values()))
    return found


class Rule:
    """One alternative for arrays or for objects: a conjunction, closed under complement into several.

    For logic too large to multiply out, each list in `checks` has a rule that the value must also meet.
    They are tested when the value closes.
    """

    def __init__(self) -> None:
        self.checks: list[list[Rule]] = []

    def intersect(self, other: Rule) -> Rule:
        raise NotImplementedError

    def own_complement(self) -> list[Rule]:
        raise NotImplementedError

    def blank(self) -> Rule:
        """A new rule of the same kind that any value of that kind meets."""
        raise NotImplementedError

    def is_plainly_empty(self) -> bool:
        raise NotImplementedError

    def needed_with(self, other: Rule) -> list[tuple[Node, Node]]:
        """For each member that either rule needs, the nodes that the two apply to it."""
        raise NotImplementedError

    def witness_count(self) -> int:
        """How many conditions make the parser guess which member meets them."""
        raise NotImplementedError

    def complement(self) -> list[Rule]:
        spend(_COMPLEMENT_WORK)
        return self.own_complement() + [
            self.blank().checked([rule.complement() for rule in options]) for options in self.checks
        ]

    def checked(self, checks: list[list[Rule]]) -> Rule:
        extra = self.blank()
        extra.checks = checks
        return self.intersect(extra)
