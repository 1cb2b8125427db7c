"""Turns a request into the job that its method calls for."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from handrail.generation.batcher import Job, gather
from handrail.generation.best import search_best
from handrail.generation.exact import sample_exactly
from handrail.generation.masked import MaskedDecoder
from handrail.generation.request import Request
from handrail.generation.result import Delta, Result
from handrail.generation.smc import sample_by_smc
from handrail.generation.trace import Step

OnDelta = Callable[[Delta], None]


def _sample_masked(
    request: Request, random: np.random.Generator, on_delta: OnDelta | None = None
) -> Job[list[Result]]:
    def listen(output: int, text: str, steps: Sequence[Step]) -> None:
        if on_delta:
            on_delta(Delta(output, text, steps))

    return gather(
        MaskedDecoder(request, own_random, partial(listen, output) if on_delta else None).run()
        for output, own_random in enumerate(random.spawn(request.options.n))
    )


_METHODS: dict[str, Callable[[Request, np.random.Generator], Job[list[Result]]]] = {
    "masked": _sample_masked,
    "exact": sample_exactly,
    "smc": sample_by_smc,
    "best": search_best,
}


def decode(request: Request, random: np.random.Generator, on_delta: OnDelta | None) -> Job[list[Result]]:
    """Text that a search or an abstention could still take back is announced only at the end."""
    if request.options.method == "masked" and request.options.min_mass is None:
        return (yield from _sample_masked(request, random, on_delta))
    results = yield from _METHODS[request.options.method](request, random)
    if on_delta:
        for output, result in enumerate(results):
            on_delta(Delta(output, result.text, result.steps))
    return results
