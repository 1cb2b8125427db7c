"""Where to go back to when a path runs into a dead end or a banned word, and what to remember of it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from handrail.constraints.base import Constraint
from handrail.generation.backend import Tokens
from handrail.generation.distribution import MIN_CANDIDATES
from handrail.generation.trace import Candidate, Step

MAX_BACKTRACKS = 128  # in a row, without the output growing longer than it has been
BAN_REACH = 16  # how many tokens back the start of a banned phrase is looked for
_LAST_RESORT = 1e-12
_JSON_SPACE_ESCAPE = re.compile(r"\\[nrt]")


class _Discount(NamedTuple):
    masked_probability: float
    factor: float  # the share of the token's probability that is not known to fail


class Backtracker:
    """Keeps, for each prefix, how much less likely each next token is than the mask makes it look."""

    def __init__(self, constraint: Constraint) -> None:
        self._bans = constraint.bans
        self._discounts: dict[Tokens, dict[int, _Discount]] = {}
        self._ban_sites: set[Tokens] = set()
        self._longest = 0
        self._backtracks = 0

    def discounts(self, written: Tokens) -> dict[int, float]:
        return {token_id: each.factor for token_id, each in self._discounts.get(written, {}).items()}

    def leave_dead_end(self, steps: Sequence[Step], floor: int) -> int | None:
        """How many steps to keep, at least `floor`, or None to give up."""
        if len(steps) <= floor or not self._may_backtrack(steps):
            return None
        self._discount(steps, len(steps) - 1, 0.0)
        # Whitespace is seldom to blame, and has too many spellings to try one by one.
        last = max((index for index in range(floor, len(steps)) if steps[index].token.strip()), default=floor)
        if last < len(steps) - 1:
            self._discount(steps, last, _LAST_RESORT)
        return last

    def find_banned_word(self, steps: Sequence[Step], step: Step) -> tuple[int, Candidate] | None:
        """If `step` turns the model from finishing a banned word: where that began, and what was refused."""
        refused = [each for each in step.candidates[:MIN_CANDIDATES] if not each.is_allowed]
        if not self._bans or not refused or _token_ids(steps) in self._ban_sites:
            return None
        recent = steps[-BAN_REACH:]
        data = b"".join(each.token for each in recent)
        written = len(data.decode(errors="ignore"))
        for candidate in refused:
            text = (data + candidate.output).decode(errors="ignore")
            spans = [span for ban in self._bans for span in ban.find(_JSON_SPACE_ESCAPE.sub("  ", text))]
            if starts := [start for start, end in spans if start < written <= end]:
                ends = list(accumulate(len(each.token) for each in recent))
                index = bisect_right(ends, len(text[: min(starts)].encode()))
                return len(steps) - len(recent) + index, candidate
        return None

    def leave_banned_word(self, steps: Sequence[Step], start: int, allowed_mass: float) -> bool:
        """Takes the banned word's probability away from each token that led to it. False if out of tries."""
        if not self._may_backtrack(steps):
            return False
        self._ban_sites.add(_token_ids(steps))
        factor = allowed_mass
        for index in reversed(range(start, len(steps))):
            siblings = self._discount(steps, index, max(factor, _LAST_RESORT))
            untouched = max(0.0, 1 - sum(each.masked_probability for each in siblings))
            factor = untouched + sum(each.masked_probability * each.factor for each in siblings)
        return True

    def _discount(self, steps: Sequence[Step], index: int, factor: float) -> list[_Discount]:
        discounts = self._discounts.setdefault(_token_ids(steps[:index]), {})
        step = steps[index]
        # Denied " Paris", a model tries "Paris" glued to the last word, which a whole-word ban lets through.
        twins = [each for each in step.candidates if factor and each.token == step.token.lstrip()]
        for token in [step, *twins]:
            discounts[token.token_id] = _Discount(token.masked_probability, factor)
        return list(discounts.values())

    def _may_backtrack(self, steps: Sequence[Step]) -> bool:
        if len(steps) > self._longest:
            self._longest, self._backtracks = len(steps), 0
        self._backtracks += 1
        return self._backtracks <= MAX_BACKTRACKS


def _token_ids(steps: Sequence[Step]) -> Tokens:
    return tuple(step.token_id for step in steps)
