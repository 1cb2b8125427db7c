"""Finds a wide class of characters that an expression takes in any order, and for how long."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, paired, shared
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.groups import groups_of, groups_within
from handrail.engine.operators import Chars, Concat, Repeat, Sized

_STATES: Final = 160
_NEARLY_ALL: Final = 1_000_000
_FEW_CHARACTERS: Final = 16
_WORTHWHILE_LENGTH: Final = 8
_TYPICAL_TOKEN: Final = 12
# Roughly how much of a vocabulary each kind of character opens up.
_WEIGHTS: Final = [(int(groups_of(kind)), weight) for kind, weight in
    [(b"z", 8), (b" ", 6), (b"a", 2), (b"Z", 2), (b"A", 1), (b"0", 1)]]  # fmt: skip


def _weight(members: CharSet) -> int:
    whole = groups_within(members)
    total = 3 if members.size > 1000 else 0
    for groups, weight in _WEIGHTS:
        if whole & groups:
            total += weight
    return total


@final
@mypyc_attr(acyclic=True)
class Stretch:
    """Every string of up to `length` of these characters is live, and ends in one of `states`.

    If `is_exact`, no longer one is live. If not `lists_all`, the true states are left out, and each
    has all the matches of the one listed.
    """

    def __init__(self, members: CharSet, length: int, is_exact: bool, states: tuple[Expression, ...]) -> None:
        self.members = members
        self.length = length
        self.is_exact = is_exact
        self.states = states
        self.lists_all = True

    def cut(self, members: CharSet, length: int, is_exact: bool) -> Stretch:
        part = Stretch(members, length, is_exact, self.states)
        part.lists_all = self.lists_all
        return part

    def worth(self) -> int:
        return _weight(self.members) * min(self.length, _TYPICAL_TOKEN)


_STRETCHES: Final[dict[int, Stretch | None]] = shared({})


def _stretch(start: Expression, members: CharSet) -> Stretch:
    """Follow `members` breadth first, narrowing them to what every state on the way takes."""
    states, seen = [start], {start.id: 0}
    level_start = depth = 0
    is_layered = True
    while level_start < len(states):
        level = states[level_start:]
        level_start = len(states)
        narrowed = members
        for state in level:
            narrowed = narrowed.intersect(state.live_chars())
        # Far enough on, it is better to stop than to give up many tokens' characters.
        least = _weight(members) if depth >= _WORTHWHILE_LENGTH else 1
        if len(states) > _STATES or (narrowed is not members and _weight(narrowed) < least):
            stopping = members  # without the few that go on, as the dash in `.{4}-`, the length is exact
            for state in level:
                stopping = stopping.without(state.live_chars())
            is_exact = is_layered and _weight(stopping) == _weight(members)
            return Stretch(stopping if is_exact else members, depth, is_exact, tuple(states))
        members = narrowed
        for state in level:
            partition = state.partition()
            for label in range(1, len(partition.samples)):
                if partition.class_meets(label, members):
                    target = state.after_class(label)
                    index = seen.setdefault(target.id, len(states))
                    if index == len(states):
                        states.append(target)
                    is_layered = is_layered and index >= level_start
            if len(states) > 2 * _STATES:
                return Stretch(members, depth, False, tuple(states[:level_start]))
        depth += 1
    return Stretch(members, UNBOUNDED, True, tuple(states))


def find_stretch(start: Expression, usable: CharSet) -> Stretch | None:
    """Its `states` may lack the counters of a `Sized` start."""
    if not isinstance(start, Sized):
        return explore_stretch(start, usable)
    inner = explore_stretch(start.inner, usable)
    if inner is None:
        return None
    finish = max([state.shortest() for state in inner.states])
    if start.low > 1 and (inner.length < UNBOUNDED or start.high - start.low < finish):
        return explore_stretch(start, usable)
    room = UNBOUNDED if start.high == UNBOUNDED else max(start.high - finish, 0)
    is_exact = inner.is_exact if inner.length <= room else finish == 0
    return inner.cut(inner.members, min(inner.length, room), is_exact)


def explore_stretch(start: Expression, usable: CharSet) -> Stretch | None:
    if not start.is_plain and start.alphabet.size <= _FEW_CHARACTERS:
        return None  # a walk is short, and each state a search
    key = paired(start.id, usable.id)
    if key in _STRETCHES:
        return _STRETCHES[key]
    found = _best_stretch(start, usable)
    charge(200 if found is None else 200 + 8 * len(found.states))
    _STRETCHES[key] = found
    return found


def _skips_all(option: Expression, members: CharSet) -> bool:
    """Whether it is a search, such as `.*(jpg|png)`, which stays live however many its states are."""
    head = option.head if isinstance(option, Concat) and option.is_plain else None
    if not isinstance(head, Repeat) or not isinstance(head.body, Chars) or head.after_one() is not head:
        return False
    return head.alphabet.size > _NEARLY_ALL and members.without(head.alphabet).is_empty


def _best_stretch(start: Expression, usable: CharSet) -> Stretch | None:
    everything = start.live_chars().intersect(usable)
    if _weight(everything) == 0:
        return None
    for option in start.alternatives():
        if _skips_all(option, everything):
            search = Stretch(everything, UNBOUNDED, True, (option,))
            search.lists_all = False
            return search
    best = _stretch(start, everything)
    if best.members is not everything or best.length < _TYPICAL_TOKEN:
        for members in _subsets(start, everything):
            if members is not everything and _weight(members) * _TYPICAL_TOKEN > best.worth():
                other = _stretch(start, members)
                if other.worth() > best.worth():
                    best = other
    return best


def _subsets(start: Expression, everything: CharSet) -> list[CharSet]:
    """One character that leads somewhere narrow spoils a stretch. Those that do not, then by target."""
    roomy = NO_CHARS
    by_target: dict[int, CharSet] = {}
    classes = start.partition().classes()
    for label in range(1, len(classes)):
        target, members = start.after_class(label), classes[label].intersect(everything)
        by_target[target.id] = by_target.get(target.id, NO_CHARS).union(members)
        if not members.is_empty and _weight(target.live_chars()) >= _weight(everything):
            roomy = roomy.union(members)
    return [roomy, *by_target.values()]
