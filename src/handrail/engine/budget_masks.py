"""Masks under a budget. Far from the limit a bound in bytes settles whole pieces; near it they narrow."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.budget import Budget
from handrail.engine.cache import new_id
from handrail.engine.charset import overlaps
from handrail.engine.lexeme import Lexeme
from handrail.engine.masks import MaskBuilder
from handrail.engine.outlook import NO_OUTLOOK
from handrail.engine.scanner import NO_PIECE
from handrail.engine.threads import DONE, DOUBTED, SURE, Continuation, Thread, Trail
from handrail.engine.trie import Frontier, Piece
from handrail.engine.walk import Walk

_UNFINISHED_BYTES: Final = 3  # of a character that a token ends inside


@final
@mypyc_attr(acyclic=True)
class _AffordableWalk(Walk):
    def __init__(self, budget: Budget, then: Continuation, room: int) -> None:
        super().__init__(budget.scanner.trie, NO_OUTLOOK)
        self.keeps_all = False
        self.has_refused = False
        self._budget = budget
        self._then = then
        self._room = room
        self._verdicts: dict[Lexeme, bool] = {}
        self._rest = -1

    def keeps(self, state: Lexeme) -> bool:
        verdict = self._verdicts.get(state)
        if verdict is None:
            verdict = self._verdicts[state] = self._budget.can_finish(state, self._then, self._room)
            self.has_refused = self.has_refused or not verdict
        return verdict

    def settles(self, state: Lexeme, start: i64, stop: i64) -> bool:
        if not self._budget.has_every_byte or state.has_tags():
            return False
        if self._rest < 0:
            self._rest = self._budget.rest_cost(self._then, 0)
        slack = self._room - self._rest
        if slack < 0 or (slack == 0 and not state.ends_in_stretch()):
            self.has_refused = True
            return True
        size = state.longest_ending()
        if size + _UNFINISHED_BYTES > slack:
            size = self._budget.stretch_cost(state)
        if size <= slack < size + _UNFINISHED_BYTES and overlaps(self.trie.wide.unfinished, start, stop):
            return False
        return size <= slack and super().settles(state, start, stop)


@final
@mypyc_attr(acyclic=True)
class BudgetedMaskBuilder(MaskBuilder):
    def __init__(self, budget: Budget, trail: Trail) -> None:
        super().__init__(budget.scanner, budget.machine, trail)
        self._budget = budget
        self._room = budget.room(trail) - 1
        self.needed_room = 0
        self.is_binding = False
        budget.renew()

    def take(self, frontier: Frontier, thread: Thread, piece: Piece, doubt: int) -> None:
        if not self.affords(thread.lexeme.longest_ending(), thread.then):
            is_doubtful = doubt != SURE or self._budget.searches_tokens
            doubt = DOUBTED if is_doubtful else SURE
            narrowed = None if is_doubtful else self._narrowed(frontier, thread)
            if is_doubtful or narrowed is not None or not self._budget.has_every_byte:
                self.is_binding = True
                self.is_reusable = False
            piece = narrowed or piece
        super().take(frontier, thread, piece, doubt)

    def _narrowed(self, frontier: Frontier, thread: Thread) -> Piece | None:
        """The tokens that leave room to finish, or None if they all do."""
        budget, lexeme, then = self._budget, thread.lexeme, thread.then
        if lexeme.has_tags():
            self.is_reusable = False
            return self._walk(frontier, lexeme, then, self._room)
        rest = budget.rest_cost(then, 0)
        if self._fits(lexeme.longest_ending() + rest):
            return None
        self.is_reusable = False
        slack = self._room - rest
        if slack < 0:
            return NO_PIECE
        if budget.has_every_byte:
            lexeme, margin = lexeme.budget_stand_in(self.scanner.trie, frontier)
            slack = max(slack - margin, 0)
        slack = min(slack, lexeme.longest_ending())
        if lexeme.id == 0:
            return self._walk(frontier, lexeme, DONE, slack)
        key = (frontier.id, lexeme.id, slack, budget.banned)
        known = self.scanner.narrowed  # another thread may replace the table
        if key not in known:
            piece = self._walk(frontier, lexeme, DONE, slack)
            self.scanner.charge(400 if piece is None else 400 + 8 * len(piece.sparse))
            if piece is not None and not piece.is_empty:
                piece.id = new_id()
            known[key] = piece
        return known[key]

    def _walk(self, frontier: Frontier, lexeme: Lexeme, then: Continuation, room: int) -> Piece | None:
        walk = _AffordableWalk(self._budget, then, room)
        piece = self.scanner.walk(frontier, lexeme, walk, None)
        return piece if walk.has_refused else None

    def affords(self, size: int, then: Continuation) -> bool:
        return self._fits(size + then.bound())

    def _fits(self, needed: int) -> bool:
        if needed > self._room or not self._budget.has_every_byte:
            return False
        self.needed_room = max(self.needed_room, needed + 1)
        return True

    def confirms(self, token: int) -> bool:
        if not self.is_binding:
            return super().confirms(token)
        following = (
            None
            if self._budget.is_weary()
            else self.machine.proceed(self.trail, self.scanner.spellings[token])
        )
        witness = None if following is None else self._budget.witness(following)
        return witness is not None and len(witness) <= self._room

    def finish(self) -> None:
        if self.is_binding:
            self._budget.renew()
            witness = self.trail.witness = self._budget.witness(self.trail)
            if witness and len(witness) <= self._room + 1:
                self.add_token(witness[-1])
        self._budget.trim()
