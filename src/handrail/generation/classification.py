"""The probability of each whole label, from one batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from handrail.errors import DeadEndError, RequestError
from handrail.generation.backend import Backend, Message, Query, Tokens
from handrail.generation.batcher import Job, gather
from handrail.generation.distribution import log_sum_exp
from handrail.generation.options import check_range, check_unicode
from handrail.generation.request import encode_prompt


@dataclass(frozen=True)
class Classification:
    """`probabilities` sum to 1. `allowed_mass` is the chance that the free model replies with a label."""

    label: str | None  # the likeliest, or None after an abstention
    probabilities: dict[str, float]
    allowed_mass: float
    abstention: str | None = None


def classify(
    backend: Backend, messages: Sequence[Message], labels: Sequence[str], min_mass: float | None
) -> Job[Classification]:
    if isinstance(labels, str) or not labels or not all(isinstance(label, str) and label for label in labels):
        raise RequestError("labels must be a list of non-empty strings")
    check_unicode("labels", list(labels))
    if min_mass is not None:
        check_range("min_mass", min_mass, Real, 0, 1)
    prompt = encode_prompt(backend, messages)
    spellings = {label: tuple(backend.encode(label)) for label in labels}
    if len(prompt) + max(map(len, spellings.values())) > backend.context_length:
        raise RequestError(f"the prompt and a label overflow the context window of {backend.context_length}")
    scores = np.array((yield from gather(_score(backend, prompt, tokens) for tokens in spellings.values())))
    if (log_mass := log_sum_exp(scores)) == -math.inf:
        raise DeadEndError("the model gives every label probability 0")
    probabilities = dict(zip(spellings, np.exp(scores - log_mass).tolist(), strict=True))
    mass = math.exp(min(log_mass, 0.0))
    if min_mass is not None and mass < min_mass:
        reason = (
            f"the labels hold {100 * mass:.2g}% of the model's probability; it wanted to say something else"
        )
        return Classification(None, probabilities, mass, reason)
    return Classification(max(probabilities, key=probabilities.__getitem__), probabilities, mass)


def _score(backend: Backend, prompt: Tokens, label: Tokens) -> Job[float]:
    """The end token counts, or "no" would take the probability of "none" as well."""
    (rows,) = yield [Query(prompt + label, len(label) + 1)]
    wanted = [*([token_id] for token_id in label), list(backend.vocabulary.eos_ids)]
    score = 0.0
    for row, token_ids in zip(rows, wanted, strict=True):
        if (logit := log_sum_exp(row[token_ids])) == -math.inf:
            return -math.inf
        score += logit - log_sum_exp(row)
    return score
