"""Follow a batch from its token ids alone, for hosts that call `processor(input_ids, scores)`.

Such a host reorders rows, rewinds them and starts new prompts, all without notice.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.constraints.base import Constraint
from handrail.engine.logits import Logits, allocate_mask, copy_masked
from handrail.engine.matcher import Matcher
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import DeadEndError, HandrailError
from handrail.hosts.masks import allow_only

TokenIds = NDArray[np.integer[Any]]


class BatchTracker:
    """Holds a matcher for each row. One that lags behind its row's tokens has met a banned token."""

    def __init__(
        self,
        constraints: Sequence[Constraint],
        vocabulary: Vocabulary,
        max_tokens: int | None,
        padding_ids: Iterable[int] = (),
    ) -> None:
        if not constraints:
            raise HandrailError("give at least one constraint")
        self._fresh = [constraint.matcher(vocabulary, max_tokens=max_tokens) for constraint in constraints]
        self._vocabulary = vocabulary
        self._padding_ids = {*padding_ids, *vocabulary.eos_ids}
        self.reset()

    def reset(self) -> None:
        """Take the next call's tokens as a prompt, whatever they are."""
        self._seen: TokenIds = np.empty((0, 0), np.int64)
        self._prompt_length = 0
        self._matchers: list[Matcher] = []
        self._bitmask = allocate_mask(0, self._vocabulary.size)
        self._scores_width = 0

    def mask(self, token_ids: TokenIds, scores: Logits, masked: Logits) -> None:
        """Write to `masked`, since the host may keep the raw scores or pass them again."""
        if not self._continue(token_ids):
            self._start(token_ids, scores.shape[-1])
        self._seen = token_ids.copy()
        length = token_ids.shape[1] - self._prompt_length
        eos_ids = self._vocabulary.eos_ids
        for row, matcher in enumerate(self._matchers):
            if matcher.token_count == length:
                matcher.fill_mask(self._bitmask, row)
            else:
                allow_only(eos_ids, self._bitmask, row)
        for row in copy_masked(scores, self._bitmask, masked):
            matcher = self._matchers[row]
            if matcher.token_count == length and not matcher.is_finished:
                raise DeadEndError(
                    f"row {row}: the constraint expects {matcher.expected()}, but another logits processor "
                    "or a setting such as min_new_tokens has banned every such token"
                )
            masked[row, eos_ids[0]] = 0  # The host discards this row's token, but cannot sample from nothing.

    def _start(self, prompts: TokenIds, scores_width: int) -> None:
        rows, self._prompt_length = prompts.shape
        if rows % len(self._fresh):
            raise HandrailError(f"{len(self._fresh)} constraints do not fit a batch of {rows} rows")
        if self._scores_width not in (0, scores_width):
            raise HandrailError(
                "the scores have changed width. An assistant model must share the main model's vocabulary; "
                "to move this processor to another model, call reset() first"
            )
        # Beams and several samples of one prompt are neighbouring rows.
        self._matchers = [matcher.fork() for matcher in self._fresh for _ in range(rows // len(self._fresh))]
        self._bitmask = allocate_mask(rows, self._vocabulary.size)
        self._scores_width = scores_width

    def _continue(self, token_ids: TokenIds) -> bool:
        """Move on if each row is the start of a row seen last time, and one token more."""
        rows, known = token_ids.shape[0], token_ids.shape[1] - 1
        if rows != len(self._matchers) or not self._prompt_length <= known <= self._seen.shape[1]:
            return False
        before, prefixes = self._seen[:, :known], token_ids[:, :known]
        if not (before == prefixes).all() and not self._reorder(before, prefixes):
            return False
        position = known - self._prompt_length
        refused = []
        for row, (matcher, token_id) in enumerate(
            zip(self._matchers, token_ids[:, known].tolist(), strict=True)
        ):
            surplus = matcher.token_count - position
            if surplus > 0:
                matcher.rollback(surplus)
            if surplus >= 0 and not matcher.advance(token_id) and not matcher.is_finished:
                refused.append(row)
        if refused and known < self._seen.shape[1]:
            return False  # A host rewinds only to take an allowed token, so this is a new prompt.
        for row in refused:
            self._check_refusal(token_ids, row)
        return True

    def _reorder(self, before: TokenIds, prefixes: TokenIds) -> bool:
        copies = len(before) // len(self._fresh)
        known = {
            (row // copies, before[row].tobytes()): matcher for row, matcher in enumerate(self._matchers)
        }
        keys = [(row // copies, prefix.tobytes()) for row, prefix in enumerate(prefixes)]
        if not all(key in known for key in keys):
            return False
        self._matchers = [known[key].fork() for key in keys]
        return True

    def _check_refusal(self, token_ids: TokenIds, row: int) -> None:
        """A banned token is harmless as padding, or in a spare beam that ranks below every valid one."""
        token_id = int(token_ids[row, -1])
        prompts, length = token_ids[:, : self._prompt_length], token_ids.shape[1] - self._prompt_length
        beams = [self._matchers[other] for other in np.flatnonzero((prompts == prompts[row]).all(axis=1))]
        if token_id in self._padding_ids or any(
            beam.is_finished or beam.token_count == length for beam in beams
        ):
            return
        raise DeadEndError(
            f"row {row} took token {token_id} where the constraint expects {self._matchers[row].expected()}. "
            "Handrail's processor must come after all others that ban or force tokens"
        )
