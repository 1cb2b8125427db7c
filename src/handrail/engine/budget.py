"""Token budgets. A token passes if a known completion still fits after it.

Completions are written out and tokenised. The next token of the best one, the witness, always passes,
so the output can end.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final, final

from handrail.engine.completion import Completion, Known, along, complete, ways_on
from handrail.engine.expression import UNBOUNDED
from handrail.engine.lexeme import Lexeme
from handrail.engine.machine import Machine
from handrail.engine.scanner import Scanner
from handrail.engine.text import Partial
from handrail.engine.threads import DONE, Continuation, Expansion, State, Switch, Thread, Trail
from handrail.engine.work import WorkSpent, begin_call, spent
from handrail.limits import CALL_WORK

_SEARCHED_VOCABULARY: Final = 1024  # up to this size, tokens can be searched where bytes lack tokens
_SEARCH_STEPS: Final = 2_000
_OVERESTIMATE: Final = 1_000  # a size this many times what can fit is not worth writing out
_LONG_TOKEN: Final = 16  # bytes; a way that needs longer tokens throughout is left to the witness
_SHORTCUT_BYTES: Final = 8  # few enough to count as a token each
_MEMO_ENTRIES: Final = 20_000
_CHUNK_BYTES: Final = 4_096


@final
class Budget:
    """`limit` counts the end token. `banned` tokens are never used to finish."""

    def __init__(self, scanner: Scanner, machine: Machine, limit: int, banned: frozenset[int]) -> None:
        self.machine = machine
        self.scanner = scanner
        self.limit = limit
        self.banned = banned
        self.has_every_byte = scanner.spells_ascii(banned)
        self.searches_tokens = not self.has_every_byte and len(scanner.spellings) <= _SEARCHED_VOCABULARY
        self._most_bytes = limit * min(scanner.trie.longest, _LONG_TOKEN)
        self._work = 0
        self._known: Known = {}
        self._costs: dict[object, int] = {}

    def room(self, trail: Trail) -> int:
        """How many more text tokens fit."""
        return self.limit - 1 - trail.token_count

    def trim(self) -> None:
        if len(self._costs) + len(self._known) > _MEMO_ENTRIES:
            self._costs = {}
            self._known = {}

    def renew(self) -> None:
        """Begin a mask or a witness, which starts no more completions once it `is_weary` of their work."""
        self._work = 0

    def is_weary(self) -> bool:
        return self._work >= CALL_WORK // 2

    def _complete(self, trail: Trail, known: Known | None, most: int) -> Completion | None:
        """None too if it takes much work: a budget has only to rule that way out."""
        try:
            return complete(self.machine, trail, known, most)
        except WorkSpent:
            self._work += CALL_WORK
            return None
        finally:
            self._work += spent()
            begin_call()

    def text_cost(self, data: bytes) -> int:
        """Tokens enough to spell it. A long text is cut from its end, so that those that end alike share."""
        if len(data) > _CHUNK_BYTES:
            stops = range(len(data), 0, -_CHUNK_BYTES)
            costs = [self.text_cost(data[max(stop - _CHUNK_BYTES, 0) : stop]) for stop in stops]
            return min(sum(costs), UNBOUNDED)
        cost = self._costs.get(data)
        if cost is None:
            tokens = self.scanner.trie.encode(data, self.banned)
            cost = self._costs[data] = UNBOUNDED if tokens is None else len(tokens)
        return cost

    def rest_cost(self, then: Continuation, tag: int) -> int:
        """Tokens enough to finish after a lexeme, whatever its text."""
        cost = 0 if then is DONE else self._costs.get((then, tag))
        if cost is None:
            shortcut = then.shortcut(tag) if self.has_every_byte else None
            if shortcut is not None and shortcut[0] <= _SHORTCUT_BYTES:
                return shortcut[0] + self.rest_cost(shortcut[1], 0)
            rest = self._known.get((then, tag))
            if rest is None and self.is_weary():
                return UNBOUNDED
            if rest is None and then.size(tag) <= _OVERESTIMATE * self._most_bytes:
                start = Trail(None, b"", self.machine.expand(then, tag))
                start.offset = UNBOUNDED
                rest = self._complete(start, self._known, self._most_bytes)
            cost = UNBOUNDED if rest is None else self.text_cost(rest.text) + rest.margin
            self._costs[then, tag] = cost
        return cost

    def can_finish(self, lexeme: Lexeme, then: Continuation, room: int) -> bool:
        if lexeme.least_ending() > room * self.scanner.trie.longest:
            return False
        for data, tag in lexeme.endings():
            cost = self.text_cost(data)
            if self.has_every_byte and isinstance(lexeme, Partial):
                # A stand-in's margin may go in after this character, and split a token that held both.
                cost = max(cost, len(data))
            if isinstance(then, Switch) and self.has_every_byte and cost + then.branch(tag).bound() <= room:
                return True
            if cost + self.rest_cost(then, tag) <= room:
                return True
        return False

    def stretch_cost(self, lexeme: Lexeme) -> int:
        """Tokens enough to end the lexeme, in any state that `takes_any` passes over."""
        cost = self._costs.get(lexeme)
        if cost is None:
            states = lexeme.states_in_stretch()
            if states and all(state.least_ending() <= _CHUNK_BYTES for state in states):
                cost = max([self.text_cost(state.endings()[0][0]) for state in states])
            else:
                cost = lexeme.longest_ending()
            self._costs[lexeme] = cost
        return cost

    def witness(self, trail: Trail) -> list[int] | None:
        """Tokens that finish from here, last first: the first way found that fits, or else the shortest."""
        if trail.state.is_complete:
            return []
        found = [trail.witness]
        if not self._fits(found, trail):
            found.append(self._tokens_after(b"", trail))
        if not self._fits(found, trail):
            self._try_each_way(trail, found)
        if not self._fits(found, trail) and self.searches_tokens and found[1] is None:
            found.append(self._search(trail))
        if not self._fits(found, trail):
            for alone in _unmerged(trail):
                self._try_each_way(alone, found)
        known = [tokens for tokens in found if tokens is not None]
        return min(known, key=len) if known else None

    def _fits(self, found: list[list[int] | None], trail: Trail) -> bool:
        return any(tokens is not None and len(tokens) <= self.room(trail) for tokens in found)

    def _tokens_after(self, data: bytes, trail: Trail) -> list[int] | None:
        """The tokens of `data`, which led to `trail`, and of a completion from there."""
        is_start = trail.offset == 0  # a refusal then says how many tokens would do
        rest = self._complete(trail, None, UNBOUNDED if is_start else self.limit * self.scanner.trie.longest)
        tokens = None if rest is None else self.scanner.trie.encode(data + rest.text, self.banned)
        return None if tokens is None else tokens[::-1]

    def _try_each_way(self, trail: Trail, found: list[list[int] | None]) -> None:
        """Add the completion along each thread until one fits. The mask before this trail counted on one."""
        ways = [
            (self.text_cost(data) + self.rest_cost(thread.then, tag), index, data)
            for index, thread in enumerate(trail.state.threads)
            for data, tag in thread.lexeme.endings()
            if data
        ]
        for cost, index, data in sorted(ways):
            is_hopeless = cost > self.limit and len(data) > _CHUNK_BYTES
            if cost >= UNBOUNDED or is_hopeless or self.is_weary():
                return
            following = along(self.machine, trail, trail.state.threads[index], data)
            found.append(None if following is None else self._tokens_after(data, following))
            if self._fits(found[-1:], trail):
                return

    def _search(self, start: Trail) -> list[int] | None:
        paths: list[tuple[Trail, list[int]]] = [(start, [])]
        queue = [(0, 0)]
        while queue and len(paths) < _SEARCH_STEPS:
            trail, path = paths[heappop(queue)[1]]
            for token, data in enumerate(self.scanner.spellings):
                following = self.machine.consume(trail, data) if data and token not in self.banned else None
                if following is not None:
                    if following.state.is_complete:
                        return [token] + path
                    ways = ways_on(following.state)
                    heappush(queue, (len(path) + (ways[-1].size if ways else UNBOUNDED), len(paths)))
                    paths.append((following, [token] + path))
        return None


def _unmerged(trail: Trail) -> list[Trail]:
    """The last token read again with ambiguous threads kept apart, as the mask saw them."""
    before, data = trail.parent, trail.data
    if before is None:
        return []
    threads = list(before.state.threads)
    for at in range(len(data)):
        following: list[Thread] = []
        for thread in threads:
            lexeme = thread.lexeme.step(data[at])
            if lexeme is not None:
                out = Expansion(Trail(before, data[: at + 1], before.state), at + 1 == len(data))
                out.emit(lexeme, thread.then)
                following += out.settle().threads
        threads = following
    return [Trail(before, data, State(tuple(threads), False))]
