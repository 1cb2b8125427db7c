"""The tree of valid prefixes that the methods exact, smc and best explore, scored a batch at a time."""

import math
from collections.abc import Iterable

import numpy as np

from handrail.engine.matcher import Matcher
from handrail.errors import DeadEndError
from handrail.generation.backend import Logits, Tokens
from handrail.generation.batcher import MAX_WIDTH, Drafted, Job
from handrail.generation.distribution import Distribution, Floats, Indices, Summary, largest, log_sum_exp
from handrail.generation.drafts import Drafter
from handrail.generation.request import Request
from handrail.generation.result import Result, conclude
from handrail.generation.trace import Step

# A node lists this many tokens and lumps the others into a last branch, REST, which is scored again only
# if a search enters it. That keeps nodes small where a whole vocabulary is allowed.
_BRANCHES = 128
_REST_GROWTH = 8
REST = -1


class Node:
    """A prefix. Once it is scored, its branches are listed likeliest first, and then REST."""

    summary: Summary

    def __init__(
        self, matcher: Matcher, tokens: Tokens, parent: "Node | None" = None, branch: int = 0
    ) -> None:
        self.matcher = matcher
        self.tokens = tokens
        self.parent = parent
        self.branch = branch
        self.is_scored = False
        self.token_ids: Indices = np.empty(0, np.intp)
        self.log_probabilities: Floats = np.empty(0)  # of each branch, at the search's temperature
        self.raw_log_probabilities: Floats = np.empty(0)
        self.is_forced_by_budget = False
        self._children: dict[int, Node] = {}

    @property
    def is_finished(self) -> bool:
        return self.matcher.is_finished

    def child(self, branch: int) -> "Node":
        if branch not in self._children:
            token_id = int(self.token_ids[branch])
            matcher, tokens = self.matcher, self.tokens
            if token_id != REST:
                matcher, tokens = matcher.fork(), (*tokens, token_id)
                matcher.advance(token_id)
            self._children[branch] = Node(matcher, tokens, self, branch)
        return self._children[branch]

    def listed_above(self) -> Indices:
        """For a REST node, the tokens that are not part of it."""
        if self.parent is None or self.parent.token_ids[self.branch] != REST:
            return np.empty(0, np.intp)
        return np.concatenate([self.parent.listed_above(), self.parent.token_ids[:-1]])


class SearchTree:
    """`work` counts the prefixes that searches have asked to have scored."""

    def __init__(self, request: Request) -> None:
        self.root = Node(request.matcher, ())
        self.work = 0
        self._request = request
        self._temperature = request.options.temperature or 1.0
        self._drafter = Drafter(request)

    def score(self, nodes: Iterable[Node], *, draft: bool) -> Job[list[Node]]:
        """Scores the nodes, and with `draft` their likely descendants. Returns all of them."""
        waiting = [node for node in dict.fromkeys(nodes) if not node.is_scored and not node.is_finished]
        self.work += len(waiting)
        # In a wide batch there is no room for drafts.
        draft = draft and len(waiting) <= self._request.backend.draft_capacity // 4
        scored: list[Node] = []
        for first in range(0, len(waiting), MAX_WIDTH):
            batch = waiting[first : first + MAX_WIDTH]
            drafts = [self._drafter.draft(node.matcher, node.tokens) if draft else () for node in batch]
            answers = yield [
                Drafted(self._request.prompt + node.tokens, guess)
                for node, guess in zip(batch, drafts, strict=True)
            ]
            for node, guess, rows in zip(batch, drafts, answers, strict=True):
                scored += self._score_chain(node, guess, rows)
        return scored

    def result(self, leaf: Node) -> Result:
        steps: list[Step] = []
        node = leaf
        while (parent := node.parent) is not None:
            if (token_id := int(parent.token_ids[node.branch])) != REST:
                log_probability = float(parent.raw_log_probabilities[node.branch])
                steps.append(parent.summary.step(token_id, log_probability, parent.is_forced_by_budget))
            node = parent
        return conclude(self._request, steps[::-1])

    def _score_chain(self, node: Node, draft: Tokens, rows: Logits) -> list[Node]:
        chain = []
        for index, logits in enumerate(rows):
            if index:
                branches = np.flatnonzero(node.token_ids == draft[index - 1])
                if not len(branches) or (node := node.child(int(branches[0]))).is_finished:
                    break
            self._score_node(node, logits)
            chain.append(node)
        return chain

    def _score_node(self, node: Node, logits: Logits) -> None:
        node.is_scored = True
        try:
            distribution = Distribution(logits, node.matcher, self._request)
        except DeadEndError:
            return  # a node with no branches
        node.summary = distribution.summarise()
        if node.matcher.is_budget_binding:
            unlimited = Distribution(logits, node.matcher.without_budget(), self._request)
            node.is_forced_by_budget = unlimited.choose(None, {}) != distribution.choose(None, {})
        token_ids, scores = distribution.token_ids, distribution.tempered(self._temperature)
        if len(listed := node.listed_above()):
            is_left = ~np.isin(token_ids, listed)
            token_ids, scores = token_ids[is_left], scores[is_left] - log_sum_exp(scores[is_left])
        kept = largest(scores, max(_BRANCHES, _REST_GROWTH * len(listed)))
        node.token_ids, node.log_probabilities = token_ids[kept], scores[kept]
        node.raw_log_probabilities = distribution.log_probabilities[node.token_ids]
        if len(kept) < len(token_ids):
            scores[kept] = -math.inf
            node.token_ids = np.concatenate((node.token_ids, [REST]))
            node.log_probabilities = np.concatenate((node.log_probabilities, [log_sum_exp(scores)]))


def work_limit(request: Request) -> int:
    """By default, room to write every output at full length, and to explore 2,000 prefixes besides."""
    return request.options.work_limit or 2_000 + request.options.n * request.max_tokens


def no_valid_output() -> DeadEndError:
    return DeadEndError("no valid output was found to which the model gives any probability")
