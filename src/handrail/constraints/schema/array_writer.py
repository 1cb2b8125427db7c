"""The continuations inside an array."""

from __future__ import annotations

from typing import final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.array_plans import ArrayPlan, Counts
from handrail.constraints.schema.nodes import Node, conjunction, negation
from handrail.constraints.schema.policy import Punctuation
from handrail.constraints.schema.unique import NOTHING_SEEN, Recorder, Seen, begin_unseen
from handrail.constraints.schema.writer import Container, Writer
from handrail.engine.expression import UNBOUNDED
from handrail.engine.threads import Continuation, Expansion


@final
class ArrayWriter(Container):
    def __init__(self, writer: Writer, plan: ArrayPlan) -> None:
        super().__init__(writer, plan.rule)
        self.plan = plan
        self._bound = -1

    def is_checked(self) -> bool:
        return self.plan.is_checked

    def open(self, then: Continuation, depth: int, out: Expansion) -> None:
        marks = self.writer.policy.punctuation(depth)
        out.emit(marks.open_array, Items(self, 0, self.plan.start, NOTHING_SEEN, then, depth, marks))

    def member_nodes(self) -> list[Node]:
        rule = self.plan.rule
        found = rule.prefix[: rule.high] + ([rule.rest] if rule.high > len(rule.prefix) else [])
        for entry in rule.contains:
            sides = [entry.node] if entry.high == UNBOUNDED else [entry.node, negation(entry.node)]
            found += [conjunction(node, side) for node in found for side in sides]
        return found

    def bound(self, index: int) -> int:
        """Enough for any one more item, and then for whatever the array still needs."""
        plan, rule, sizer = self.plan, self.plan.rule, self.writer.sizer
        if self._bound < 0:
            counted = (
                plan.uniform_from + rule.low + sum([entry.low for entry in rule.contains])
                if rule.contains
                else 0
            )
            self._bound = plan.size(0, plan.start, sizer) + (counted + 1) * (self.largest_member() + 1)
        node = rule.node_at(index)
        return self._bound + (
            sizer.distinct_size(node, index) if rule.is_unique and sizer.is_live(node) else 0
        )


@final
@mypyc_attr(acyclic=True)
class Items(Recorder):
    """After the opening bracket, or after an item; `index` counts the items so far."""

    def __init__(
        self,
        owner: ArrayWriter,
        index: int,
        counts: Counts,
        seen: Seen,
        then: Continuation,
        depth: int,
        marks: Punctuation,
    ) -> None:
        super().__init__(then, seen)
        self.owner = owner
        self.index = index
        self.counts = counts
        self.then = then
        self.depth = depth
        self.marks = marks

    def having_seen(self, seen: Seen) -> Continuation:
        return Items(self.owner, self.index, self.counts, seen, self.then, self.depth, self.marks)

    def resume(self, tag: int, out: Expansion) -> None:
        plan, prover, marks = self.owner.plan, self.owner.writer.prover, self.marks
        if plan.can_close(self.index, self.counts):
            out.emit(marks.close_array if self.index else marks.close_empty_array, self.then)
        if self.counts:
            for node, counts in plan.outcomes(self.index, self.counts, prover):
                self._offer_item(node, counts, out)
        elif self.index < plan.rule.high and prover.is_live(plan.rule.node_at(self.index)):
            self._offer_item(plan.rule.node_at(self.index), self.counts, out)

    def _offer_item(self, node: Node, counts: Counts, out: Expansion) -> None:
        start = _ItemStart(self, node, counts)
        rule = self.owner.plan.rule
        if rule.is_unique and self.owner.writer.prover.distinct_count(node, self.index + 1) <= self.index:
            # Where it cannot close either, the comma stays: the mask has already let the last item end.
            if self.seen.is_blind or not self.owner.plan.can_close(self.index, self.counts):
                start.reads_text = self.seen.is_blind or not start.has_way_on()
            elif not start.has_way_on():
                return
        out.emit(self.marks.next_item if self.index else self.marks.first_item, start)

    def after_item(self, counts: Counts) -> Items:
        plan, rule = self.owner.plan, self.owner.plan.rule
        is_settled = self.index >= max(1, rule.low, plan.uniform_from) and rule.high == UNBOUNDED
        if is_settled and not rule.is_unique and (not counts or counts == self.counts):
            return self
        return Items(self.owner, self.index + 1, counts, self.seen, self.then, self.depth, self.marks)

    def own_size(self, tag: int) -> int:
        return self.owner.plan.size(self.index, self.counts, self.owner.writer.sizer)

    def own_bound(self) -> int:
        return self.bound_for(self)

    def bound_for(self, way: Continuation) -> int:
        """The bytes of this continuation's way on, or of that of its next item."""
        owner, rule = self.owner, self.owner.plan.rule
        is_quick = not (rule.is_unique or rule.contains or rule.prefix)
        return owner.writer.policy.stretched(
            way.own_size(0) if is_quick else owner.bound(self.index), self.depth
        )


@final
@mypyc_attr(acyclic=True)
class _ItemStart(Continuation):
    def __init__(self, items: Items, node: Node, counts: Counts) -> None:
        super().__init__(items.then)
        self.items = items
        self.node = node
        self.counts = counts

    def resume(self, tag: int, out: Expansion) -> None:
        items = self.items
        choices = items.owner.writer.choices(self.node)
        if items.owner.plan.rule.is_unique:
            begin_unseen(choices, items.after_item(self.counts), items.index, items.depth, out)
        else:
            choices.begin(items.after_item(self.counts), items.depth, out)

    def has_way_on(self) -> bool:
        trial = Expansion(None)
        self.resume(0, trial)
        return bool(trial.threads)

    def own_size(self, tag: int) -> int:
        owner = self.items.owner
        sizer = owner.writer.sizer
        return sizer.size(self.node) + owner.plan.size(self.items.index + 1, self.counts, sizer)

    def own_bound(self) -> int:
        return self.items.bound_for(self)
