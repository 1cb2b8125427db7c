"""Token budgets. A token passes if a known completion still fits after it.

Far from the limit a bound in bytes settles whole pieces at once. Near it, completions are written
out and tokenised. The next token of the best one, the witness, always passes, so the output can end.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32

from handrail.engine.bitmasks import set_token, tokens_in
from handrail.engine.expression import UNBOUNDED
from handrail.engine.lexeme import Lexeme
from handrail.engine.masks import MaskBuilder
from handrail.engine.scanner import Scanner, Walk
from handrail.engine.threads import Continuation, Expansion, Position, Thread, consume, expand
from handrail.engine.trie import Frontier, Piece

_SEARCHED_VOCABULARY: Final = 1024  # up to this size, tokens can be searched where bytes lack tokens
_SEARCH_STEPS: Final = 2_000
_RETREATS: Final = 64
_COMPLETION_LEXEMES: Final = 1_000_000
_MEMO_ENTRIES: Final = 20_000


def _ways_on(position: Position) -> list[tuple[int, bytes, int, Thread]]:
    """Each thread's endings with the size of all that is then left, the smallest last."""
    ways = [
        (len(data) + thread.then.size(tag), data, tag, thread)
        for thread in position.threads
        if not thread.lexeme.accepting  # what follows such a thread is already among the others
        for data, tag in thread.lexeme.endings()
    ]
    ways.sort(key=_size_of, reverse=True)
    return ways


def _size_of(way: tuple[int, bytes, int, Thread]) -> int:
    return way[0]


def _along(position: Position, thread: Thread, data: bytes) -> Position | None:
    return consume(Position(position, b"", [thread], False), data)


def complete(start: Position) -> Position | None:
    """The end of a short completion. Only an inexact constraint can make it retreat, or fail."""
    trail = [(start, _ways_on(start))]
    retreats = 0
    while trail and retreats < _RETREATS and len(trail) < _COMPLETION_LEXEMES:
        position, ways = trail[-1]
        if position.is_complete:
            return position
        if not ways:
            trail.pop()
            continue
        _, data, _, thread = ways.pop()
        following = _along(position, thread, data)
        if following is None:
            retreats += 1
        else:
            following.relies_on_text = position.relies_on_text or thread.then.reads_text
            trail.append((following, [] if following.is_complete else _ways_on(following)))
    return None


@final
class Budget:
    """`limit` counts the end token. `banned` tokens are never used to finish."""

    def __init__(self, scanner: Scanner, limit: int, banned: frozenset[int]) -> None:
        self.scanner = scanner
        self.limit = limit
        self.banned = banned
        self.has_every_byte = scanner.spells_ascii(banned)
        self.searches_tokens = not self.has_every_byte and len(scanner.spellings) <= _SEARCHED_VOCABULARY
        self.narrowed: dict[tuple[Frontier, int, int], Piece] = {}
        self._costs: dict[object, int] = {}

    def room(self, position: Position) -> int:
        """How many more text tokens fit."""
        return self.limit - 1 - position.token_count

    def trim(self) -> None:
        if len(self._costs) + 100 * len(self.narrowed) > _MEMO_ENTRIES:
            self._costs = {}
            self.narrowed = {}

    def text_cost(self, data: bytes) -> int:
        cost = self._costs.get(data)
        if cost is None:
            tokens = self.scanner.trie.encode(data, self.banned)
            cost = self._costs[data] = UNBOUNDED if tokens is None else len(tokens)
        return cost

    def rest_cost(self, then: Continuation, tag: int) -> int:
        """Tokens enough to finish after a lexeme, whatever its text."""
        cost = self._costs.get((then, tag))
        if cost is None:
            out = expand(then, tag)
            start = Position(None, b"", out.threads, out.is_complete)
            start.offset = UNBOUNDED
            end = complete(start)
            if end is None:
                cost = UNBOUNDED
            elif end.relies_on_text:
                cost = then.bound()
            else:
                cost = self.text_cost(end.text_since(start.offset) or b"")
            self._costs[then, tag] = cost
        return cost

    def cheapest(self, lexeme: Lexeme, then: Continuation) -> tuple[int, bytes]:
        best = (UNBOUNDED, b"")
        for data, tag in lexeme.endings():
            cost = self.text_cost(data) + self.rest_cost(then, tag)
            if cost < best[0]:
                best = (cost, data)
        return best

    def witness(self, position: Position) -> list[int] | None:
        """The fewest tokens found that finish from here, last first."""
        if position.is_complete:
            return []
        found = [
            position.witness,
            self._tokens_to(complete(position), position),
            self._by_cost(position, position),
        ]
        if self.searches_tokens and not self._fits(found, position):
            found.append(self._search(position))
        if not self._fits(found, position):
            found += [self._by_cost(alone, position) for alone in _unmerged(position)]
        known = [tokens for tokens in found if tokens is not None]
        return min(known, key=len) if known else None

    def _fits(self, found: list[list[int] | None], position: Position) -> bool:
        return any(tokens is not None and len(tokens) <= self.room(position) for tokens in found)

    def _tokens_to(self, end: Position | None, start: Position) -> list[int] | None:
        data = None if end is None else end.text_since(start.offset)
        tokens = None if data is None else self.scanner.trie.encode(data, self.banned)
        return None if tokens is None else tokens[::-1]

    def _by_cost(self, position: Position, start: Position) -> list[int] | None:
        """The completion that the mask before this position counted on."""
        best: Position | None = None
        least = UNBOUNDED
        for thread in position.threads:
            cost, data = self.cheapest(thread.lexeme, thread.then)
            if data and cost < least:
                following = _along(position, thread, data)
                if following is not None:
                    best, least = following, cost
        return None if best is None else self._tokens_to(complete(best), start)

    def _search(self, start: Position) -> list[int] | None:
        paths: list[tuple[Position, list[int]]] = [(start, [])]
        queue = [(0, 0)]
        while queue and len(paths) < _SEARCH_STEPS:
            position, path = paths[heappop(queue)[1]]
            for narrow in tokens_in(MaskBuilder(self.scanner, position).build()):
                token = int(narrow)
                following = None if token in self.banned else consume(position, self.scanner.spellings[token])
                if following is not None:
                    if following.is_complete:
                        return [token] + path
                    ways = _ways_on(following)
                    heappush(queue, (len(path) + (ways[-1][0] if ways else UNBOUNDED), len(paths)))
                    paths.append((following, [token] + path))
        return None


def _unmerged(position: Position) -> list[Position]:
    """The last token read again with ambiguous threads kept apart, as the mask saw them."""
    before, data = position.parent, position.data
    if before is None:
        return []
    threads = before.threads
    for at in range(len(data)):
        following: list[Thread] = []
        for thread in threads:
            lexeme = thread.lexeme.step(data[at])
            if lexeme is not None:
                out = Expansion(before, data, at + 1)
                out.emit(lexeme, thread.then)
                out.settle()
                following += out.threads
        threads = following
    return [Position(before, data, threads, False)]


@final
class _AffordableWalk(Walk):
    def __init__(self, budget: Budget, then: Continuation, room: int) -> None:
        super().__init__(budget.scanner.trie, False)
        self._budget = budget
        self._then = then
        self._room = room
        self._verdicts: dict[Lexeme, bool] = {}

    def keeps(self, state: Lexeme) -> bool:
        verdict = self._verdicts.get(state)
        if verdict is None:
            verdict = self._verdicts[state] = self._budget.cheapest(state, self._then)[0] <= self._room
        return verdict


@final
class BudgetedMaskBuilder(MaskBuilder):
    def __init__(self, budget: Budget, position: Position) -> None:
        super().__init__(budget.scanner, position)
        self._budget = budget
        self._room = budget.room(position) - 1
        self.needed_room = 0  # the mask holds for as long as this many text tokens fit
        self.is_binding = False

    def take(self, frontier: Frontier, thread: Thread, piece: Piece, is_doubtful: bool) -> None:
        budget, lexeme = self._budget, thread.lexeme
        needed = lexeme.longest_ending() + thread.then.bound()
        if needed <= self._room and budget.has_every_byte:
            self.needed_room = max(self.needed_room, needed + 1)
        else:
            self.is_binding = True
            self.is_reusable = False
            is_doubtful = is_doubtful or budget.searches_tokens
            if not is_doubtful:
                piece = self._affordable(frontier, thread, piece)
        super().take(frontier, thread, piece, is_doubtful)

    def _affordable(self, frontier: Frontier, thread: Thread, piece: Piece) -> Piece:
        budget, lexeme, then = self._budget, thread.lexeme, thread.then
        if not lexeme.has_tags():
            room = self._room - budget.rest_cost(then, 0)
            if budget.has_every_byte and lexeme.longest_ending() <= room:
                return piece
            if lexeme.id:
                key = (frontier, lexeme.id, max(-1, min(room, lexeme.longest_ending())))
                if key not in budget.narrowed:
                    budget.narrowed[key] = self._walk(frontier, thread)
                return budget.narrowed[key]
        return self._walk(frontier, thread)

    def _walk(self, frontier: Frontier, thread: Thread) -> Piece:
        return self.scanner.walk(
            frontier, thread.lexeme, _AffordableWalk(self._budget, thread.then, self._room), None
        )

    def confirms(self, token: int) -> bool:
        following = consume(self.position, self.scanner.spellings[token])
        if following is None or not self.is_binding:
            return following is not None
        witness = self._budget.witness(following)
        return witness is not None and len(witness) <= self._room

    def build(self) -> vec[i32]:
        mask = super().build()
        if self.is_binding:
            witness = self.position.witness = self._budget.witness(self.position)
            if witness and len(witness) <= self._room + 1:
                set_token(mask, witness[-1])
            self._budget.trim()
        return mask
