"""Constrain `generate` and pipelines in Hugging Face transformers."""

import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from handrail.constraints.base import Constraint
from handrail.engine.vocabulary import Vocabulary
from handrail.hosts.tracking import BatchTracker


class LogitsProcessor(transformers.LogitsProcessor):
    """Takes one constraint, or one for each prompt of a batch. It serves one `generate` call at a time.

    With `max_tokens` equal to `max_new_tokens`, each output is complete before it would be cut off.
    `eos_ids` is needed only if `generate` is told to stop at other tokens than the model's own.
    """

    def __init__(
        self,
        constraint: Constraint | Sequence[Constraint],
        tokenizer: Any,
        *,
        max_tokens: int | None = None,
        eos_ids: Iterable[int] | None = None,
    ) -> None:
        constraints = [constraint] if isinstance(constraint, Constraint) else constraint
        vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_ids)
        padding_id = getattr(tokenizer, "pad_token_id", None)
        self._tracker = BatchTracker(
            constraints, vocabulary, max_tokens, [] if padding_id is None else [padding_id]
        )
        self._spare_buffers: deque[NDArray[np.uint8]] = deque(maxlen=2)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        masked = self._allocate_like(scores) if scores.is_cpu else torch.empty_like(scores)
        self._tracker.mask(input_ids.cpu().numpy(), scores, masked)
        return masked

    def reset(self) -> None:
        """Forget the last call. Only a prompt that looks like a step of that call needs this."""
        self._tracker.reset()

    def _allocate_like(self, scores: torch.Tensor) -> torch.Tensor:
        """Reuse a result that the host has let go of: fresh pages cost far more than the masking."""
        buffer = self._spare_buffers.pop() if self._spare_buffers else None
        if buffer is None or len(buffer) != scores.nbytes:
            buffer = np.empty(scores.nbytes, np.uint8)
        loan = buffer.view()  # lives exactly as long as some tensor uses the memory
        weakref.finalize(loan, self._spare_buffers.append, buffer)
        return torch.from_numpy(loan).view(scores.dtype).view(scores.shape)
