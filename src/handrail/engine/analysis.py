"""Questions about a regular language, answered by exploring a bounded part of its automaton."""

from __future__ import annotations

from typing import Final

from handrail.engine.cache import charge, shared
from handrail.engine.charset import ALL_CHARS, NO_CHARS, CharSet, char_range, chars_of
from handrail.engine.expression import EMPTY, UNBOUNDED, UNKNOWN, Expression
from handrail.engine.operators import Chars, Concat, Either, Repeat, Sized
from handrail.engine.words import WordSet
from handrail.engine.work import spend
from handrail.errors import LimitError
from handrail.limits import SOURCE_CHARACTERS

_PREFERRED: Final = [
    char_range(0x61, 0x7A),
    char_range(0x30, 0x39),
    char_range(0x20, 0x7E).without(chars_of('"\\')),
    char_range(0x20, 0x7E),
    char_range(0, 0x10FFFF),
]
_LONGEST_LITERAL: Final = 256
_EXPLORED_STATES: Final = 256
_IS_OPEN: Final[dict[int, bool]] = shared({})


def plainest(members: CharSet) -> tuple[int, int]:
    """The rank and code of the member that is easiest to read and to write."""
    for rank, preferred in enumerate(_PREFERRED):
        common = members.intersect(preferred)
        if not common.is_empty:
            return rank, common.first()
    raise ValueError("the set is empty")


def _pads(state: Sized) -> bool:
    """Whether one character, repeated, makes up its least length."""
    inner = state.inner
    return inner.is_plain and not inner.is_direct and not inner.loop().is_empty


def example(state: Expression) -> str:
    """A short match of a live expression."""
    if state.min_length > SOURCE_CHARACTERS:
        raise LimitError(f"the shortest output has over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
    text: list[str] = []
    visited: set[int] = set()  # lengths settled by different searches could otherwise lead in a circle
    while not state.accepting:
        if isinstance(state, Concat) and state.is_plain:
            spend(50)
            text.append(example(state.head))
            state = state.tail
        elif isinstance(state, Repeat) and state.is_plain:
            text.append(example(state.body) * state.low)
            break
        elif isinstance(state, WordSet) and state.words.size() == 1:
            text.append(state.words.suffixes()[0])
            break
        elif isinstance(state, Sized) and state.low > state.inner.shortest() and _pads(state):
            padding = chr(plainest(state.inner.loop())[1]) * (state.low - state.inner.shortest())
            return "".join(text) + padding + example(state.inner)
        elif isinstance(state, Sized) and state.inner.is_plain and state.low <= state.inner.shortest():
            state = state.inner
        elif isinstance(state, Either) and not state.is_plain:  # so that the others are not searched again
            state = state.shortest_option()
        else:
            visited.add(state.id)
            code = _next_code(state, visited)
            text.append(chr(code))
            state = state.after(code)
    return "".join(text)


def _next_code(state: Expression, visited: set[int]) -> int:
    """The plainest character that leads nearer a match, with few searches."""
    classes = state.partition().classes()
    spend(300 * len(classes))
    ways: list[tuple[int, bool, int]] = []
    for label in range(1, len(classes)):
        rank, code = plainest(classes[label])
        ways.append((rank, state.after_class(label).known_shortest == UNKNOWN, code))
    best = (UNBOUNDED + 1, 0)
    for _, _, code in sorted(ways):
        target = state.after(code)
        if target.is_live():
            length = UNBOUNDED if target.id in visited else target.shortest()
            if length < state.shortest():
                return code
            best = best if best[0] <= length else (length, code)
    return best[1]


def only_text(language: Expression) -> str:
    """Its one match, if it is written as a short literal, and otherwise nothing."""
    if language.max_length > _LONGEST_LITERAL:
        return ""
    text: list[str] = []
    while language is not EMPTY:
        head, language = (language.head, language.tail) if isinstance(language, Concat) else (language, EMPTY)
        if isinstance(head, Chars) and head.alphabet.size == 1:
            text.append(chr(head.alphabet.first()))
        elif isinstance(head, WordSet) and head.words.size() == 1:
            text += head.words.suffixes()
        else:
            return ""
    return "".join(text)


def count_up_to(start: Expression, limit: int) -> int:
    """How many strings match, or `limit` if that many do."""
    if start.is_known_open or start.known_count >= limit:
        return limit
    matched = 0
    level = [(start, 1)] if start.is_live() else []
    seen: set[int] = set()
    length = 0
    while level:
        seen.update([state.id for state, _ in level])
        length += 1
        if length > len(seen):  # some prefix passes a state twice, so the matches are endless
            return limit
        following: dict[int, tuple[Expression, int]] = {}
        prefixes = 0  # each live prefix is the start of at least one more match
        for state, ways in level:
            matched += ways if state.accepting else 0
            classes = state.partition().classes()
            spend(100 * len(classes))
            for label in range(1, len(classes)):
                target = state.after_class(label)
                if target.is_live():
                    added = ways * classes[label].size
                    prefixes += added
                    following[target.id] = (target, added + following.get(target.id, (target, 0))[1])
        start.known_count = max(start.known_count, matched + prefixes)
        if matched + prefixes >= limit:
            return limit
        level = list(following.values())
    return matched


def reachable(start: Expression) -> list[Expression]:
    """Every live state from here on, or none if they are many."""
    states, seen = [start], {start.id}
    for state in states:
        for target in state.live_targets():
            if target.id not in seen:
                seen.add(target.id)
                states.append(target)
        if len(states) > _EXPLORED_STATES:
            return []
    return states


def is_open(start: Expression) -> bool:
    """True only if every live prefix has endless matches, so that removing a few leaves it live."""
    if start.is_known_open or start.max_length < UNBOUNDED:
        return start.is_known_open
    found = _IS_OPEN.get(start.id)
    if found is None:
        states = reachable(start)
        found = bool(states) and all(state.live_targets() for state in states)
        charge(100)
        for state in states if found else [start]:
            _IS_OPEN[state.id] = found
    return found


def longest_finish(start: Expression) -> int:
    """A bound on `shortest` in every state from here on; `UNBOUNDED` if none was found."""
    if isinstance(start, Sized) and (start.low <= 1 or start.inner.loop() is start.alphabet):
        return min(start.max_length, max(start.low, longest_finish(start.inner) + 1))
    if not start.is_plain and start.longest_finish == UNBOUNDED:
        start.longest_finish = start.finish_bound()
    if not start.is_plain and start.longest_finish == UNBOUNDED:
        states = reachable(start)
        longest = max([state.shortest() for state in states]) if states else UNBOUNDED - 1
        for state in states or [start]:
            state.longest_finish = min(state.longest_finish, longest)
    return start.longest_finish


def extenders(start: Expression) -> CharSet:
    """The characters that make any match into a longer one."""
    states = reachable(start)
    found = ALL_CHARS if states else NO_CHARS
    for state in states:
        if state.accepting:
            classes = state.partition().classes()
            for label in range(len(classes)):
                if not state.after_class(label).accepting:
                    found = found.without(classes[label])
    return found
