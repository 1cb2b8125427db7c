"""Runs a guard, which is a layer above this one, around decoding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from handrail.constraints.base import Constraint
from handrail.errors import DeadEndError
from handrail.generation.backend import Backend, Message
from handrail.generation.batcher import Job, gather
from handrail.generation.methods import OnDelta, decode
from handrail.generation.options import Options
from handrail.generation.request import Request
from handrail.generation.result import Delta, Result, Verdict


class Turn(Protocol):
    """One prompt and its attempts. `verdict` is None while the model is still, or again, to be asked."""

    @property
    def messages(self) -> list[dict[str, Any]]: ...
    @property
    def verdict(self) -> Verdict | None: ...
    def feed(self, chunk: str) -> str: ...
    def finish(self) -> str: ...


class Guard(Protocol):
    @property
    def bans(self) -> tuple[Constraint, ...]: ...
    def begin(
        self,
        messages: Sequence[Message],
        constraint: Constraint | None = None,
        *,
        bans_enforced: bool = False,
    ) -> Turn: ...


class GuardedDecoder:
    """Deltas carry only text that the guard has released, and no steps."""

    def __init__(
        self,
        backend: Backend,
        guard: Guard,
        constraint: Constraint | None,
        options: Options,
        random: np.random.Generator,
        on_delta: OnDelta | None,
    ) -> None:
        self._backend = backend
        self._guard = guard
        self._constraint = constraint
        self._options = options
        self._random = random
        self._on_delta = on_delta

    def run(self, messages: Sequence[Message]) -> Job[list[Result]]:
        outputs = range(self._options.n)
        turns = [self._guard.begin(messages, self._constraint, bans_enforced=True) for _ in outputs]
        if (verdict := turns[0].verdict) is not None:  # the prompt was rejected
            for output in outputs:
                self._show(output, verdict.text)
            return [Result(verdict.text, "content_filter", verdict=verdict) for _ in outputs]
        results = yield from self._attempt(turns, 0)
        return (yield from gather(map(self._settle, outputs, turns, results)))

    def _attempt(self, turns: list[Turn], first_output: int) -> Job[list[Result]]:
        constraint = self._constraint
        for ban in self._guard.bans:
            constraint = ban if constraint is None else constraint & ban
        request = Request(self._backend, turns[0].messages, constraint, replace(self._options, n=len(turns)))

        def feed(delta: Delta) -> None:
            self._show(first_output + delta.output, turns[delta.output].feed(delta.text))

        try:
            results = yield from decode(request, self._random, feed if self._on_delta else None)
        except DeadEndError:
            pass  # its message holds text that the guard has not passed, so it is not even kept as a cause
        else:
            if not self._on_delta:
                for output, result in enumerate(results):
                    feed(Delta(output, result.text, ()))
            return [self._without_alternatives(result) for result in results]
        raise DeadEndError("generation reached a dead end, and backtracking found no way on")

    def _without_alternatives(self, result: Result) -> Result:
        """Drops the other outputs of an estimate, which no guard has seen, and whatever a guard prevented."""
        result = replace(result, estimate=result.estimate and replace(result.estimate, probabilities={}))
        if not self._guard.bans:
            return result
        return replace(
            result,
            steps=tuple(replace(step, candidates=()) for step in result.steps),
            fields={pointer: replace(field, wanted=None) for pointer, field in result.fields.items()},
        )

    def _settle(self, output: int, turn: Turn, result: Result) -> Job[Result]:
        while not result.abstention:
            self._show(output, turn.finish())
            if turn.verdict is not None:
                return _apply(turn.verdict, result)
            (result,) = yield from self._attempt([turn], output)
        return replace(result, steps=(), fields={}, abstention="a value was forced beyond min_mass")

    def _show(self, output: int, text: str) -> None:
        if self._on_delta and text:
            self._on_delta(Delta(output, text, ()))


def _apply(verdict: Verdict, result: Result) -> Result:
    # The steps can hold more than the guard saw: a stop string, and the rest of its last token.
    if verdict.text.encode() == b"".join(step.output for step in result.steps) and not verdict.rejected:
        return replace(result, verdict=verdict)
    is_valid = (
        not verdict.rejected and result.constraint is not None and result.constraint.matches(verdict.text)
    )
    return replace(
        result,
        text=verdict.text,
        finish_reason="content_filter" if verdict.rejected else result.finish_reason,
        steps=(),
        fields={},
        verdict=verdict,
        constraint=result.constraint if is_valid else None,
    )
