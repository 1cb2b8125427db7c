"""Decides which nodes have a value, and how short one is. Recursion makes this a least fixed point."""

from __future__ import annotations

from typing import Final, final

from handrail.constraints.schema.array_plans import ArrayPlan
from handrail.constraints.schema.arrays import ArrayRule
from handrail.constraints.schema.nodes import NO_VALUE, Node, Rule, Typed
from handrail.constraints.schema.normalise import Normaliser
from handrail.constraints.schema.object_plans import ObjectPlan
from handrail.constraints.schema.objects import ObjectRule
from handrail.constraints.schema.policy import Policy, Sizer
from handrail.constraints.schema.scalars import Scalars, has_scalar
from handrail.engine.expression import UNBOUNDED
from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import SEARCH_STATES

_ATTEMPT_WORK: Final = 1_000


@final
class Catalogue:
    """One schema's plans under one policy, each made on first use."""

    def __init__(self, normaliser: Normaliser, policy: Policy) -> None:
        self.normaliser = normaliser
        self.policy = policy
        self._objects: dict[Rule, ObjectPlan] = {}
        self._arrays: dict[Rule, ArrayPlan] = {}
        self._scalars: dict[Node, Scalars] = {}

    def object_plan(self, rule: Rule) -> ObjectPlan:
        plan = self._objects.get(rule)
        if plan is None:
            assert isinstance(rule, ObjectRule)
            plan = self._objects[rule] = ObjectPlan(rule, self.policy)
        return plan

    def array_plan(self, rule: Rule) -> ArrayPlan:
        plan = self._arrays.get(rule)
        if plan is None:
            assert isinstance(rule, ArrayRule)
            plan = self._arrays[rule] = ArrayPlan(rule)
        return plan

    def scalars(self, node: Node) -> Scalars:
        scalars = self._scalars.get(node)
        if scalars is None:
            scalars = self._scalars[node] = Scalars(self.normaliser.values(node), self.policy)
        return scalars

    def container_size(self, rule: Rule, sizer: Sizer) -> int:
        if isinstance(rule, ArrayRule):
            array = self.array_plan(rule)
            return 1 + array.size(0, array.start, sizer)
        if isinstance(rule, ObjectRule) and not (rule.required or rule.low or rule.witnesses):
            return 2
        plan = self.object_plan(rule)
        return 1 + plan.size(plan.start, sizer)


class Prover(Sizer):
    def __init__(self, catalogue: Catalogue, measures: bool, sizes: dict[Node, int]) -> None:
        super().__init__(measures)
        self.catalogue = catalogue
        self.sizes = sizes

    def size(self, node: Node) -> int:
        if not self.measures and isinstance(node, Typed) and self.catalogue.policy.ban is None:
            return 1 if node.types else UNBOUNDED
        size = self.sizes.get(node)
        return self.unsettled_size(node) if size is None else size

    def unsettled_size(self, node: Node) -> int:
        return _Proof(self.catalogue, self.measures, self.sizes).settle(node)

    def is_live(self, node: Node) -> bool:
        return self.size(node) < UNBOUNDED

    def has_value(self, rule: Rule) -> bool:
        return self.catalogue.container_size(rule, self) < UNBOUNDED

    def distinct_count(self, node: Node, limit: int) -> int:
        values = self.catalogue.normaliser.values(node)
        return (
            limit if values.arrays or values.objects else self.catalogue.scalars(node).distinct_count(limit)
        )

    def distinct_size(self, node: Node, rivals: int) -> int:
        return (
            max(self.size(node), self.catalogue.scalars(node).distinct_size(rivals)) if self.measures else 1
        )


@final
class _Proof(Prover):
    """A worklist in place of recursion. A node not yet settled counts as empty, and is noted."""

    def __init__(self, catalogue: Catalogue, measures: bool, sizes: dict[Node, int]) -> None:
        super().__init__(catalogue, measures, sizes)
        self._asked: list[Node] = []

    def unsettled_size(self, node: Node) -> int:
        if node is not NO_VALUE:
            self._asked.append(node)
        return UNBOUNDED

    def _attempt(self, node: Node) -> int:
        catalogue = self.catalogue
        values = catalogue.normaliser.values(node)
        if not self.measures and has_scalar(values, catalogue.policy):
            return 1
        size = catalogue.scalars(node).size() if self.measures else UNBOUNDED
        for rule in values.arrays + values.objects:
            size = min(size, catalogue.container_size(rule, self))
            if size < UNBOUNDED and not self.measures:
                return 1
        return size

    def settle(self, root: Node) -> int:
        stack = [root]
        stacked = {root}
        waiting: dict[Node, list[Node]] = {root: []}  # for each node met, those that asked about it
        while stack:
            node = stack[-1]
            spend(_ATTEMPT_WORK)
            self._asked = []
            size = self._attempt(node)
            unmet = [asked for asked in self._asked if asked not in waiting]
            if size >= UNBOUNDED or (self.measures and unmet):
                for asked in self._asked:
                    if asked not in waiting:
                        waiting[asked] = []
                        stack.append(asked)
                        stacked.add(asked)
                    waiting[asked].append(node)
                if len(waiting) > 10 * SEARCH_STATES:
                    raise LimitError(
                        f"the schema's logic needs over {10 * SEARCH_STATES:,} states (SEARCH_STATES)"
                    )
                if unmet:
                    continue
            stacked.discard(stack.pop())
            if size < UNBOUNDED:
                self.sizes[node] = size
                if node is root:
                    return size
                for asker in waiting[node]:
                    if asker not in stacked and asker not in self.sizes:
                        stack.append(asker)
                        stacked.add(asker)
        for node in waiting:
            self.sizes.setdefault(node, UNBOUNDED)
        return UNBOUNDED
