"""Gives each node its normal form, on demand, by intersection and complement."""

from __future__ import annotations

from typing import Any, Final, final

from handrail.constraints.schema import nodes
from handrail.constraints.schema.arrays import EVERY_ARRAY, read_array
from handrail.constraints.schema.nodes import (
    ANY_VALUE,
    NO_VALUE,
    UNSURE,
    AllOf,
    AnyOf,
    Condition,
    Enumerated,
    Node,
    Not,
    OneOf,
    Rule,
    Subschema,
    Typed,
    conjunction,
)
from handrail.constraints.schema.numbers import intersect_numbers, read_numbers, subtract_numbers
from handrail.constraints.schema.objects import EVERY_OBJECT, ObjectRule, read_object
from handrail.constraints.schema.strings import EVERY_STRING, NO_STRING, Strings, read_strings
from handrail.constraints.schema.values import (
    EVERY_VALUE,
    NO_RULES,
    OF_TYPES,
    Values,
    discriminator,
    enumerated,
    unite,
)
from handrail.engine.work import spend

ALTERNATIVES: Final = 24
"""How far one rule is multiplied out. Past this, the rest is checked when the value closes."""
_FEW_BRANCHES: Final = 2
_WITNESSES: Final = 5
_PROBE_DEPTH: Final = 40
_PROBE_WORK: Final = 1_500
_NO_VALUES: Final = OF_TYPES[0]
_NUMBER_KEYWORDS: Final = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


@final
class Given(Node):
    """A node whose normal form is known."""

    def __init__(self, values: Values) -> None:
        super().__init__()
        self.values = values


class _Reentered(Exception):
    """A probe came back to a node that is being normalised."""


@final
class Normaliser:
    def __init__(self) -> None:
        self._known: dict[Node, Values] = {}

    def values(self, node: Node) -> Values:
        if isinstance(node, Typed):
            return OF_TYPES[node.types]
        return self._known.get(node) or _Pass(self._known).values(node)


@final
class _Pass:
    """One call's work. Only finished results are shared, so threads can normalise side by side."""

    def __init__(self, known: dict[Node, Values]) -> None:
        self._known = known
        self._active: list[Node] = []

    def values(self, node: Node) -> Values:
        if isinstance(node, Typed):
            return OF_TYPES[node.types]
        found = self._known.get(node)
        if found is None:
            if node in self._active:
                raise _Reentered
            self._active.append(node)
            found = self._known[node] = self._compute(node)
            self._active.pop()
        return found

    def _compute(self, node: Node) -> Values:
        if isinstance(node, Subschema):
            return self._narrow(self._local(node), node.parts)
        if isinstance(node, Enumerated):
            return enumerated(node.members)
        if isinstance(node, Given):
            return node.values
        if isinstance(node, AnyOf | OneOf) and (listed := _listed(node)) is not None:
            return enumerated(listed)
        if isinstance(node, AnyOf):
            return unite([self.values(member) for member in node.members])
        if isinstance(node, Condition):
            found = self.values(node.members[0])
            loose: list[Rule] = [rule.unordered() for rule in found.objects if isinstance(rule, ObjectRule)]
            return Values(found.constants, found.numbers, found.strings, found.arrays, loose)
        return self._narrow(EVERY_VALUE, [node] if isinstance(node, Not | OneOf) else node.operands())

    def _local(self, node: Subschema) -> Values:
        keywords, plain = node.keywords, OF_TYPES[node.types]
        if not keywords:
            return plain
        numbers = plain.numbers
        if numbers and any(name in keywords for name in _NUMBER_KEYWORDS):
            numbers = read_numbers(keywords, not node.types & nodes.FRACTION)
        strings = read_strings(keywords) if node.types & nodes.STRING else NO_STRING
        arrays = _unless_empty(read_array(keywords)) if plain.arrays else NO_RULES
        objects = _unless_empty(read_object(keywords, self._names(keywords))) if plain.objects else NO_RULES
        return Values(plain.constants, numbers, strings, arrays, objects)

    def _names(self, keywords: dict[str, Any]) -> Strings:
        return self.values(keywords["propertyNames"]).strings if "propertyNames" in keywords else EVERY_STRING

    def _narrow(self, values: Values, parts: list[Node]) -> Values:
        """Complements come last, when the most is known and so the least of them survives."""
        pending, seen = parts[::-1], set(parts)
        complements: list[Node] = []
        while pending:
            part = pending.pop()
            if isinstance(part, Not) or (isinstance(part, OneOf) and _listed(part) is None):
                complements.append(part)
            elif _has_complement(part) and (values is not EVERY_VALUE or pending or complements):
                values = self._intersect(values, self._local(part)) if isinstance(part, Subschema) else values
                inner = [operand for operand in reversed(part.operands()) if operand not in seen]
                pending += inner
                seen.update(inner)
            else:
                values = _NO_VALUES if part is UNSURE else self._intersect(values, self.values(part))
        for part in complements:
            if isinstance(part, Not):
                values = self._exclude(values, part.members[0])
            elif isinstance(part, OneOf):
                values = self._exactly_one(values, [self.values(member) for member in part.members])
        return values

    def _exactly_one(self, values: Values, branches: list[Values]) -> Values:
        inside = [self._intersect(values, branch) for branch in branches]
        key = discriminator(inside) if len(branches) > _FEW_BRANCHES else None
        listed = [branch.marks(key) for branch in inside]
        unlisted = [index for index, members in enumerate(listed) if members is None]
        holders: dict[object, list[int]] = {}  # so that many branches are not compared pair by pair
        for index, members in enumerate(listed):
            for member in members or []:
                holders.setdefault(member, []).append(index)
        found: list[Values] = []
        for index, members in enumerate(listed):
            sharing = [other for member in members or [] for other in holders[member]]
            rivals = range(len(branches)) if members is None else sorted(set(unlisted + sharing))
            others = unite([branches[other] for other in rivals if other != index])
            found.append(self._subtract(inside[index], others))
        return unite(found)

    def _exclude(self, values: Values, node: Node) -> Values:
        if isinstance(node, AllOf):  # De Morgan, so that only the document's own nodes are ever complemented
            return unite([self._exclude(values, member) for member in node.members])
        if isinstance(node, Not):
            return self._narrow(values, node.members)
        return _NO_VALUES if node is UNSURE else self._subtract(values, self.values(node))

    def _intersect(self, first: Values, second: Values) -> Values:
        if first is EVERY_VALUE or second is EVERY_VALUE:
            return second if first is EVERY_VALUE else first
        return Values(
            first.constants & second.constants,
            intersect_numbers(first.numbers, second.numbers),
            first.strings.intersect(second.strings),
            self._product(first.arrays, second.arrays),
            self._product(first.objects, second.objects),
        )

    def _subtract(self, kept: Values, removed: Values) -> Values:
        return Values(
            kept.constants & ~removed.constants,
            subtract_numbers(kept.numbers, removed.numbers) if kept.numbers else kept.numbers,
            kept.strings.without(removed.strings),
            [piece for rule in kept.arrays for piece in self._remainder(rule, removed.arrays)],
            [piece for rule in kept.objects for piece in self._remainder(rule, removed.objects)],
        )

    def _product(self, first: list[Rule], second: list[Rule]) -> list[Rule]:
        if not first or not second:
            return NO_RULES
        most = max(ALTERNATIVES, len(first), len(second))
        found: list[Rule] = []
        for left in first:
            for right in second:
                if left is right or right is EVERY_OBJECT or right is EVERY_ARRAY:
                    found.append(left)
                elif left is EVERY_OBJECT or left is EVERY_ARRAY:
                    found.append(right)
                elif not self._are_disjoint(left, right):
                    rule = left.intersect(right)
                    if not rule.is_plainly_empty():
                        found.append(rule if rule.witness_count() <= _WITNESSES else left.checked([[right]]))
            if len(found) > most:
                return [rule.checked([second]) for rule in first]
        return found

    def _remainder(self, rule: Rule, removed: list[Rule]) -> list[Rule]:
        pieces = [rule]
        for other in removed:
            if other is rule:
                return NO_RULES
            if not self._are_disjoint(rule, other):
                outside = other.complement()
                clear = [piece for piece in pieces if piece is not rule and self._are_disjoint(piece, other)]
                spend(5 * len(pieces) * len(clear))
                touched = [piece for piece in pieces if piece not in clear]
                cut = self._product(touched, outside)
                if len(pieces) > 1 and len(clear) + len(cut) > ALTERNATIVES:
                    cut = [piece.checked([outside]) for piece in touched]
                pieces = clear + cut
        return pieces

    def _are_disjoint(self, first: Rule, second: Rule) -> bool:
        """True only if they are: some member that one of them needs can have no value."""
        pairs = first.needed_with(second)
        for left, right in pairs:
            if left is NO_VALUE or right is NO_VALUE:
                return True
        return any(left is not right and self._clash(left, right) for left, right in pairs)

    def _clash(self, left: Node, right: Node) -> bool:
        is_plain = (left is ANY_VALUE and not isinstance(right, Not)) or right is ANY_VALUE
        depth = len(self._active)
        if is_plain or depth > _PROBE_DEPTH or left is UNSURE or right is UNSURE:
            return False
        spend(_PROBE_WORK)
        try:
            first, second = self._known.get(left), self._known.get(right)
            if first is not None and second is not None and first.has_only_strings():
                return first.strings.intersect(second.strings).is_empty()
            if isinstance(left, Subschema) and isinstance(right, Subschema):
                self.values(left)  # known for the next pair, as in a long oneOf
                self.values(right)
            return self.values(conjunction(left, right)).is_empty()
        except _Reentered:
            del self._active[depth:]
            return False


def _listed(node: Node) -> list[Any] | None:
    """The values of an `anyOf` or `oneOf` that only lists them, as `enum` would."""
    listed: list[Any] = []
    for branch in node.operands():
        if not isinstance(branch, Enumerated):
            return None
        listed += branch.members
    is_distinct = isinstance(node, AnyOf) or len(
        {item for item in listed if isinstance(item, str | int)}
    ) == len(listed)
    return listed if is_distinct else None


def _unless_empty(rule: Rule) -> list[Rule]:
    return NO_RULES if rule.is_plainly_empty() else [rule]


def _has_complement(node: Node) -> bool:
    """Whether it is a conjunction with a `not` or `oneOf` among its own parts."""
    return isinstance(node, Subschema | AllOf) and any(
        isinstance(part, Not | OneOf) for part in node.operands()
    )
