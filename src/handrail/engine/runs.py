"""Finds a wide class of characters that an expression takes in any order, and for how long."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, paired, shared
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.groups import groups_of, groups_within
from handrail.engine.operators import Sized

_STATES: Final = 160
_FEW_CHARACTERS: Final = 16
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

    If `is_exact`, no longer one is live.
    """

    def __init__(self, members: CharSet, length: int, is_exact: bool, states: tuple[Expression, ...]) -> None:
        self.members = members
        self.length = length
        self.is_exact = is_exact
        self.states = states

    def worth(self) -> int:
        return _weight(self.members) * min(self.length, _TYPICAL_TOKEN)


_STRETCHES: Final[dict[int, Stretch | None]] = shared({})


def _stretch(start: Expression, members: CharSet) -> Stretch:
    """Follow `members` breadth first, narrowing them to what every state on the way takes."""
    states, seen = [start], {start.id}
    level_start = depth = 0
    is_layered = True
    while level_start < len(states):
        level = states[level_start:]
        level_start = len(states)
        narrowed = members
        for state in level:
            narrowed = narrowed.intersect(state.live_chars())
        if len(states) > _STATES or (narrowed is not members and _weight(narrowed) == 0):
            stopping = members  # without the few that go on, as the dash in `.{4}-`, the length is exact
            for state in level:
                stopping = stopping.without(state.live_chars())
            is_exact = is_layered and _weight(stopping) == _weight(members)
            return Stretch(stopping if is_exact else members, depth, is_exact, tuple(states))
        members = narrowed
        reached: set[int] = set()
        for state in level:
            classes = state.partition().classes()
            for label in range(1, len(classes)):
                if not classes[label].intersect(members).is_empty:
                    target = state.after_class(label)
                    if target.id not in seen:
                        seen.add(target.id)
                        reached.add(target.id)
                        states.append(target)
                    elif target.id not in reached:
                        is_layered = False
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
    return Stretch(inner.members, min(inner.length, room), is_exact, inner.states)


def explore_stretch(start: Expression, usable: CharSet) -> Stretch | None:
    if (
        not start.is_plain and start.alphabet.size <= _FEW_CHARACTERS
    ):  # a walk is short, and each state a search
        return None
    key = paired(start.id, usable.id)
    if key in _STRETCHES:
        return _STRETCHES[key]
    found = _best_stretch(start, usable)
    charge(200 if found is None else 200 + 8 * len(found.states))
    _STRETCHES[key] = found
    return found


def _best_stretch(start: Expression, usable: CharSet) -> Stretch | None:
    everything = start.live_chars().intersect(usable)
    if _weight(everything) == 0:
        return None
    best = _stretch(start, everything)
    if best.members is not everything or best.length < _TYPICAL_TOKEN:
        # A character that leads somewhere narrow spoils the rest, so try the widest single target too.
        by_target: dict[int, CharSet] = {}
        classes = start.partition().classes()
        for label in range(1, len(classes)):
            target = start.after_class(label).id
            by_target[target] = by_target.get(target, NO_CHARS).union(classes[label].intersect(everything))
        for members in by_target.values():
            if members is not everything and _weight(members) * _TYPICAL_TOKEN > best.worth():
                other = _stretch(start, members)
                if other.worth() > best.worth():
                    best = other
    return best
