"""Runs one sequence at a time on the model's own cache, which works for any architecture."""

from collections.abc import Sequence

import torch
from transformers import Cache, PreTrainedModel

from handrail.generation.backend import Logits, Query, Tokens

_IDLE_CACHES = 4


class PlainRunner:
    """A recurrent state cannot be rewound, so a query that extends no kept sequence starts afresh."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._caches: dict[Tokens, dict[str, Cache]] = {}  # each under the name its model gives it

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        answers = {query: self._answer(query) for query in dict.fromkeys(queries)}
        self._caches = dict(list(self._caches.items())[-len(queries) - _IDLE_CACHES :])
        return [answers[query] for query in queries]

    def forget(self) -> None:
        self._caches = {}

    def _answer(self, query: Query) -> Logits:
        # Only one new token may follow a cache: some recurrent layers misread a longer run.
        cache = self._caches.pop(query.tokens[:-1], {}) if query.rows == 1 else {}
        tokens = query.tokens[-1:] if cache else query.tokens
        inputs = torch.tensor([tokens], device=self._model.device)
        output = self._model(input_ids=inputs, use_cache=True, **cache)
        self._caches[query.tokens] = {name: item for name, item in output.items() if isinstance(item, Cache)}
        logits: Logits = output.logits[0, -query.rows :].to("cpu", torch.float32, copy=True).numpy()
        return logits
