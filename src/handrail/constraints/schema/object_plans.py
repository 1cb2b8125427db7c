"""Which keys an object can still take, given those it has."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.schema.nodes import ANY_VALUE, NO_VALUE, Node, conjunction
from handrail.constraints.schema.objects import ObjectRule
from handrail.constraints.schema.policy import Policy, Sizer, distinct_string_size
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, both, either, without
from handrail.engine.quoted_sets import spare_count
from handrail.engine.spelling import spell
from handrail.engine.words import Words, all_words, is_text
from handrail.engine.work import WorkSpent, spend
from handrail.errors import LimitError
from handrail.limits import SEARCH_STATES

_REGIONS: Final = 64
_PUNCTUATION: Final = 4  # a comma, two quotes and a colon
_NO_COUNTS: Final[tuple[int, ...]] = ()


def indices(mask: int) -> list[int]:
    found: list[int] = []
    if mask.bit_length() > 60:
        spend(10 * mask.bit_length())
        return [index for index, digit in enumerate(reversed(bin(mask))) if digit == "1"]
    index = 0
    while mask:
        if mask & 1:
            found.append(index)
        mask >>= 1
        index += 1
    return found


@final
class Region:
    """Undeclared keys that all take the same values and count for the same `witnesses`, a bit mask."""

    def __init__(self, keys: Expression, node: Node, witnesses: int, is_covered: bool) -> None:
        self.keys = keys
        self.node = node
        self.witnesses = witnesses
        self.is_covered = is_covered  # some keyword speaks of these keys


@final
@mypyc_attr(acyclic=True)
class Tally:
    """Bit masks of the named keys written and needed, and of the witnesses still lacking."""

    def __init__(self, used: int, needed: int, pending: int, count: int, by_region: tuple[int, ...]) -> None:
        self.used = used
        self.needed = needed
        self.pending = pending
        self.count = count
        self.by_region = by_region

    def in_region(self, region: int) -> int:
        return self.by_region[region] if region < len(self.by_region) else 0


@final
class ObjectPlan:
    """A rule with its named keys numbered in sorted order, and its other keys cut into regions."""

    def __init__(self, rule: ObjectRule, policy: Policy) -> None:
        self.rule = rule
        self.policy = policy
        self.names = names = sorted(rule.properties)
        self.nodes = [
            rule.properties[name] if is_text(name) and policy.permits(name) else NO_VALUE for name in names
        ]
        self.declared: list[Words] = [all_words(names)] if names else []
        self.is_checked = bool(rule.checks)
        self._index = {name: index for index, name in enumerate(names)}
        self._implied = self._close_implications()
        self._regions: list[Region] | None = None
        self.start = Tally(
            0, self.with_implied(self.mask(rule.required)), (1 << len(rule.witnesses)) - 1, 0, _NO_COUNTS
        )

    def index(self, name: str) -> int:
        return self._index[name]

    def mask(self, names: list[str]) -> int:
        mask = 0
        for name in names:
            mask |= 1 << self._index[name]
        return mask

    def _close_implications(self) -> dict[int, int]:
        direct: dict[int, int] = {}
        for name, needs in self.rule.implies:
            direct[self._index[name]] = direct.get(self._index[name], 0) | self.mask(needs)
        closed: dict[int, int] = {}
        for index in direct:
            reached, fresh = 0, 1 << index
            while fresh:
                reached |= fresh
                for member in indices(fresh):
                    fresh |= direct.get(member, 0)
                fresh &= ~reached
            closed[index] = reached
        return closed

    def with_implied(self, mask: int) -> int:
        if self._implied:
            for index in indices(mask):
                mask |= self._implied.get(index, 0)
        return mask

    def regions(self) -> list[Region]:
        if self._regions is None:
            try:
                regions = self._cut_regions()
            except WorkSpent:
                raise
            except LimitError:
                self.is_checked = True
                regions = [Region(ANYTHING, ANY_VALUE, self.start.pending, True)]
            takes_uncovered = self.policy.takes_undeclared_keys or not self.names
            self._regions = [
                Region(self.policy.clean(region.keys), region.node, region.witnesses, True)
                for region in regions
                if region.is_covered or takes_uncovered
            ]
        return self._regions

    def _cut_regions(self) -> list[Region]:
        regions = [Region(ANYTHING, ANY_VALUE, 0, False)]
        others = self.rule.others
        for number, (keys, node) in enumerate(others + self.rule.witnesses):
            bit = 0 if number < len(others) else 1 << (number - len(others))
            following: list[Region] = []
            for region in regions:
                inside = both([region.keys, keys])
                if not inside.is_live():
                    following.append(region)
                    continue
                outside = without(region.keys, keys)
                if outside.is_live():
                    following.append(Region(outside, region.node, region.witnesses, region.is_covered))
                else:
                    inside = region.keys
                value = region.node if bit else conjunction(region.node, node)
                if value is not NO_VALUE:
                    following.append(
                        Region(inside, value, region.witnesses | bit, region.is_covered or not bit)
                    )
            regions = _merged(following)
            if len(regions) > _REGIONS:
                raise LimitError("too many overlapping patterns")
        return regions

    def spare(self, tally: Tally, region: int, wanted: int) -> int:
        """How many more keys the region has, up to `wanted`."""
        taken = tally.in_region(region)
        return spare_count(self.regions()[region].keys, self.declared, taken + wanted) - taken

    def witnessed_by(self, index: int) -> int:
        name = self.names[index]
        return sum([1 << bit for bit, (keys, _) in enumerate(self.rule.witnesses) if keys.matches(name)])

    def after_name(self, tally: Tally, index: int) -> Tally:
        needed = tally.needed | self._implied.get(index, 0) if self._implied else tally.needed
        return Tally(tally.used | 1 << index, needed, tally.pending, tally.count + 1, tally.by_region)

    def after_other(self, tally: Tally, region: int) -> Tally:
        counts = tuple([tally.in_region(other) + (other == region) for other in range(len(self.regions()))])
        return Tally(tally.used, tally.needed, tally.pending, tally.count + 1, counts)

    def outcomes(self, after: Tally, node: Node, witnesses: int, sizer: Sizer) -> list[tuple[Node, Tally]]:
        """The live ways to give a key its value: one for each set of witnesses that the value provides."""
        ways = [(node, after.pending)]
        for bit in indices(witnesses & after.pending):
            wanted = self.rule.witnesses[bit][1]
            provided = [(conjunction(value, wanted), pending & ~(1 << bit)) for value, pending in ways]
            ways = provided if wanted is ANY_VALUE else provided + ways
        tallies = [
            (value, Tally(after.used, after.needed, left, after.count, after.by_region))
            for value, left in ways
        ]
        return [
            way for way in tallies if sizer.size(way[0]) < UNBOUNDED and self.size(way[1], sizer) < UNBOUNDED
        ]

    def name_size(self, index: int, node: Node, sizer: Sizer) -> int:
        text = len(spell(self.names[index], True)) if sizer.measures else 0
        return text + _PUNCTUATION + sizer.size(node)

    def other_key_size(self, region: Region) -> int:
        return distinct_string_size(region.keys, len(self.names) + self.rule.low + len(self.rule.witnesses))

    def other_size(self, region: Region, node: Node, sizer: Sizer) -> int:
        return (self.other_key_size(region) if sizer.measures else 0) + _PUNCTUATION + sizer.size(node)

    def size(self, tally: Tally, sizer: Sizer) -> int:
        """The size of a way to finish the object, or `UNBOUNDED` if there is none."""
        if not tally.pending:
            return self._size_with(tally, {}, [], sizer)
        if self._size_with(tally, {}, [], sizer) >= UNBOUNDED:
            return UNBOUNDED
        bits = indices(tally.pending)
        if not all(self._placements(tally, bit, {}, [], sizer) for bit in bits):
            return UNBOUNDED
        trials: list[tuple[int, dict[int, Node], list[tuple[int, Node]]]] = [(0, {}, [])]
        for _ in range(SEARCH_STATES):
            if not trials:
                return UNBOUNDED
            placed, named, fresh = trials.pop()
            size = self._size_with(tally, named, fresh, sizer)
            if size < UNBOUNDED:
                if placed == len(bits):
                    return size
                placements = self._placements(tally, bits[placed], named, fresh, sizer)
                trials += [(placed + 1, keys, others) for keys, others in reversed(placements)]
        raise LimitError(f"an object's negated rules need over {SEARCH_STATES:,} trials (SEARCH_STATES)")

    def _placements(
        self, tally: Tally, bit: int, named: dict[int, Node], fresh: list[tuple[int, Node]], sizer: Sizer
    ) -> list[tuple[dict[int, Node], list[tuple[int, Node]]]]:
        """The ways to add one witness to the named and the undeclared keys that are planned so far."""
        keys, wanted = self.rule.witnesses[bit]
        found: list[tuple[dict[int, Node], list[tuple[int, Node]]]] = []
        for index in indices(tally.needed & ~tally.used) + indices(
            ~(tally.needed | tally.used) & self.every_name()
        ):
            if keys.matches(self.names[index]):
                node = conjunction(named.get(index, self.nodes[index]), wanted)
                if sizer.size(node) < UNBOUNDED:
                    found.append(({**named, index: node}, fresh))
        regions = self.regions()
        for place, (number, value) in enumerate(
            fresh + [(number, region.node) for number, region in enumerate(regions)]
        ):
            if regions[number].witnesses >> bit & 1:
                node = conjunction(value, wanted)
                if sizer.size(node) < UNBOUNDED:
                    found.append((named, fresh[:place] + [(number, node)] + fresh[place + 1 :]))
        return found

    def every_name(self) -> int:
        return (1 << len(self.names)) - 1

    def _size_with(
        self, tally: Tally, named: dict[int, Node], fresh: list[tuple[int, Node]], sizer: Sizer
    ) -> int:
        planned = tally.needed
        for index in named:
            planned |= self.with_implied(1 << index)
        missing = indices(planned & ~tally.used)
        count = tally.count + len(missing) + len(fresh)
        if count > self.rule.high:
            return UNBOUNDED
        spend(200 + 50 * len(missing))
        size = 1
        for index in missing:
            size += self.name_size(index, named.get(index, self.nodes[index]), sizer)
        for number, node in fresh:
            size += self.other_size(self.regions()[number], node, sizer)
            wanted = [other for other, _ in fresh].count(number)
            if self.spare(tally, number, wanted) < wanted:
                return UNBOUNDED
        if count < self.rule.low:
            size += self._filling(tally, planned | tally.used, [number for number, _ in fresh], count, sizer)
        return min(size, UNBOUNDED)

    def _filling(self, tally: Tally, taken: int, fresh: list[int], count: int, sizer: Sizer) -> int:
        """The size of enough further keys for `minProperties`, smallest first."""
        options = [
            (self.name_size(i, self.nodes[i], sizer), i, -1) for i in indices(~taken & self.every_name())
        ]
        options += [
            (self.other_size(region, region.node, sizer), -1, i) for i, region in enumerate(self.regions())
        ]
        size = 0
        for each, index, number in sorted(options):
            if count >= self.rule.low or each >= UNBOUNDED:
                break
            if number >= 0:
                added = self.spare(tally, number, self.rule.low - count + fresh.count(number)) - fresh.count(
                    number
                )
                size, count = size + each * added, count + added
                continue
            group = indices(self.with_implied(1 << index) & ~taken)
            group_size = sum([self.name_size(member, self.nodes[member], sizer) for member in group])
            if group_size < UNBOUNDED and count + len(group) <= self.rule.high:
                size, count, taken = (
                    size + group_size,
                    count + len(group),
                    taken | self.with_implied(1 << index),
                )
        return size if count >= self.rule.low else UNBOUNDED


def _merged(regions: list[Region]) -> list[Region]:
    alike: dict[tuple[Node, int, bool], list[Expression]] = {}
    for region in regions:
        alike.setdefault((region.node, region.witnesses, region.is_covered), []).append(region.keys)
    return [Region(either(keys), node, bits, is_covered) for (node, bits, is_covered), keys in alike.items()]
