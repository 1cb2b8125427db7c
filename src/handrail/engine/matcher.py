"""One output's progress through a constraint, token by token."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import extend, vec
from mypy_extensions import i32, i64

from handrail.engine.bitmasks import (
    NO_TOKENS,
    clear_token,
    copy_of,
    has_token,
    is_blank,
    set_token,
    set_tokens,
)
from handrail.engine.budget import Budget
from handrail.engine.budget_masks import BudgetedMaskBuilder
from handrail.engine.completion import complete
from handrail.engine.expected import describe_next
from handrail.engine.machine import Machine
from handrail.engine.masks import MaskBuilder, Plan
from handrail.engine.scanner import Scanner
from handrail.engine.threads import State, Thread, Trail
from handrail.engine.trie import SPECIAL_MARK
from handrail.engine.work import WorkSpent, begin_call
from handrail.errors import BudgetError, DeadEndError, HandrailError, LimitError
from handrail.limits import CALL_WORK

_MOST_FORCED: Final = 1 << 16
_WRITTEN_OUT: Final = 20_000  # bytes of a shortest output that are worth tokenising just to refuse a budget
_WHOLE: Final = slice(None)
_FINISHED: Final = State((), True)


@final
class Matcher:
    """Made by `Constraint.matcher`. Use one from one thread at a time; `fork` it for another."""

    def __init__(
        self, scanner: Scanner, machine: Machine, rules: TokenRules, budget: Budget | None, trail: Trail
    ) -> None:
        self._scanner = scanner
        self._machine = machine
        self._rules = rules
        self._budget = budget
        self._trail = trail
        # The last mask, and the plan and the trail that it was made for.
        self._mask = NO_TOKENS
        self._mask_plan: Plan | None = None
        self._mask_trail: Trail | None = None
        self._is_binding = False
        # Empty, with room for one mask: extending it writes there, in memory that the CPU has cached.
        self._scratch = NO_TOKENS
        self._has_scratch = False
        # Hosts pass the same array at every step, so the view of its row is kept.
        self._target: object = None
        self._target_row: i64 = 0
        self._row_view: Any = None
        self._row_padding: Any = None

    @property
    def is_complete(self) -> bool:
        """The text so far is a whole valid output."""
        return self._trail.state.is_complete

    @property
    def is_finished(self) -> bool:
        """An end token was taken."""
        return self._trail.state is _FINISHED

    @property
    def token_count(self) -> int:
        return self._trail.token_count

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
        self._row_view[_WHOLE] = mask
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
        trail = self._trail
        if trail is not self._mask_trail:
            plan = self._known_plan(trail) or self._make_plan(trail)
            while plan is not self._mask_plan:
                base = plan.base.mask
                if len(base):
                    self._mask = self._adjusted(base, plan.tokens, trail.state.is_complete)
                    self._mask_plan = plan
                    if not trail.state.is_complete:
                        self._drop_early_ends(trail)
                else:  # evicted meanwhile
                    plan = self._make_plan(trail)
            self._mask_trail = trail
        return self._mask

    def _adjusted(self, base: vec[i32], tokens: vec[i32], is_complete: bool) -> vec[i32]:
        """The whole mask, or an empty one if it allows nothing. `base` is left as it is."""
        mask, rules = base, self._rules
        if len(tokens) or is_complete or len(rules.unusable_ids):
            if not self._has_scratch:
                self._scratch, self._has_scratch = vec[i32](capacity=len(base)), True
            mask = extend(self._scratch, base)
            set_tokens(mask, tokens)
            for token in rules.unusable_ids:
                clear_token(mask, token)
            if is_complete:
                for end in rules.ends:
                    set_token(mask, end)
                return mask
        return mask if (len(tokens) and has_token(mask, i64(tokens[0]))) or not is_blank(mask) else NO_TOKENS

    def _drop_early_ends(self, trail: Trail) -> None:
        """A constraint may name an end token, but a host stops at it, so it must be the last."""
        for end in self._rules.ends:
            if len(self._mask) and has_token(self._mask, end):
                following = self._machine.consume(trail, self._scanner.spellings[end])
                if following is None or not following.state.is_complete:
                    mask = copy_of(self._mask)
                    clear_token(mask, end)
                    self._mask = NO_TOKENS if is_blank(mask) else mask

    def _known_plan(self, trail: Trail) -> Plan | None:
        plan, budget = trail.state.plan, self._budget
        if not isinstance(plan, Plan) or plan.base.owner != self._scanner.trie.id:
            return None
        if budget is not None:
            if not (budget.has_every_byte and 0 <= plan.needed_room <= budget.room(trail)):
                return None
            self._is_binding = False
        return plan

    def _make_plan(self, trail: Trail) -> Plan:
        begin_call()
        builder: MaskBuilder
        if self._budget is None:
            builder = MaskBuilder(self._scanner, self._machine, trail)
            plan = builder.build()
        else:
            builder = budgeted = BudgetedMaskBuilder(self._budget, trail)
            plan = budgeted.build()
            self._is_binding = budgeted.is_binding
        if builder.is_reusable:
            trail.state.plan = plan
        return plan

    def advance(self, token_id: i64) -> bool:
        """Take a token. If it is not allowed, return False and change nothing."""
        trail, scanner = self._trail, self._scanner
        if not 0 <= token_id < len(scanner.spellings):
            return False
        is_end = token_id in self._rules.ends
        if is_end and trail.state.is_complete:
            self._trail = Trail(trail, b"", _FINISHED)
            return True
        data = scanner.spellings[token_id]
        if not data or self._rules.forbids(token_id):
            return False
        if self._budget is not None:
            mask = self._current_mask()
            if len(mask) == 0 or not has_token(mask, token_id):
                return False
        begin_call()
        following = self._machine.proceed(trail, data)
        if following is None or (is_end and not following.state.is_complete):
            return False
        if is_end:  # the constraint itself closes with this end token
            following.state = _FINISHED
        elif self._machine.part.counts_tokens:
            following.state = _between_tokens(following.state, following.token_count)
        witness = trail.witness
        if witness and witness[-1] == token_id:
            following.witness = witness[:-1]
        self._trail = following
        return True

    def rollback(self, count: i64 = 1) -> None:
        """Undo the last `count` tokens, an end token included."""
        trail = self._trail
        if not 0 <= count <= trail.token_count:
            raise HandrailError(f"cannot roll back {count} tokens: {trail.token_count} were taken")
        for _ in range(count):
            trail = trail.parent or trail
        self._trail = trail

    def reset(self) -> None:
        self.rollback(self._trail.token_count)

    def fork(self) -> Matcher:
        """An independent matcher at the same point, with the same history."""
        other = Matcher(self._scanner, self._machine, self._rules, self._budget, self._trail)
        other._mask, other._mask_trail, other._is_binding = self._mask, self._mask_trail, self._is_binding
        self._has_scratch = False  # the mask in it is now shared
        return other

    def without_budget(self) -> Matcher:
        return Matcher(self._scanner, self._machine, self._rules, None, self._trail)

    def __copy__(self) -> Matcher:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Matcher:
        return self.fork()

    def forced_bytes(self) -> bytes:
        """The bytes that every valid output has next, up to 65,536 of them."""
        return self._machine.forced_bytes(self._trail, _MOST_FORCED).partition(SPECIAL_MARK)[0]

    def completion(self) -> bytes | None:
        """A short text that finishes the output, with special tokens as their names."""
        begin_call()
        try:
            rest = complete(self._machine, self._trail)
        except WorkSpent:
            rest = None
        if rest is None and self._machine.part.is_exact():
            raise LimitError(f"finishing needs over {CALL_WORK:,} units of work (CALL_WORK)")
        return None if rest is None else rest.text.replace(SPECIAL_MARK, b"")

    def expected(self) -> str:
        """What can come next, in words."""
        return describe_next(self._machine, self._trail)


def _between_tokens(state: State, token_count: int) -> State:
    threads = [
        thread if lexeme is thread.lexeme else Thread(lexeme, thread.then)
        for thread in state.threads
        for lexeme in thread.then.after_token(thread.lexeme, token_count)
    ]
    return state if tuple(threads) == state.threads else State(tuple(threads), state.is_complete)


@final
class TokenRules:
    """What is decided by a token's id: which tokens end the output, and which are never text."""

    def __init__(self, scanner: Scanner, eos_ids: frozenset[int], banned: frozenset[int]) -> None:
        self.ends = vec[i64](eos_ids)
        self.unusable = banned | {token for token in eos_ids if not scanner.is_special(token)}
        self.unusable_ids = vec[i64](self.unusable)

    def forbids(self, token: i64) -> bool:
        return len(self.unusable_ids) > 0 and int(token) in self.unusable


def start_matcher(
    scanner: Scanner,
    machine: Machine,
    eos_ids: frozenset[int],
    banned: frozenset[int],
    max_tokens: int | None,
) -> Matcher:
    start, rules = machine.start(), TokenRules(scanner, eos_ids, banned)
    budget = None
    if max_tokens is not None:
        budget = Budget(scanner, machine, max_tokens, rules.unusable)
        if machine.part.size() > max(_WRITTEN_OUT, max_tokens * scanner.trie.longest):
            raise _too_few(max_tokens, machine.part.bound() + 1)
        if not budget.has_every_byte or machine.part.bound() > budget.room(start):
            witness = start.witness = budget.witness(start)
            if witness is None:
                raise BudgetError("found no valid output that this vocabulary can spell")
            if len(witness) >= max_tokens:
                raise _too_few(max_tokens, len(witness) + 1)
    return Matcher(scanner, machine, rules, budget, start)


def _too_few(max_tokens: int, needed: int) -> BudgetError:
    return BudgetError(f"found no valid output in {max_tokens} tokens; {needed} would do", needed)
