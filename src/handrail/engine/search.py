"""Finds the spans of a regex or of phrases, in one pass over a text that may still be arriving.

An attempt starts at every character. Two that reach the same state have the same future, so only the earlier
is kept, and the work for a character does not grow with the text. The lists of live attempts are the states
of a lazily built automaton; a finder carries only their start offsets.

Matches are leftmost and longest: one that ends drops the attempts begun inside it. A match that waits on a
lookahead of several characters drops none, so it may overlap others, and then they are given as one span.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from handrail.engine.assertions import START
from handrail.engine.attempts import END, Attempt, PhraseAttempt, RegexAttempt
from handrail.engine.cache import Memoising, charge, hold
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.laziness import stop_early
from handrail.engine.operators import ANYTHING
from handrail.engine.phrases import Phrases
from handrail.engine.work import begin_call
from handrail.errors import LimitError
from handrail.limits import SEARCH_ATTEMPTS

Span = tuple[int, int]

_NEW: Final = -1
_REPLACEMENT: Final = 0xFFFD


@final
class _State:
    def __init__(self, attempts: list[Attempt], previous: int, ascii_classes: int) -> None:
        self.attempts = attempts
        self.previous = previous
        self.is_idle = not attempts
        # By class. A list is faster, but a pattern may tell thousands of other characters apart.
        self.ascii_moves: list[_Move | None] = [None] * ascii_classes
        self.other_moves: dict[int, _Move] = {}


@final
class _Move:
    """`sources` gives, for each of the target's attempts, its index before the move, or `_NEW`.

    `endings` are the attempts that match just before the character, each with its condition on the rest.
    """

    def __init__(self, target: _State, sources: list[int], endings: list[tuple[int, Expression]]) -> None:
        self.target = target
        self.sources = vec[i64](sources)
        self.endings = endings
        self.keeps_starts = sources == list(range(len(sources)))
        self.is_quiet = self.keeps_starts and not endings


@final
class Search(Memoising):
    """Safe to share between threads: it publishes only finished states and moves."""

    def __init__(self, first: Attempt) -> None:
        self._first = first
        self.classes, self._contexts = first.classes()
        self.ascii_labels: bytes = self.classes.ascii
        self._ascii_classes = max(self.ascii_labels) + 1
        # Whether an attempt can begin with each ASCII character.
        self.openers = bytes([self._may_open(code) for code in range(128)])
        self._states: dict[tuple[int, ...], _State] = {}

    def find(self, text: str) -> list[Span]:
        """The spans in a finished text, in order. None is empty, and no two overlap."""
        finder = Finder(self)
        return finder.feed(text) + finder.finish()

    def _may_open(self, code: int) -> bool:
        return any(
            self._first.after(previous, code) for previous in [START] + list(self._contexts.samples)[1:]
        )

    def forget(self) -> None:
        self._states = {}

    def state(self, attempts: list[Attempt], previous: int) -> _State:
        key = tuple([attempt.key for attempt in attempts] + [previous])
        found = self._states.get(key)
        if found is None:
            charge(400 + 8 * self._ascii_classes + 120 * len(attempts))
            if not self._states:
                hold(self, 0)
            found = self._states[key] = _State(attempts, previous, self._ascii_classes)
        return found

    def move(self, state: _State, label: int) -> _Move:
        begin_call()
        code = self.classes.samples[label]
        attempts = state.attempts
        endings: list[tuple[int, Expression]] = []
        for index, attempt in enumerate(state.attempts):
            condition = attempt.ending(state.previous, code)
            if condition is not NOTHING:
                endings.append((index, condition))
            if condition is ANYTHING:
                attempts = attempts[: index + 1]
                break
        following: list[Attempt] = []
        least_owed: dict[object, int] = {}
        sources: list[int] = []
        for index, attempt in enumerate(attempts + [self._first]):
            successor = attempt.after(state.previous, code)
            if successor is not None and successor.owes < least_owed.get(successor.family, UNBOUNDED + 1):
                least_owed[successor.family] = successor.owes
                following.append(successor)
                sources.append(index if index < len(attempts) else _NEW)
        _check_attempts(len(sources))
        charge(250 + 8 * len(sources))
        previous = self._contexts.samples[self._contexts.label(code)]
        return _Move(self.state(following, previous), sources, endings)


@final
class _Waiting:
    """Matches that stand if the rest of the text meets one condition. The earliest begins at `start`."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.spans = [(start, end)]


@final
class Finder:
    """One search through one text. No span that is yet to be returned starts before `undecided`."""

    def __init__(self, search: Search) -> None:
        self.undecided: i64 = 0
        self._search = search
        self._state = search.state([], START)
        self._length: i64 = 0
        self._starts = vec[i64]()
        self._waiting: dict[Expression, _Waiting] = {}
        self._is_waiting = False
        self._matches: list[Span] = []  # a heap
        # A match that grows with each character is kept out of the heap until another takes its place.
        self._latest: Span = (0, 0)

    def feed(self, text: str) -> list[Span]:
        """The spans that no further text can change."""
        self.read(text)
        return self.release()

    def read(self, text: str) -> None:
        search, state = self._search, self._state
        ascii_labels, openers = search.ascii_labels, search.openers
        length: i64 = len(text)
        index: i64 = 0
        while index < length:
            if state.is_idle and not self._is_waiting:
                index = _last_inert(text, index, length, openers)
            code: i64 = ord(text[index])
            label: i64
            if code < 128:
                label = ascii_labels[code]
                move = state.ascii_moves[label]
                if move is None:
                    move = state.ascii_moves[label] = search.move(state, label)
            else:
                # A lone surrogate is in no class, but must not hide what is around it.
                label = search.classes.label(code) or search.classes.label(_REPLACEMENT)
                move = state.other_moves.get(label)
                if move is None:
                    move = state.other_moves[label] = search.move(state, label)
            if self._is_waiting:
                self._test_conditions(search.classes.samples[label])
            if not move.is_quiet:
                self._apply(move, self._length + index)
            state = move.target
            index += 1
        self._state = state
        self._length += length
        self.undecided = self._length if state.is_idle else self._starts[0]

    def has_matches(self) -> bool:
        """If not, `release` would give nothing and leave `undecided` as it is."""
        return self._is_waiting or self._latest[1] > 0 or len(self._matches) > 0

    def release(self) -> list[Span]:
        return self._release(min([self.undecided] + [waiting.start for waiting in self._waiting.values()]))

    def finish(self) -> list[Span]:
        """The remaining spans, now that the text has ended."""
        for condition, waiting in self._waiting.items():
            for start, end in waiting.spans if condition.accepting else []:
                self._add(start, end)
        for index, attempt in enumerate(self._state.attempts):
            if attempt.ending(self._state.previous, END) is ANYTHING:
                self._add(self._starts[index], self._length)
                break
        return self._release(self._length)

    def _apply(self, move: _Move, offset: i64) -> None:
        starts = self._starts
        for index, condition in move.endings:
            if condition is ANYTHING:
                self._add(starts[index], offset)
            else:
                self._file(condition, _Waiting(starts[index], offset), self._waiting)
                self._is_waiting = True
        if move.keeps_starts:
            return
        sources = move.sources
        if len(sources) > len(starts):
            starts = self._starts = append(starts, 0)
        # Sources ascend, so copying in place overwrites nothing that is still needed.
        for target in range(i64(len(sources))):
            source = sources[target]
            starts[target] = offset if source == _NEW else starts[source]

    def _test_conditions(self, code: int) -> None:
        begin_call()
        _check_attempts(len(self._waiting))
        undecided: dict[Expression, _Waiting] = {}
        for condition, waiting in self._waiting.items():
            self._file(condition.after(code), waiting, undecided)
        self._waiting = undecided
        self._is_waiting = len(undecided) > 0

    def _file(self, condition: Expression, waiting: _Waiting, others: dict[Expression, _Waiting]) -> None:
        if condition is ANYTHING:
            for start, end in waiting.spans:
                self._add(start, end)
        elif condition is not NOTHING:
            older = others.setdefault(condition, waiting)
            if older is not waiting:
                older.start = min(older.start, waiting.start)
                older.spans += waiting.spans

    def _add(self, start: int, end: int) -> None:
        latest_start, latest_end = self._latest
        if latest_end and (start > latest_start or end < latest_end):
            heappush(self._matches, self._latest)
        self._latest = (start, end)

    def _release(self, frontier: int) -> list[Span]:
        """Joins overlapping matches, and gives those that no match from `frontier` on can overlap."""
        spans: list[Span] = []
        matches = self._matches
        if self._latest[1] and self._latest[0] < frontier:
            heappush(matches, self._latest)
            self._latest = (0, 0)
        while matches and matches[0][0] < frontier:
            start, end = heappop(matches)
            while matches and matches[0][0] < end:
                end = max(end, heappop(matches)[1])
            if end > frontier:
                heappush(matches, (start, end))
                frontier = start
            else:
                spans.append((start, end))
        self.undecided = frontier
        return spans


@final
class Finders:
    """Several searches through one text. Chunks are so short that a loop in Python would cost the most."""

    def __init__(self, searches: list[Search]) -> None:
        self.undecided: i64 = 0
        self._finders = [Finder(search) for search in searches]
        self._length: i64 = 0

    def feed(self, text: str) -> list[tuple[int, list[Span]]]:
        """As `Finder.feed`, with each list of spans beside the index of its search."""
        found: list[tuple[int, list[Span]]] = []
        self._length += len(text)
        self.undecided = self._length
        for index, finder in enumerate(self._finders):
            finder.read(text)
            if finder.has_matches():
                found.append((index, finder.release()))
            self.undecided = min(self.undecided, finder.undecided)
        return found


def _check_attempts(count: int) -> None:
    if count > SEARCH_ATTEMPTS:
        raise LimitError(f"over {SEARCH_ATTEMPTS:,} matches are under way at once (SEARCH_ATTEMPTS)")


def _last_inert(text: str, start: i64, stop: i64, openers: bytes) -> i64:
    """Skips characters that begin no attempt, all but the last, which the next attempt may look back on."""
    index = start
    while index < stop:
        code: i64 = ord(text[index])
        if code >= 128 or openers[code]:
            break
        index += 1
    return start if index == start else index - 1


def regex_search(tree: Expression) -> Search:
    return Search(RegexAttempt(stop_early(tree)))


def phrase_search(phrases: Phrases) -> Search:
    return Search(PhraseAttempt(phrases, phrases.words))
