"""A schema as a part that the engine can run."""

from __future__ import annotations

from typing import final

from handrail.constraints.schema.array_writer import ArrayWriter
from handrail.constraints.schema.arrays import ArrayRule
from handrail.constraints.schema.liveness import Catalogue
from handrail.constraints.schema.nodes import Node, Rule
from handrail.constraints.schema.object_writer import ObjectWriter
from handrail.constraints.schema.objects import ObjectRule
from handrail.constraints.schema.writer import Container, Writer
from handrail.engine.expression import UNBOUNDED
from handrail.engine.threads import Continuation, Expansion, Part
from handrail.limits import SEARCH_STATES


@final
class _JsonWriter(Writer):
    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._containers: dict[Rule, Container] = {}

    def release(self) -> None:
        self._containers = {}
        self.choices_by_node = {}

    def container(self, rule: Rule) -> Container:
        found = self._containers.get(rule)
        if found is None:
            if isinstance(rule, ArrayRule):
                found = ArrayWriter(self, self.catalogue.array_plan(rule))
            else:
                found = ObjectWriter(self, self.catalogue.object_plan(rule))
            self._containers[rule] = found
        return found


@final
class JsonPart(Part):
    def __init__(self, catalogue: Catalogue, root: Node) -> None:
        super().__init__()
        self.writer = _JsonWriter(catalogue)
        self.root = root

    def __del__(self) -> None:
        self.writer.release()  # cuts the cycles, so that a schema is freed at once and not by the collector

    def is_live(self) -> bool:
        return self.writer.prover.is_live(self.root)

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        self.writer.choices(self.root).begin(then, 0, out)

    def size(self) -> int:
        return self.writer.sizer.size(self.root)

    def bound(self) -> int:
        return self.writer.policy.stretched(self.size(), 0)

    def is_exact(self) -> bool:
        """Visits every node that an output can reach, so it does all the work that is otherwise lazy."""
        pending, seen = [self.root], {self.root}
        for node in pending:
            for container in self.writer.choices(node).containers:
                rule = container.rule
                members = container.member_nodes()
                if (
                    container.is_checked()
                    or not self._looks_ahead(rule, members)
                    or len(seen) > SEARCH_STATES
                ):
                    return False
                pending += [member for member in dict.fromkeys(members) if member not in seen]
                seen.update(members)
        return True

    def _looks_ahead(self, rule: Rule, members: list[Node]) -> bool:
        """Whether the rule's plan knows exactly what can still be finished."""
        if isinstance(rule, ObjectRule):
            return not (rule.implies and rule.low and rule.high < UNBOUNDED)
        if not isinstance(rule, ArrayRule) or not rule.is_unique or rule.high <= 1:
            return True
        if rule.contains or (rule.prefix and rule.low > 1):
            return False
        return not any(self.writer.choices(member).containers for member in members)
