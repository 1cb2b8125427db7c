"""Sequential Monte Carlo: a population of prefixes, each weighted by the mass that its masks allowed.

Identical particles are one entry, scored once. A step splits each entry over all its allowed tokens. Those
worth at least a particle keep their exact weight, and only the lighter ones are left to chance.
"""

import math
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
    tree = SearchTree(request)
    particles = request.options.particles or max(DEFAULT_PARTICLES, request.options.n)
    nodes = [tree.root]
    weights: Floats = np.ones(1)  # in units of exp(log_valid)
    log_valid = 0.0
    sample_size = float(particles)
    while not all(node.is_finished for node in nodes):
        yield from tree.score(nodes, draft=False)
        splits = [np.zeros(1) if node.is_finished else node.log_probabilities for node in nodes]
        log_masses = np.array([log_sum_exp(split) for split in splits])
        log_step = log_sum_exp(np.log(weights) + log_masses)
        if log_step == -math.inf:
            raise no_valid_output()
        log_valid += log_step
        sample_size = min(sample_size, particles / float(weights @ np.exp(2 * (log_masses - log_step))))
        owners = np.repeat(np.arange(len(nodes)), [len(split) for split in splits])
        kept, weights = _thin(weights[owners] * np.exp(np.concatenate(splits) - log_step), particles, random)
        branches = kept - np.searchsorted(owners, owners[kept])
        nodes = [
            nodes[owner] if nodes[owner].is_finished else nodes[owner].child(branch)
            for owner, branch in zip(owners[kept].tolist(), branches.tolist(), strict=True)
        ]
    log_valid += math.log(weights.sum())
    weights = weights / weights.sum()
    results = [tree.result(node) for node in nodes]
    estimate = Estimate(
        _by_text(results, weights),
        math.exp(log_valid),
        sample_size,
        _masking_distance(nodes, weights, log_valid),
    )
    drawn = random.permutation(_draw_evenly(weights * request.options.n, request.options.n, random))
    return [replace(results[index], estimate=estimate) for index in drawn]


def _thin(weights: Floats, particles: int, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Keeps at most about `particles` entries, with every entry's expected weight unchanged."""
    shares = weights * particles
    light = np.where(shares < 1, shares, 0)
    kept = np.union1d(np.flatnonzero(shares >= 1), _draw_evenly(light, particles, random))
    return kept, np.maximum(shares[kept], 1) / particles


def _draw_evenly(shares: Floats, most: int, random: np.random.Generator) -> Indices:
    """Systematic sampling: each index comes up as often as its share, rounded up or down."""
    totals = shares.cumsum()
    points = random.random() + np.arange(most)
    indices: Indices = totals.searchsorted(points[points < totals[-1]], side="right")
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
