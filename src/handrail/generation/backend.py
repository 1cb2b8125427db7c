"""What generation needs of a model. Everything above this interface works on NumPy logits."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from handrail.engine.vocabulary import Vocabulary

Logits = NDArray[np.float32]
Tokens = tuple[int, ...]
Message = Mapping[str, Any]
Tool = Mapping[str, Any]


class Query(NamedTuple):
    """Asks for the next-token logits after each of the last `rows` tokens of a whole sequence."""

    tokens: Tokens
    rows: int = 1


class Backend(Protocol):
    """A language model. Calls to `forward` never overlap; any thread may encode at any time.

    Queries repeat their whole history, so that a caller can branch, rewind or vanish without notice.
    A back end is fast by caching the prefixes it has seen.
    """

    name: str
    vocabulary: Vocabulary
    context_length: int
    # How many guessed tokens one pass can check cheaply. 0 if the cache cannot drop a wrong guess.
    draft_capacity: int

    def encode(self, text: str) -> list[int]:
        """The model's own tokens for plain text, with no special token added or recognised."""

    def encode_chat(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> list[int]:
        """The tokens that the assistant's reply follows. Raises `RequestError` if the template refuses."""

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        """For each query, an array [rows, width >= vocabulary.size], which later calls leave unchanged."""

    def forget(self) -> None:
        """Drops the cached prefixes, so that even the rounding of what follows owes nothing to the past."""
