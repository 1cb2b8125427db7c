"""The usual method: mask, choose a token, repeat."""

import codecs
from collections.abc import Callable, Sequence

import numpy as np

from handrail.errors import DeadEndError
from handrail.generation.backend import Logits, Tokens
from handrail.generation.backtracking import BAN_REACH, Backtracker
from handrail.generation.batcher import Drafted, Job
from handrail.generation.distribution import Distribution, Indices
from handrail.generation.drafts import Drafter
from handrail.generation.request import Request
from handrail.generation.result import Result, conclude
from handrail.generation.trace import Step

DEAD_END_REACH = 64  # how many tokens a stream holds back when its constraint can lead to a dead end

Listener = Callable[[str, Sequence[Step]], None]


class MaskedDecoder:
    """Writes one output. A listener hears each piece of it once backtracking can no longer reach it."""

    def __init__(self, request: Request, random: np.random.Generator, listener: Listener | None) -> None:
        self._request = request
        self._random = random
        self._listener = listener
        self._matcher = request.matcher.fork()
        self._drafter = Drafter(request)
        self._backtracker = Backtracker(request.constraint)
        self._stops = [stop.encode() for stop in request.options.stop_strings]
        self._reach = BAN_REACH if request.constraint.bans else 0
        if listener is not None and not request.constraint.is_exact:
            self._reach = DEAD_END_REACH
        self._steps: list[Step] = []  # under the mask alone, which is what backtracking reckons with
        self._trace: list[Step] = []  # the same steps, less the probability that backtracking took away
        self._written: Tokens = ()
        self._data = b""
        self._fetched: dict[Tokens, Logits] = {}
        self._longest = 0
        self._released_steps = 0
        self._released_bytes = 0

    def run(self) -> Job[Result]:
        stop_offset = None
        while not self._matcher.is_finished and len(self._steps) < self._request.max_tokens:
            logits = yield from self._logits()
            try:
                step, traced = self._choose(logits)
            except DeadEndError:
                self._leave_dead_end()
                continue
            if self._leave_banned_word(step):
                continue
            self._take(step, traced)
            if (stop_offset := self._find_stop(step)) is not None:
                break
            self._release_settled()
        self._release(len(self._steps), stop_offset)
        return conclude(self._request, self._trace, stop_offset)

    def _logits(self) -> Job[Logits]:
        if self._written not in self._fetched:
            draft = self._drafter.draft(self._matcher, self._written)
            draft = draft[: self._request.max_tokens - len(self._written) - 1]
            (rows,) = yield [Drafted(self._request.prompt + self._written, draft)]
            self._fetched = {self._written + draft[:index]: row for index, row in enumerate(rows)}
        return self._fetched[self._written]

    def _choose(self, logits: Logits) -> tuple[Step, Step]:
        """The next step under the mask alone, and as the trace shows it."""
        distribution = Distribution(logits, self._matcher, self._request)
        if self._is_cornered(distribution.token_ids):
            raise DeadEndError
        is_sampling = bool(self._request.options.temperature)
        noise = self._random.standard_exponential(len(logits)) if is_sampling else None
        discounts = self._backtracker.discounts(self._written)
        token_id = distribution.choose(noise, discounts)
        is_forced_by_budget = False
        if self._matcher.is_budget_binding:
            unlimited = Distribution(logits, self._matcher.without_budget(), self._request)
            is_forced_by_budget = unlimited.choose(noise, discounts) != token_id
        log_probability = float(distribution.log_probabilities[token_id])
        step = distribution.summarise().step(token_id, log_probability, is_forced_by_budget)
        # What the token taken has lost shows at the steps after it, so here it counts in full.
        if refused := {other: factor for other, factor in discounts.items() if other != token_id}:
            return step, distribution.summarise(refused).step(token_id, log_probability, is_forced_by_budget)
        return step, step

    def _take(self, step: Step, traced: Step) -> None:
        self._matcher.advance(step.token_id)
        self._steps.append(step)
        self._trace.append(traced)
        self._written += (step.token_id,)
        self._data += step.output
        self._longest = max(self._longest, len(self._steps))

    def _keep_only(self, count: int) -> None:
        self._matcher.rollback(len(self._steps) - count)
        del self._steps[count:], self._trace[count:]
        self._written = self._written[:count]
        self._data = b"".join(step.output for step in self._steps)

    def _is_cornered(self, allowed: Indices) -> bool:
        """Whether only whitespace, which could run on for long, stands between here and a dead end."""
        tokens = self._request.backend.vocabulary.tokens
        return all(tokens[token_id].isspace() for token_id in allowed) and self._matcher.completion() is None

    def _leave_dead_end(self) -> None:
        count = self._backtracker.leave_dead_end(self._steps, self._released_steps)
        if count is None:
            text = self._data.decode(errors="replace")
            raise DeadEndError(
                f"backtracking found no way on: after {text!r}, expected {self._matcher.expected()}"
            )
        self._keep_only(count)

    def _leave_banned_word(self, step: Step) -> bool:
        """Goes back to choose again if, left alone, the model would now have finished a banned word."""
        found = self._backtracker.find_banned_word(self._steps, step)
        if found is None:
            return False
        start, refused = found
        if self._request.options.temperature:
            would_finish = self._random.random() >= step.allowed_mass
        else:
            would_finish = refused.raw_probability > step.raw_probability
        # The same floor whether or not anyone listens, so that streaming does not change the output.
        start = max(start, self._longest - BAN_REACH)
        if not would_finish or start >= len(self._steps):
            return False
        if not self._backtracker.leave_banned_word(self._steps, start, step.allowed_mass):
            return False
        self._keep_only(start)
        return True

    def _find_stop(self, step: Step) -> int | None:
        """Where the first stop string that this step completes begins, if the text may end there."""
        searched = len(self._data) - len(step.output)
        offsets = [self._data.find(stop, max(0, searched - len(stop) + 1)) for stop in self._stops]
        valid = (
            at for at in offsets if at >= 0 and self._request.constraint.matches(self._data[:at].decode())
        )
        return min(valid, default=None)

    def _release_settled(self) -> None:
        if self._listener is None:
            return
        count = max(0, len(self._steps) - self._reach)
        # The last few bytes could be the start of a stop string.
        unsettled = max(map(len, self._stops), default=1) - 1
        while count and unsettled > 0:
            count -= 1
            unsettled -= len(self._steps[count].output)
        self._release(count, None)

    def _release(self, count: int, stop_offset: int | None) -> None:
        if self._listener is None or count <= self._released_steps:
            return
        end = len(self._data) - sum(len(step.output) for step in self._steps[count:])
        text, used = codecs.utf_8_decode(self._data[:stop_offset][self._released_bytes : end])
        self._listener(text, self._trace[self._released_steps : count])
        self._released_steps = count
        self._released_bytes += used
