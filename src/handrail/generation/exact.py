"""True samples of the model conditioned on a valid output, by adaptive rejection (CARS, arXiv 2510.01902).

Each node has a bound: the share of its probability not yet known to be invalid, which is 1 until it is
scored. An attempt walks down by probability times bound, waits at the first unscored node, and goes on from
there with a chance equal to the node's new bound. Whatever other attempts teach the tree meanwhile, it ends
at a valid output with a probability proportional to the model's own.
"""

import math
from dataclasses import replace

import numpy as np

from handrail.errors import WorkLimitError
from handrail.generation.batcher import Job
from handrail.generation.distribution import Floats, log_sum_exp
from handrail.generation.request import Request
from handrail.generation.result import Result
from handrail.generation.search_tree import Node, SearchTree, no_valid_output, work_limit

_MAX_SPARE_ATTEMPTS = 16


class _Bounds:
    """For each scored node, the log of each branch's probability times its bound."""

    def __init__(self) -> None:
        self._weights: dict[Node, Floats] = {}

    def log_bound(self, node: Node) -> float:
        return log_sum_exp(self._weights[node])

    def learn(self, nodes: list[Node]) -> None:
        self._weights.update((node, node.log_probabilities.copy()) for node in nodes)
        # Children before parents, so that a shared ancestor is summed as few times as may be.
        while nodes:
            for node in reversed(nodes):
                if (parent := node.parent) is not None:
                    weight = parent.log_probabilities[node.branch] + self.log_bound(node)
                    self._weights[parent][node.branch] = weight
            nodes = list(dict.fromkeys(node.parent for node in nodes if node.parent is not None))

    def descend(self, node: Node, random: np.random.Generator) -> Node:
        """Walks to a finished or unscored node."""
        while (weights := self._weights.get(node)) is not None:
            totals = np.exp(weights - weights.max()).cumsum()
            node = node.child(int(totals.searchsorted(random.random() * totals[-1], side="right")))
        return node


def sample_exactly(request: Request, random: np.random.Generator) -> Job[list[Result]]:
    tree, bounds = SearchTree(request), _Bounds()
    count, limit = request.options.n, work_limit(request)
    # Attempts that are accepted or still going, oldest first. The samples are the oldest accepted ones:
    # taking the first to finish would favour short outputs.
    attempts: list[Node] = []
    rejections = 0
    while True:
        if tree.root.is_scored and bounds.log_bound(tree.root) == -math.inf:
            raise no_valid_output()
        wanted = count + min(rejections, _MAX_SPARE_ATTEMPTS)
        attempts += [bounds.descend(tree.root, random) for _ in range(wanted - len(attempts))]
        if all(node.is_finished for node in attempts[:count]):
            results = {leaf: tree.result(leaf) for leaf in set(attempts[:count])}
            return [replace(results[leaf]) for leaf in attempts[:count]]  # copies, so that no value is shared
        if tree.work >= limit:
            raise WorkLimitError(
                f"exact sampling scored {tree.work} prefixes without finishing; "
                "raise work_limit, or use the method smc"
            )
        bounds.learn((yield from tree.score(attempts, draft=True)))
        survivors = [
            bounds.descend(node, random)
            for node in attempts
            if node.is_finished or random.random() < math.exp(bounds.log_bound(node))
        ]
        rejections += len(attempts) - len(survivors)
        attempts = survivors
