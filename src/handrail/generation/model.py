"""The model as users hold it."""

import secrets
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar, cast, overload

import numpy as np

from handrail.constraints.base import Constraint
from handrail.errors import RequestError
from handrail.generation.backend import Backend
from handrail.generation.batcher import Batcher, Job, gather
from handrail.generation.classification import Classification, classify
from handrail.generation.explanation import Explanation
from handrail.generation.guarding import Guard, GuardedDecoder
from handrail.generation.methods import OnDelta, decode
from handrail.generation.options import Options
from handrail.generation.request import Prompt, Request, to_messages
from handrail.generation.result import Delta, Result

T = TypeVar("T")


class Model:
    """Decodes on a back end. Any number of threads may share one. Keyword options are those of `Options`."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._lock = threading.Lock()

    @overload
    def generate(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        *,
        guard: Guard | None = None,
        **options: Any,
    ) -> Result: ...

    @overload
    def generate(
        self,
        prompt: Sequence[Prompt],
        constraint: Constraint | Sequence[Constraint | None] | None = None,
        *,
        guard: Guard | None = None,
        **options: Any,
    ) -> list[Result]: ...

    def generate(
        self,
        prompt: Prompt | Sequence[Prompt],
        constraint: Constraint | Sequence[Constraint | None] | None = None,
        *,
        guard: Guard | None = None,
        **options: Any,
    ) -> Result | list[Result]:
        """One output, greedy by default. A list of prompts, with one constraint or one each, gives a list."""
        prompts = _as_batch(prompt)
        is_one_each = isinstance(constraint, Sequence) and prompts is prompt
        constraints: Any = constraint if is_one_each else [constraint] * len(prompts)
        if len(constraints) != len(prompts):
            raise RequestError(f"there are {len(prompts)} prompts and {len(constraints)} constraints")
        settings = _single_output_options(options)
        jobs = [
            self.job(one, its, settings, guard=guard) for one, its in zip(prompts, constraints, strict=True)
        ]
        results = [result for (result,) in self.run(gather(jobs))]
        return results if prompts is prompt else results[0]

    def sample(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        *,
        guard: Guard | None = None,
        **options: Any,
    ) -> list[Result]:
        """`n` outputs, by default exact samples at temperature 1."""
        defaults = {} if options.get("method") == "best" else {"method": "exact", "temperature": 1.0}
        return self.run(self.job(prompt, constraint, _options(defaults | options), guard=guard))

    def stream(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        *,
        guard: Guard | None = None,
        **options: Any,
    ) -> "Stream":
        """Like `generate`, as pieces of text that are never taken back."""
        deltas: deque[Delta] = deque()
        job = self.job(
            prompt, constraint, _single_output_options(options), guard=guard, on_delta=deltas.append
        )
        return Stream(self.batcher(), job, deltas)

    @overload
    def classify(  # type: ignore[overload-overlap]
        self, prompt: Prompt, labels: Sequence[str], *, min_mass: float | None = None
    ) -> Classification: ...

    @overload
    def classify(
        self, prompt: Sequence[Prompt], labels: Sequence[str], *, min_mass: float | None = None
    ) -> list[Classification]: ...

    def classify(
        self, prompt: Prompt | Sequence[Prompt], labels: Sequence[str], *, min_mass: float | None = None
    ) -> Classification | list[Classification]:
        """The probability that the whole reply is each label. A list of prompts gives a list."""
        prompts = _as_batch(prompt)
        results = self.run(
            gather(classify(self.backend, to_messages(one), labels, min_mass) for one in prompts)
        )
        return results if prompts is prompt else results[0]

    def explain(self, prompt: Prompt, constraint: Constraint | None = None, **options: Any) -> Explanation:
        """The output beside the one that the same seed gives with no constraint."""
        if options.get("seed") is None:
            options["seed"] = secrets.randbits(63)
        settings = _single_output_options(options)
        jobs = [self.job(prompt, constraint, settings), self.job(prompt, None, settings.unconstrained())]
        (result,), (free,) = self.run(gather(jobs))
        return Explanation(result, free)

    def job(
        self,
        prompt: Prompt,
        constraint: Constraint | None,
        options: Options,
        *,
        guard: Guard | None = None,
        on_delta: OnDelta | None = None,
    ) -> Job[list[Result]]:
        """A job for a batcher, which gives `options.n` results and calls `on_delta` as text is settled.

        Without a guard, the prompt is encoded and the constraint compiled here, in the caller's thread.
        """
        messages = to_messages(prompt)
        random = np.random.default_rng(None if options.seed is None else int(options.seed) % 2**64)
        if guard is not None:
            return GuardedDecoder(self.backend, guard, constraint, options, random, on_delta).run(messages)
        return decode(Request(self.backend, messages, constraint, options), random, on_delta)

    def batcher(self) -> Batcher:
        return Batcher(self.backend, self._lock)

    def run(self, job: Job[T]) -> T:
        """Drives one job to its end."""
        batcher = self.batcher()
        future = batcher.submit(job)
        while batcher.step():
            pass
        return future.result()


class Stream(Iterator[str]):
    """The model runs only while the stream is being read."""

    def __init__(self, batcher: Batcher, job: Job[list[Result]], deltas: deque[Delta]) -> None:
        self._batcher = batcher
        self._future = batcher.submit(job)
        self._deltas = deltas

    def __next__(self) -> str:
        while self._deltas or not self._future.done():
            if not self._deltas:
                self._batcher.step()
            elif text := self._deltas.popleft().text:
                return text
        self._future.result()  # raises the job's error, if it had one
        raise StopIteration

    @property
    def result(self) -> Result:
        """The whole result. Asking for it early runs the model to the end."""
        while self._batcher.step():
            pass
        return self._future.result()[0]


def _as_batch(prompt: Prompt | Sequence[Prompt]) -> Sequence[Prompt]:
    """The argument itself if it is a list of prompts, and otherwise a list that holds it."""
    is_batch = isinstance(prompt, list | tuple) and not any(isinstance(item, Mapping) for item in prompt)
    return cast("Sequence[Prompt]", prompt if is_batch else [prompt])


def _options(options: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if unknown := sorted(options.keys() - known):
        raise RequestError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
    return Options(**options)


def _single_output_options(options: Mapping[str, Any]) -> Options:
    if options.get("n", 1) != 1:
        raise RequestError("this gives one output for a prompt; use sample() for n of them")
    return _options(options)
