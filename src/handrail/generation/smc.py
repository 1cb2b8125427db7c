"""Sequential Monte Carlo: a population of prefixes, each weighted by the mass that its masks allowed.

A step splits each particle over all its allowed tokens, and then thins the population without replacement
(Fearnhead and Clifford's resampling). Heavy prefixes keep their exact weight and only light ones are left to
chance. No two particles are the same, so none of the model's work is spent twice.
"""

import math
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from handrail.generation.batcher import Job
from handrail.generation.distribution import Floats, Indices, log_sum_exp
from handrail.generation.request import Request
from handrail.generation.result import Estimate, Result
from handrail.generation.search_tree import Node, SearchTree, no_valid_output

DEFAULT_PARTICLES = 32


def sample_by_smc(request: Request, random: np.random.Generator) -> Job[list[Result]]:
    tree, count = SearchTree(request), request.options.n
    particles = request.options.particles or max(DEFAULT_PARTICLES, count)
    nodes = [tree.root]
    weights: Floats = np.ones(1)  # they sum to 1, and stand for exp(log_valid) in all
    log_valid = 0.0
    sample_size = float(particles)
    while not all(node.is_finished for node in nodes):
        yield from tree.score(nodes, draft=False)
        splits = [np.zeros(1) if node.is_finished else node.log_probabilities for node in nodes]
        log_masses = np.array([log_sum_exp(split) for split in splits])
        if (log_step := log_sum_exp(np.log(weights) + log_masses)) == -math.inf:
            raise no_valid_output()
        growth = np.exp(log_masses - log_step)
        sample_size = min(sample_size, max(1.0, particles / float((weights * growth) @ growth)))
        # A prefix that is negligible beside the finished outputs is not worth keeping the run going for.
        floor = float((weights * growth) @ [node.is_finished for node in nodes]) / particles**2
        owners = np.repeat(np.arange(len(nodes)), [len(split) for split in splits])
        shares = weights[owners] * np.exp(np.concatenate(splits) - log_step)
        kept, weights = _thin(shares, particles, floor, random)
        branches = kept - np.searchsorted(owners, owners[kept])
        nodes = [
            nodes[owner] if nodes[owner].is_finished else nodes[owner].child(branch)
            for owner, branch in zip(owners[kept].tolist(), branches.tolist(), strict=True)
        ]
        log_valid += log_step + math.log(weights.sum())
        weights = weights / weights.sum()
    results = [tree.result(node) for node in nodes]
    distance = _masking_distance(nodes, weights, log_valid)
    estimate = Estimate(_by_text(results, weights), math.exp(log_valid), sample_size, distance)
    drawn = random.permutation(_draw_evenly(weights * count, random))
    return [replace(results[index], estimate=estimate) for index in drawn]


def _thin(weights: Floats, most: int, floor: float, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Keeps at most `most` entries, none lighter than `floor`, with each one's expected weight unchanged."""
    threshold = max(floor, sys.float_info.min)
    if len(weights) > most:
        # If the k heaviest are kept whole, the others share the places left. The best k gives the least.
        lighter_totals = np.sort(weights).cumsum()[::-1][:most]
        threshold = max(threshold, float((lighter_totals / np.arange(most, 0, -1)).min()))
    kept = np.unique(_draw_evenly(np.minimum(weights, threshold) / threshold, random))
    return kept, np.maximum(weights[kept], threshold)


def _draw_evenly(shares: Floats, random: np.random.Generator) -> Indices:
    """Systematic sampling: each index comes up as often as its share, rounded up or down."""
    totals = shares.cumsum()
    indices: Indices = totals.searchsorted(np.arange(random.random(), totals[-1]), side="right")
    return indices


def _by_text(results: list[Result], weights: Floats) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for result, weight in zip(results, weights.tolist(), strict=True):
        totals[result.text] += weight
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _masking_distance(leaves: list[Node], weights: Floats, log_valid: float) -> float:
    """Masking gives a path P(valid) / (its allowed mass) times its conditional probability."""
    distance = 0.0
    for leaf, weight in zip(leaves, weights.tolist(), strict=True):
        log_mass, node = 0.0, leaf.parent
        while node is not None:
            log_mass += log_sum_exp(node.log_probabilities)
            node = node.parent
        distance += weight * (1 - math.exp(min(0.0, log_valid - log_mass)))
    return distance
