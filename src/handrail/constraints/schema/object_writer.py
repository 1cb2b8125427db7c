"""The continuations inside an object."""

from __future__ import annotations

import json
from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.nodes import Node, conjunction
from handrail.constraints.schema.object_plans import ObjectPlan, Tally, indices
from handrail.constraints.schema.policy import Punctuation
from handrail.constraints.schema.writer import Container, ValueStart, Writer
from handrail.engine.analysis import is_open
from handrail.engine.cache import EMPTY_LIST
from handrail.engine.expression import UNBOUNDED
from handrail.engine.quoted_sets import Listed, unlisted
from handrail.engine.shelves import Shelves
from handrail.engine.spelling import spell
from handrail.engine.text import quoted_lexeme
from handrail.engine.threads import Continuation, Expansion
from handrail.engine.words import Words, with_word

_FEW_KEYS: Final = 60
_MEMO_ENTRIES: Final = 1024


def decode_string(body: bytes) -> str:
    """The text of a string's bytes, from after its opening quote through its closing one."""
    text: str = json.loads(b'"' + body) if b"\\" in body else body[:-1].decode()
    return text


@final
@mypyc_attr(acyclic=True)
class Offer:
    """What may come next: named keys, as a mask; other keys, by region; or the closing brace."""

    def __init__(self, names: int, regions: list[int], can_close: bool) -> None:
        self.names = names
        self.regions = regions
        self.can_close = can_close
        self.lexemes: tuple[Listed, ...] | None = None


@final
class ObjectWriter(Container):
    def __init__(self, writer: Writer, plan: ObjectPlan) -> None:
        super().__init__(writer, plan.rule)
        self.plan = plan
        rule = plan.rule
        # Whether each key stands alone: writing one changes nothing about the others.
        self.is_simple = not (rule.implies or rule.witnesses or rule.low) and rule.high == UNBOUNDED
        self._usable = -1
        self._gate = 0
        self._chains: list[list[int]] = EMPTY_LIST
        self._chain_masks: list[int] = EMPTY_LIST
        self._counts_matter = True
        self._offers: dict[object, Offer] = {}
        self._shelves = Shelves(plan.names)
        self._member_bound = -1
        self._bound = -1

    def is_checked(self) -> bool:
        if len(self.plan.rule.others) > 1 or self.plan.rule.witnesses:
            self.plan.regions()  # may find too many
        return self.plan.is_checked

    def open(self, then: Continuation, depth: int, out: Expansion) -> None:
        marks = self.writer.policy.punctuation(depth)
        out.emit(
            marks.open_object, Members(self, self.plan.start, self.plan.declared, False, then, depth, marks)
        )

    def _prepare(self) -> None:
        plan, rule, prover = self.plan, self.plan.rule, self.writer.prover
        if self.writer.policy.is_ordered and rule.ordered:
            self._gate = plan.mask(rule.ordered)
            chains = _key_chains(rule.orders, set(rule.ordered))
            self._chain_masks = [plan.mask(chain) for chain in chains]
            self._chains = [[plan.index(name) for name in chain] for chain in chains]
        self._counts_matter = rule.low > 0 or rule.high < UNBOUNDED or bool(rule.witnesses)
        for region in plan.regions():
            self._counts_matter = self._counts_matter or not is_open(region.keys)
        live = plan.every_name()
        for index, node in enumerate(plan.nodes):
            if not prover.is_live(node):
                live ^= 1 << index
        if rule.implies:
            live = sum([1 << index for index in indices(live) if not plan.with_implied(1 << index) & ~live])
        self._usable = live

    def offer(self, tally: Tally) -> Offer:
        if self._usable < 0:
            self._prepare()
        key: object = tally.used
        if self._counts_matter:
            key = (tally.used, tally.pending, tally.by_region)
        offer = self._offers.get(key)
        if offer is None:
            if len(self._offers) > _MEMO_ENTRIES:
                self._offers = {}
            offer = self._offers[key] = self._make_offer(tally)
        return offer

    def _make_offer(self, tally: Tally) -> Offer:
        plan, rule, prover = self.plan, self.plan.rule, self.writer.prover
        names = self._usable & ~tally.used
        for number, chain_mask in enumerate(self._chain_masks):
            if names & chain_mask:
                names &= ~(chain_mask ^ 1 << self._chains[number][(tally.used & chain_mask).bit_count()])
        regions: list[int] = EMPTY_LIST
        if not self._gate & ~tally.used:
            for number, region in enumerate(plan.regions()):
                if prover.is_live(region.node) and plan.spare(tally, number, 1):
                    regions = regions + [number]
        missing = tally.needed & ~tally.used
        if tally.pending or (rule.implies and rule.high < UNBOUNDED):
            names = sum([1 << index for index in indices(names) if self.named_values(tally, index)])
            regions = [number for number in regions if self.other_values(tally, number)]
        elif rule.high < UNBOUNDED and tally.count + missing.bit_count() >= rule.high:
            names, regions = names & missing, []
        return Offer(names, regions, not missing and not tally.pending and tally.count >= rule.low)

    def named_values(self, tally: Tally, index: int) -> list[tuple[Node, Tally]]:
        plan = self.plan
        after = plan.after_name(tally, index)
        return plan.outcomes(after, plan.nodes[index], plan.witnessed_by(index), self.writer.prover)

    def other_values(self, tally: Tally, number: int) -> list[tuple[Node, Tally]]:
        region = self.plan.regions()[number]
        return self.plan.outcomes(
            self.plan.after_other(tally, number), region.node, region.witnesses, self.writer.prover
        )

    def name_lexemes(self, offer: Offer) -> tuple[Listed, ...]:
        if offer.lexemes is None:
            offer.lexemes = self._shelves.offering(offer.names)
        return offer.lexemes

    def member_nodes(self) -> list[Node]:
        found = self.plan.nodes + [region.node for region in self.plan.regions()]
        for _, wanted in self.plan.rule.witnesses:
            found = list(dict.fromkeys(found + [conjunction(node, wanted) for node in found]))
        return found

    def member_bound(self) -> int:
        """Enough for any one more member."""
        if self._member_bound < 0:
            plan = self.plan
            keys = [len(spell(name, True)) for name in plan.names]
            keys += [plan.other_key_size(region) for region in plan.regions()]
            self._member_bound = max(keys + [0]) + 4 + self.largest_member()
        return self._member_bound

    def bound(self) -> int:
        """Enough for whatever the object still needs, at any point."""
        if self._bound < 0:
            rule = self.plan.rule
            if self.is_simple:
                self._bound = self.plan.size(self.plan.start, self.writer.sizer)
            else:
                forced = (
                    len(rule.required) + sum([len(needs) for _, needs in rule.implies]) + len(rule.witnesses)
                )
                self._bound = 1 + (forced + rule.low) * self.member_bound()
        return self._bound


def _key_chains(orders: list[list[str]], ordered: set[str]) -> list[list[str]]:
    """The required keys of each declared list, less any list that contradicts those before it."""
    chains: list[list[str]] = []
    for order in orders:
        chain = [name for name in order if name in ordered]
        if len(chain) > 1 and (not chains or _can_all_be_followed(chains + [chain])):
            chains.append(chain)
    return chains


def _can_all_be_followed(chains: list[list[str]]) -> bool:
    from graphlib import CycleError, TopologicalSorter

    sorter: TopologicalSorter[str] = TopologicalSorter()
    for chain in chains:
        for index in range(1, len(chain)):
            sorter.add(chain[index], chain[index - 1])
    try:
        sorter.prepare()
    except CycleError:
        return False
    return True


@final
@mypyc_attr(acyclic=True)
class Members(Continuation):
    """After the opening brace, or after a member's value.

    `taken` holds the named keys and the others seen. `is_blind` means that it lacks one, because a mask
    is being computed for many tokens at once.
    """

    def __init__(
        self,
        owner: ObjectWriter,
        tally: Tally,
        taken: list[Words],
        is_blind: bool,
        then: Continuation,
        depth: int,
        marks: Punctuation,
    ) -> None:
        super().__init__(then)
        self.owner = owner
        self.tally = tally
        self.taken = taken
        self.is_blind = is_blind
        self.then = then
        self.depth = depth
        self.marks = marks
        self._size = -1

    def resume(self, tag: int, out: Expansion) -> None:
        offer = self.owner.offer(self.tally)
        is_empty = self.tally.count == 0
        if offer.can_close:
            out.emit(self.marks.close_empty_object if is_empty else self.marks.close_object, self.then)
        if offer.names or offer.regions:
            out.emit(self.marks.first_key if is_empty else self.marks.next_key, _KeyStart(self, offer))

    def give_value(
        self, node: Node, tally: Tally, taken: list[Words], is_blind: bool, out: Expansion
    ) -> None:
        following = Members(self.owner, tally, taken, is_blind, self.then, self.depth, self.marks)
        out.emit(self.marks.colon, ValueStart(self.owner.writer, node, following, self.depth))

    def size_of(self, outcomes: list[tuple[Node, Tally]]) -> int:
        sizer = self.owner.writer.sizer
        return min(
            [1 + sizer.size(node) + self.owner.plan.size(tally, sizer) for node, tally in outcomes]
            + [UNBOUNDED]
        )

    def own_size(self, tag: int) -> int:
        if self._size < 0:
            self._size = self.owner.plan.size(self.tally, self.owner.writer.sizer)
        return self._size

    def own_bound(self) -> int:
        return self.bound_with(0)

    def bound_with(self, extra: int) -> int:
        owner = self.owner
        is_quick = owner.is_simple and len(owner.plan.rule.required) <= _FEW_KEYS
        return owner.writer.policy.stretched(
            extra + (self.own_size(0) if is_quick else owner.bound()), self.depth
        )


@mypyc_attr(acyclic=True)
class _InKey(Continuation):
    def __init__(self, members: Members) -> None:
        super().__init__(members.then)
        self.members = members

    def own_bound(self) -> int:
        return self.members.bound_with(self.members.owner.member_bound())


@final
@mypyc_attr(acyclic=True)
class _KeyStart(_InKey):
    """After a key's opening quote."""

    def __init__(self, members: Members, offer: Offer) -> None:
        super().__init__(members)
        self.offer = offer

    def resume(self, tag: int, out: Expansion) -> None:
        members, owner = self.members, self.members.owner
        if self.offer.names:
            named = _NamedKey(members)
            for lexeme in owner.name_lexemes(self.offer):
                out.emit(lexeme, named)
        for number in self.offer.regions:
            language = quoted_lexeme(owner.plan.regions()[number].keys)
            fresh = None if language is None else unlisted(language, members.taken)
            if fresh is not None:
                out.emit(fresh, _OtherKey(members, number))

    def own_size(self, tag: int) -> int:
        return self.members.own_size(0) + (4 if self.offer.can_close else -2)


@final
@mypyc_attr(acyclic=True)
class _NamedKey(_InKey):
    def resume(self, tag: int, out: Expansion) -> None:
        members, plan = self.members, self.members.owner.plan
        if members.tally.pending:
            for node, tally in members.owner.named_values(members.tally, tag):
                members.give_value(node, tally, members.taken, members.is_blind, out)
        else:
            members.give_value(
                plan.nodes[tag], plan.after_name(members.tally, tag), members.taken, members.is_blind, out
            )

    def own_size(self, tag: int) -> int:
        members, owner = self.members, self.members.owner
        if not owner.is_simple:
            return members.size_of(owner.named_values(members.tally, tag))
        node, sizer = owner.plan.nodes[tag], owner.writer.sizer
        settled = owner.plan.name_size(tag, node, sizer) if members.tally.needed >> tag & 1 else 0
        return 1 + sizer.size(node) + members.own_size(0) - settled

    def shortcut(self, tag: int) -> tuple[int, Continuation] | None:
        members, owner = self.members, self.members.owner
        if not owner.is_simple or members.tally.needed >> tag & 1:
            return None
        size = 1 + owner.writer.sizer.size(owner.plan.nodes[tag]) + (members.tally.count == 0)
        return owner.writer.policy.stretched(size, members.depth), members


@final
@mypyc_attr(acyclic=True)
class _OtherKey(_InKey):
    def __init__(self, members: Members, region: int) -> None:
        super().__init__(members)
        self.reads_text = members.is_blind
        self.region = region

    def resume(self, tag: int, out: Expansion) -> None:
        members, plan = self.members, self.members.owner.plan
        text = out.last_string()
        taken = members.taken if text is None else with_word(members.taken, decode_string(text))
        is_blind = members.is_blind or text is None
        if members.tally.pending:
            for node, tally in members.owner.other_values(members.tally, self.region):
                members.give_value(node, tally, taken, is_blind, out)
        else:
            tally = plan.after_other(members.tally, self.region)
            members.give_value(plan.regions()[self.region].node, tally, taken, is_blind, out)

    def own_size(self, tag: int) -> int:
        return self.members.size_of(self.members.owner.other_values(self.members.tally, self.region))
