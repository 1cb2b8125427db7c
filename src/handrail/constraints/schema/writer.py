"""The continuations that begin a value. Objects and arrays plug in as `Container`s."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.liveness import Catalogue, Prover
from handrail.constraints.schema.nodes import Node, Rule
from handrail.constraints.schema.policy import QUOTE_MARK
from handrail.constraints.schema.scalars import Scalars
from handrail.constraints.schema.validate import meets, read_value
from handrail.engine.expression import UNBOUNDED
from handrail.engine.threads import Continuation, Expansion, Fork
from handrail.errors import LimitError
from handrail.limits import OUTPUT_NESTING

_JOINT_SPACING: Final = 16


class Writer:
    """What the continuations of one schema share."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.policy = catalogue.policy
        self.prover = Prover(catalogue, False, {})
        self.sizer = Prover(catalogue, True, {})
        self.choices_by_node: dict[Node, Choices] = {}

    def container(self, rule: Rule) -> Container:
        raise NotImplementedError

    def choices(self, node: Node) -> Choices:
        found = self.choices_by_node.get(node)
        if found is None:
            catalogue = self.catalogue
            values = catalogue.normaliser.values(node)
            rules = values.arrays + values.objects
            containers = [self.container(rule) for rule in rules if self.prover.has_value(rule)]
            found = self.choices_by_node[node] = Choices(catalogue.scalars(node), containers)
        return found


class Container:
    """Writes the arrays or objects of one rule."""

    def __init__(self, writer: Writer, rule: Rule) -> None:
        self.writer = writer
        self.rule = rule

    def is_checked(self) -> bool:
        """Whether the whole value is tested as it closes."""
        raise NotImplementedError

    def member_nodes(self) -> list[Node]:
        """Every node that one of its members can be written by."""
        raise NotImplementedError

    def largest_member(self) -> int:
        sizes = [self.writer.sizer.size(node) for node in self.member_nodes()]
        return max([size for size in sizes if size < UNBOUNDED] + [0])

    def open(self, then: Continuation, depth: int, out: Expansion) -> None:
        raise NotImplementedError

    def begin(self, then: Continuation, depth: int, out: Expansion) -> None:
        if depth > OUTPUT_NESTING:
            raise LimitError(f"the output nests over {OUTPUT_NESTING:,} deep (OUTPUT_NESTING)")
        if depth % _JOINT_SPACING == 0:
            then = Fork([then], True)
        self.open(_Check(self, out.offset(), then) if self.is_checked() else then, depth, out)


@final
class Choices:
    """The live ways to write one node's value."""

    def __init__(self, scalars: Scalars, containers: list[Container]) -> None:
        self.scalars = scalars
        self.containers = containers

    def begin(self, then: Continuation, depth: int, out: Expansion) -> None:
        """`depth` is that of the container which holds the value."""
        for lexeme in self.scalars.bare:
            out.emit(lexeme, then)
        if self.scalars.quoted is not None:
            out.emit(QUOTE_MARK, _StringBody(self.scalars, then))
        self.begin_containers(then, depth, out)

    def begin_containers(self, then: Continuation, depth: int, out: Expansion) -> None:
        for container in self.containers:
            if out.is_ambiguous:
                out.gather(container, depth, _Opening(container, then, depth + 1))
            else:
                container.begin(then, depth + 1, out)


@final
@mypyc_attr(acyclic=True)
class _Opening(Continuation):
    """Branches that open the same container at the same place share one thread for it."""

    def __init__(self, container: Container, then: Continuation, depth: int) -> None:
        super().__init__(None)
        self.container = container
        self.then = then
        self.depth = depth

    def resume_together(self, group: list[Continuation], tag: int, out: Expansion) -> None:
        branches = list(dict.fromkeys([member.then for member in group if isinstance(member, _Opening)]))
        self.container.begin(Fork(branches) if len(branches) > 1 else self.then, self.depth, out)


@final
@mypyc_attr(acyclic=True)
class _StringBody(Continuation):
    def __init__(self, scalars: Scalars, then: Continuation) -> None:
        super().__init__(then)
        self.scalars = scalars
        self.then = then

    def resume(self, tag: int, out: Expansion) -> None:
        assert self.scalars.quoted is not None
        out.emit(self.scalars.quoted, self.then)

    def own_size(self, tag: int) -> int:
        return self.scalars.quoted_size()


@final
@mypyc_attr(acyclic=True)
class ValueStart(Continuation):
    def __init__(self, writer: Writer, node: Node, then: Continuation, depth: int) -> None:
        super().__init__(then)
        self.writer = writer
        self.node = node
        self.then = then
        self.depth = depth

    def resume(self, tag: int, out: Expansion) -> None:
        self.writer.choices(self.node).begin(self.then, self.depth, out)

    def own_size(self, tag: int) -> int:
        return self.writer.sizer.size(self.node)

    def own_bound(self) -> int:
        return self.writer.policy.stretched(self.own_size(0), self.depth)


@final
@mypyc_attr(acyclic=True)
class _Check(Continuation):
    def __init__(self, container: Container, start: int, then: Continuation) -> None:
        super().__init__(then)
        self.reads_text = True
        self.container = container
        self.start = start
        self.then = then
        self._last: tuple[bytes, bool] = (b"", False)  # many tokens close the value with the same text

    def resume(self, tag: int, out: Expansion) -> None:
        text = out.text_since(self.start)
        last = self._last
        if text is not None and text != last[0]:
            normaliser = self.container.writer.catalogue.normaliser
            last = self._last = (text, meets(normaliser, self.container.rule, read_value(text)))
        if text is None or last[1]:
            out.resume(self.then, 0)
