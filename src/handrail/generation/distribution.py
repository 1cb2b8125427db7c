"""One step's arithmetic: logits and a mask in, probabilities and a choice out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from handrail.engine.logits import allocate_mask, apply_mask
from handrail.engine.matcher import Matcher
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import DeadEndError, ModelError
from handrail.generation.backend import Logits
from handrail.generation.options import Options
from handrail.generation.request import Request
from handrail.generation.trace import Candidate, Step

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]

# Backtracking and field confidence read the trace, so it always has this many of the model's favourites.
MIN_CANDIDATES = 5


def log_sum_exp(scores: Floats) -> float:
    top = float(scores.max(initial=-np.inf))
    if math.isnan(top) or top == math.inf:
        raise ModelError("the model gave a score that is NaN or infinite; try a wider dtype")
    return top if top == -math.inf else top + math.log(np.exp(scores - top).sum())


def largest(scores: Floats, count: int) -> Indices:
    """The indices of the `count` highest scores, highest first."""
    if len(scores) <= count:
        return np.argsort(-scores, kind="stable")
    # The top few of a sample give a floor for the top few of all, which leaves little to sort.
    sample = scores[:: max(1, math.isqrt(len(scores) // count))]
    indices = np.flatnonzero(scores >= np.partition(sample, -count)[-count])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


@dataclass(frozen=True, slots=True)
class Summary:
    """As much of a distribution as the trace keeps."""

    vocabulary: Vocabulary
    log_mass: float
    candidates: tuple[Candidate, ...]

    def step(self, token_id: int, log_probability: float, is_forced_by_budget: bool) -> Step:
        return Step(
            token_id,
            self.vocabulary.tokens[token_id],
            is_end=token_id in self.vocabulary.eos_ids,
            is_allowed=True,
            raw_probability=_probability(log_probability),
            masked_probability=_probability(log_probability - self.log_mass),
            allowed_mass=_probability(self.log_mass),
            candidates=self.candidates,
            is_forced_by_budget=is_forced_by_budget,
        )


class Distribution:
    """The model's next-token distribution under a matcher's mask. Raises `DeadEndError` if nothing is left.

    `token_ids` are the allowed tokens that the model gives any chance, in order. `scores` are their raw
    log probabilities.
    """

    def __init__(self, logits: Logits, matcher: Matcher, request: Request) -> None:
        self._vocabulary = request.backend.vocabulary
        self._options = request.options
        self._bitmask = allocate_mask(1, self._vocabulary.size)
        matcher.fill_mask(self._bitmask, 0)
        if bias := request.options.logit_bias:
            logits = logits.copy()
            logits[list(bias)] += list(bias.values())
        masked = logits[None].copy()
        apply_mask(masked, self._bitmask)
        self.token_ids: Indices = np.flatnonzero(masked[0] != -np.inf)
        if not len(self.token_ids):
            raise DeadEndError("the model gives every allowed token probability 0")
        self.log_probabilities: Logits = logits - np.float32(log_sum_exp(logits))
        self.scores: Logits = self.log_probabilities[self.token_ids]

    def tempered(self, temperature: float) -> Floats:
        """The allowed tokens' log probabilities at a temperature; the rest of the mass is not allowed."""
        if temperature == 1:
            return self.scores.astype(np.float64)
        scaled = self.log_probabilities.astype(np.float64) / temperature
        return scaled[self.token_ids] - log_sum_exp(scaled)

    def summarise(self, discounts: Mapping[int, float] | None = None) -> Summary:
        """Tokens in `discounts` count as refused, and keep only that share of their probability."""
        discounts = discounts or {}
        count = max(self._options.candidates, MIN_CANDIDATES)
        log_mass = log_sum_exp(self._discounted(discounts) if discounts else self.scores)
        favourites = largest(self.log_probabilities[: self._vocabulary.size], count).tolist()
        favourites += self.token_ids[largest(self.scores, count)].tolist()
        possible = [each for each in dict.fromkeys(favourites) if self.log_probabilities[each] > -np.inf]
        candidates = tuple(self._candidate(each, log_mass, discounts) for each in possible)
        return Summary(self._vocabulary, log_mass, candidates)

    def choose(self, noise: Floats | None, discounts: Mapping[int, float]) -> int:
        """The best allowed token or, given exponential noise for each token, a sampled one.

        Sampling is a race in which each token's time is its noise over its probability. Two runs with the
        same noise therefore agree until one's winner is banned in the other.
        """
        scores = self._discounted(discounts)
        best = int(scores.argmax())
        if scores[best] == -math.inf:
            raise DeadEndError("every allowed token leads to a dead end")
        if noise is not None and self._options.temperature:
            weights = np.exp((scores - scores[best]) / self._options.temperature)
            _truncate(weights, self._options)
            best = int((weights / (noise[self.token_ids] + 1e-30)).argmax())
        return int(self.token_ids[best])

    def _discounted(self, discounts: Mapping[int, float]) -> Floats:
        scores = self.scores.astype(np.float64)
        for token_id, factor in discounts.items():
            scores[self.token_ids == token_id] += _log(factor)
        return scores

    def _candidate(self, token_id: int, log_mass: float, discounts: Mapping[int, float]) -> Candidate:
        is_in_mask = bool(int(self._bitmask[0, token_id >> 5]) >> (token_id & 31) & 1)
        share = discounts.get(token_id, 1.0) if is_in_mask else 0.0
        log_probability = float(self.log_probabilities[token_id])
        return Candidate(
            token_id,
            self._vocabulary.tokens[token_id],
            is_end=token_id in self._vocabulary.eos_ids,
            is_allowed=is_in_mask and token_id not in discounts,
            raw_probability=_probability(log_probability),
            masked_probability=_probability(log_probability + _log(share) - log_mass),
        )


def _log(share: float) -> float:
    return math.log(share) if share else -math.inf


def _probability(log_probability: float) -> float:
    return math.exp(min(log_probability, 0.0))  # rounding can leave a sum just over 1


def _truncate(weights: Floats, options: Options) -> None:
    """Applies top-k, top-p and min-p, in that order, to weights whose largest is 1."""
    if options.top_k is not None and options.top_k < len(weights):
        weights[weights < np.partition(weights, -options.top_k)[-options.top_k]] = 0
    if options.top_p is not None and options.top_p < 1:
        ordered = np.sort(weights)[::-1]
        totals = np.cumsum(ordered)
        weights[weights < ordered[np.searchsorted(totals, options.top_p * totals[-1])]] = 0
    if options.min_p:
        weights[weights < options.min_p] = 0
