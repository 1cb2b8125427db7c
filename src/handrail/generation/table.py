"""A model given as a table, so that the truth about it can be worked out by hand."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from handrail.engine.vocabulary import Vocabulary
from handrail.generation.backend import Logits, Message, Query, Tokens, Tool

END = "<end>"
Table = Callable[[str], Mapping[str, float]]


class TableBackend:
    """`table` maps the text so far to the next token's probabilities, with `END` for the end token.

    The prompt is not read. Tokens that a row leaves out have probability 0.
    """

    name = "table"
    context_length = 4096
    draft_capacity = 32

    def __init__(self, tokens: Sequence[str], table: Table) -> None:
        self._names = [END, *tokens]
        self._table = table
        self.vocabulary = Vocabulary([name.encode() for name in self._names], eos_ids=[0], special_ids=[0])
        self.passes = 0

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(text.encode())

    def encode_chat(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> list[int]:
        return [0]

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        self.passes += 1
        return [
            np.stack([self._row(tokens[1 : len(tokens) - back]) for back in reversed(range(rows))])
            for tokens, rows in queries
        ]

    def forget(self) -> None:
        """A table caches nothing."""

    def _row(self, tokens: Tokens) -> Logits:
        row = self._table("".join(self._names[token] for token in tokens))
        with np.errstate(divide="ignore"):
            return np.log([row.get(name, 0.0) for name in self._names]).astype(np.float32)
