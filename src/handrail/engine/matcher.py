"""One output's progress through a constraint, token by token."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

from handrail.engine.bitmasks import NO_TOKENS, clear_token, has_token, is_blank, set_token
from handrail.engine.budget import Budget, BudgetedMaskBuilder, complete
from handrail.engine.expected import describe_next
from handrail.engine.masks import MaskBuilder
from handrail.engine.scanner import Scanner
from handrail.engine.threads import Part, Position, Thread, begin, consume, next_bytes
from handrail.engine.trie import SPECIAL_MARK
from handrail.errors import BudgetError, DeadEndError, HandrailError

_NO_THREADS: Final[list[Thread]] = []


@final
class Matcher:
    """Made by `Constraint.matcher`. Use one from one thread at a time; `fork` it for another."""

    def __init__(
        self,
        scanner: Scanner,
        start: Position,
        counts_tokens: bool,
        eos_ids: frozenset[int],
        banned: frozenset[int],
        budget: Budget | None,
    ) -> None:
        self._scanner = scanner
        self._start = start
        self._position = start
        self._counts_tokens = counts_tokens
        self._eos_ids = eos_ids
        self._banned = banned
        self._budget = budget
        self._end_tokens = vec[i64](sorted(eos_ids))
        # The last mask, the position it was made for, and the threads it also holds for.
        self._mask = NO_TOKENS
        self._mask_position: Position | None = None
        self._mask_threads = _NO_THREADS
        self._mask_room = 0
        self._is_binding = False
        # Hosts pass the same array at every step, so the view of its row is kept.
        self._target: object = None
        self._target_row: i64 = 0
        self._row_view: Any = None
        self._row_padding: Any = None

    @property
    def is_complete(self) -> bool:
        """The text so far is a whole valid output."""
        return self._position.is_complete

    @property
    def is_finished(self) -> bool:
        """An end token was taken."""
        return self._position.is_finished

    @property
    def token_count(self) -> int:
        return self._position.token_count

    @property
    def is_budget_binding(self) -> bool:
        """`max_tokens` is near enough that it may be narrowing the current mask."""
        self._current_mask()
        return self._is_binding

    def fill_mask(self, bitmask: object, row: i64 = 0) -> None:
        """Write the allowed tokens into one row of an int32 array or CPU tensor from `allocate_mask`."""
        if bitmask is not self._target or row != self._target_row:
            self._aim(bitmask, row)
        mask = self._current_mask()
        if len(mask) == 0:
            raise DeadEndError(f"no token is allowed here; expected {self.expected()}")
        self._row_view[:] = mask
        if self._row_padding is not None:
            self._row_padding.fill(0)

    def _aim(self, bitmask: Any, row: i64) -> None:
        array: Any = bitmask if isinstance(bitmask, np.ndarray) else np.asarray(bitmask)
        words = self._scanner.word_count
        if isinstance(bitmask, list) or array.ndim != 2 or array.dtype != np.int32 or array.shape[1] < words:
            raise HandrailError(f"the bitmask must be an int32 array of shape [rows, {words}] or wider")
        if not 0 <= row < len(array):
            raise HandrailError(f"row {row} is outside the bitmask's {len(array)} rows")
        self._row_view = memoryview(array[row, :words])
        self._row_padding = array[row, words:] if array.shape[1] > words else None
        self._target = bitmask
        self._target_row = row

    def _current_mask(self) -> vec[i32]:
        """Empty at a dead end."""
        position, budget = self._position, self._budget
        if position is self._mask_position:
            return self._mask
        last = self._mask_position
        is_same = (
            position.threads is self._mask_threads
            and last is not None
            and last.is_complete == position.is_complete
        )
        if not is_same or (budget is not None and budget.room(position) < self._mask_room):
            self._mask = self._build_mask(position)
        self._mask_position = position
        return self._mask

    def _build_mask(self, position: Position) -> vec[i32]:
        builder: MaskBuilder
        if self._budget is None:
            builder = MaskBuilder(self._scanner, position)
            mask = builder.build()
        else:
            builder = budgeted = BudgetedMaskBuilder(self._budget, position)
            mask = budgeted.build()
            self._mask_room = budgeted.needed_room
            self._is_binding = budgeted.is_binding
        self._mask_threads = position.threads if builder.is_reusable else _NO_THREADS
        if self._banned:
            for banned in self._banned:
                clear_token(mask, banned)
        for token in self._end_tokens:
            if position.is_complete:
                set_token(mask, token)
            elif not self._scanner.is_special(token):
                clear_token(mask, token)
        return NO_TOKENS if is_blank(mask) else mask

    def advance(self, token_id: i64) -> bool:
        """Take a token. If it is not allowed, return False and change nothing."""
        position, scanner = self._position, self._scanner
        if not 0 <= token_id < len(scanner.spellings):
            return False
        is_end = token_id in self._end_tokens
        if is_end and position.is_complete:
            self._position = Position(position, b"", [], True)
            self._position.is_finished = True
            return True
        data = scanner.spellings[token_id]
        if not data or (is_end and not scanner.is_special(token_id)):
            return False
        if self._banned and int(token_id) in self._banned:
            return False
        if self._budget is not None:
            mask = self._current_mask()
            if len(mask) == 0 or not has_token(mask, token_id):
                return False
        following = consume(position, data)
        if following is None:
            return False
        if is_end and following.is_complete:  # the constraint itself closes with this end token
            following.threads = []
            following.is_finished = True
        if self._counts_tokens:
            following.threads = [
                Thread(lexeme, thread.then)
                for thread in following.threads
                for lexeme in thread.then.after_token(thread.lexeme, following.token_count)
            ]
        witness = position.witness
        if witness and witness[-1] == token_id:
            following.witness = witness[:-1]
        self._position = following
        return True

    def rollback(self, count: i64 = 1) -> None:
        """Undo the last `count` tokens, an end token included."""
        position = self._position
        if not 0 <= count <= position.token_count:
            raise HandrailError(f"cannot roll back {count} tokens: {position.token_count} were taken")
        for _ in range(count):
            position = position.parent or position
        self._position = position

    def reset(self) -> None:
        self._position = self._start

    def fork(self) -> Matcher:
        """An independent matcher at the same point, with the same history."""
        return self._with_budget(self._budget)

    def without_budget(self) -> Matcher:
        return self._with_budget(None)

    def _with_budget(self, budget: Budget | None) -> Matcher:
        other = Matcher(self._scanner, self._start, self._counts_tokens, self._eos_ids, self._banned, budget)
        other._position = self._position
        return other

    def __copy__(self) -> Matcher:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Matcher:
        return self.fork()

    def forced_bytes(self) -> bytes:
        """The bytes that every valid output has next."""
        position: Position | None = self._position
        forced = bytearray()
        while position is not None and not position.is_complete:
            options = bytes(next_bytes(position, 2))
            if len(options) != 1 or options == SPECIAL_MARK:
                break
            forced += options
            position = consume(position, options)
        return bytes(forced)

    def completion(self) -> bytes | None:
        """A short text that finishes the output, with special tokens as their names."""
        end = complete(self._position)
        data = None if end is None else end.text_since(self._position.offset)
        return None if data is None else data.replace(SPECIAL_MARK, b"")

    def expected(self) -> str:
        """What can come next, in words."""
        return describe_next(self._position)


def start_matcher(
    scanner: Scanner, part: Part, eos_ids: frozenset[int], banned: frozenset[int], max_tokens: int | None
) -> Matcher:
    start = begin(part)
    budget = None
    if max_tokens is not None:
        unusable = banned | {token for token in eos_ids if not scanner.is_special(token)}
        budget = Budget(scanner, max_tokens, unusable)
        if not budget.has_every_byte or part.bound() > budget.room(start):
            witness = start.witness = budget.witness(start)
            if witness is None:
                raise BudgetError("found no valid output that this vocabulary can spell")
            if len(witness) >= max_tokens:
                needed = len(witness) + 1
                raise BudgetError(f"found no valid output in {max_tokens} tokens; {needed} would do", needed)
    return Matcher(scanner, start, part.counts_tokens, eos_ids, banned, budget)
