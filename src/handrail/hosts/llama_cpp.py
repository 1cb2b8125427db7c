"""Constrain completions in llama-cpp-python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.constraints.base import Constraint
from handrail.engine.vocabulary import Vocabulary
from handrail.hosts.tracking import BatchTracker


class _Sampling:
    """Stands in for `Llama.sample`, to make up for two things that it withholds from a logits processor.

    Processors run in a C callback, which swallows an exception and samples on unmasked. And with a draft
    model, they are shown drafts that come after the token being chosen.
    """

    def __init__(self, llama: Any) -> None:
        self._llama, self._sample = llama, llama.sample
        # How many tokens precede the one being sampled, if one is.
        self.length: int | None = None
        self.error: BaseException | None = None

    def __call__(self, *arguments: Any, idx: int | None = None, **options: Any) -> int:
        self.length, self.error = self._llama.n_tokens if idx is None else idx + 1, None
        try:
            token_id: int = self._sample(*arguments, idx=idx, **options)
        finally:
            self.length = None
        if self.error is not None:
            raise self.error
        return token_id


class LogitsProcessor:
    """Takes a constraint and a loaded `llama_cpp.Llama`, and can be used for any number of completions.

    With the completion's `max_tokens`, each output is complete before it would be cut off.
    """

    def __init__(self, constraint: Constraint, llama: Any, *, max_tokens: int | None = None) -> None:
        self._tracker = BatchTracker([constraint], Vocabulary.from_tokenizer(llama), max_tokens)
        if not isinstance(llama.sample, _Sampling):
            llama.sample = _Sampling(llama)
        self._sampling: _Sampling = llama.sample

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        # The scores are one field of an array of records. Masking is faster on a plain copy.
        rows = np.ascontiguousarray(scores)[None]
        masked = np.empty(len(scores), np.float32)
        try:
            self._tracker.mask(input_ids[None, : self._sampling.length], rows, masked[None])
        except BaseException as error:
            if self._sampling.length is None:
                raise
            self._sampling.error = error
            return np.zeros_like(scores)  # The token is discarded, but llama.cpp aborts if it has none.
        return masked

    def reset(self) -> None:
        """Forget the last completion. Only a prompt that looks like a step of it needs this."""
        self._tracker.reset()
