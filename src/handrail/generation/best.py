"""Search for the most probable valid sequence of tokens, by branch and bound.

A prefix is at least as probable as anything that follows it, so the search is over once no open prefix
beats the best output found. Each open prefix is followed greedily to its end, so that a search cut short by
its work limit still has an answer, and one no worse than the greedy path.
"""

import heapq
import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from handrail.errors import WorkLimitError
from handrail.generation.batcher import Job
from handrail.generation.request import Request
from handrail.generation.result import Result
from handrail.generation.search_tree import REST, Node, SearchTree, no_valid_output, work_limit

_LANES = 16  # prefixes followed side by side


class _Path(NamedTuple):
    node: Node
    log_probability: float


class _Frontier:
    """The branches not yet taken. Only the likeliest of each node is listed."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, _Path, int]] = []
        self._ties = count()

    @property
    def log_bound(self) -> float:
        return -self._heap[0][0] if self._heap else -math.inf

    def take_best(self) -> _Path:
        *_, path, branch = heapq.heappop(self._heap)
        return self.take(path, branch)

    def take(self, path: _Path, branch: int) -> _Path:
        node = path.node
        if branch + 1 < len(node.token_ids):
            # No token in REST is likelier than the last one listed.
            bounding = branch if node.token_ids[branch + 1] == REST else branch + 1
            bound = path.log_probability + node.log_probabilities[bounding]
            heapq.heappush(self._heap, (-bound, next(self._ties), path, branch + 1))
        return _Path(node.child(branch), path.log_probability + node.log_probabilities[branch])


def search_best(request: Request, _random: np.random.Generator) -> Job[list[Result]]:
    tree, frontier = SearchTree(request), _Frontier()
    best = _Path(tree.root, -math.inf)
    lanes = [_Path(tree.root, 0.0)]
    while lanes and tree.work < work_limit(request):
        yield from tree.score([path.node for path in lanes], draft=True)
        moving, lanes = lanes, []
        # Until there is an output to beat, nothing can be pruned, so only one prefix is followed.
        while moving or (
            frontier.log_bound > best.log_probability
            and len(lanes) < (_LANES if best.node.is_finished else 1)
        ):
            path = moving.pop() if moving else frontier.take_best()
            if path.log_probability <= best.log_probability:
                continue
            if path.node.is_finished:
                best = path
            elif not path.node.is_scored:
                lanes.append(path)
            elif len(path.node.token_ids):
                moving.append(frontier.take(path, 0))
    if best.node.is_finished:
        return [replace(tree.result(best.node), is_proved_best=not lanes)]
    if lanes:
        raise WorkLimitError(f"the search scored {tree.work} prefixes and found no output; raise work_limit")
    raise no_valid_output()
