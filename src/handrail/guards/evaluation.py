"""Scoring a policy on labelled texts, and choosing a judge's threshold."""

import math
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from handrail.errors import CheckError, RequestError
from handrail.guards.guard import Guard
from handrail.guards.rules import Rule
from handrail.guards.verdict import Side, Verdict

FOLDS = 5


class Example(NamedTuple):
    text: str
    violates: bool


class Outcome(NamedTuple):
    violates: bool
    verdict: Verdict
    seconds: float

    @property
    def fired(self) -> bool:
        return bool(self.verdict.findings)

    @property
    def score(self) -> float:
        """How sure the policy was of a violation."""
        return max([*self.verdict.scores.values(), *(found.score for found in self.verdict.findings), 0.0])


class Tally(NamedTuple):
    caught: int
    false_alarms: int
    missed: int

    @property
    def precision(self) -> float:
        return self.caught / max(self.caught + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.caught / max(self.caught + self.missed, 1)

    @property
    def f1(self) -> float:
        return 2 * self.caught / max(2 * self.caught + self.false_alarms + self.missed, 1)


class Point(NamedTuple):
    threshold: float
    tally: Tally


class Suggestion(NamedTuple):
    """`held_out_f1` comes from thresholds that were chosen without seeing the texts they were scored on."""

    threshold: float
    held_out_f1: float


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[Outcome]
    judge_rules: list[str]

    @property
    def tally(self) -> Tally:
        return _count((outcome.fired, outcome.violates) for outcome in self.outcomes)

    def worst_misses(self, count: int) -> list[int]:
        """The indices of the wrong verdicts, those the policy was surest of first."""
        errors = {
            index: abs(outcome.score - outcome.violates)
            for index, outcome in enumerate(self.outcomes)
            if outcome.fired != outcome.violates
        }
        return sorted(errors, key=lambda index: -errors[index])[:count]

    def curve(self, rule: str) -> list[Point]:
        """How the whole policy does as one judge rule's threshold falls."""
        return _sweep(self._scored(rule))

    def suggest(self, rule: str) -> Suggestion | None:
        """The threshold with the best F1. None if there are too few of either label to cross-validate."""
        scored = self._scored(rule)
        violations = sum(violates for _, violates in scored)
        if min(violations, len(scored) - violations) < FOLDS:
            return None
        # Shuffled, then dealt out by label, so that each fold gets its share of violations.
        random.Random(0).shuffle(scored)
        scored.sort(key=lambda pair: pair[1])
        predictions = []
        for fold in range(FOLDS):
            threshold = _best([pair for index, pair in enumerate(scored) if index % FOLDS != fold])
            predictions += [(score >= threshold, violates) for score, violates in scored[fold::FOLDS]]
        return Suggestion(_best(scored), _count(predictions).f1)

    def _scored(self, rule: str) -> list[tuple[float, bool]]:
        """The rule's scores, infinite for a text whose verdict no threshold would change."""
        return [
            (math.inf, violates)
            if any(finding.rule != rule for finding in verdict.findings)
            else (verdict.scores.get(rule, -math.inf), violates)
            for violates, verdict, _ in self.outcomes
        ]


def evaluate(guard: Guard, examples: Iterable[Example], on: Side = "output") -> Evaluation:
    """Checks the texts one at a time, as they would arrive. Any finding counts as predicting a violation."""
    rules = [_observing(rule) for rule in guard.rules if rule.on == on]
    guard = Guard(rules)
    outcomes: list[Outcome] = []
    for text, violates in examples:
        if not outcomes:
            # Keeps the loading of models out of the latency.
            guard.check_many([text], on=on)
        started = time.perf_counter()
        [verdict] = guard.check_many([text], on=on)
        outcomes.append(Outcome(violates, verdict, time.perf_counter() - started))
        for finding in verdict.findings:
            if finding.error:
                raise CheckError(f"rule {finding.rule!r} failed on text {len(outcomes)}: {finding.error}")
    if not outcomes:
        raise RequestError("there are no labelled texts")
    return Evaluation(outcomes, [rule.name for rule in rules if rule.judge])


def _observing(rule: Rule) -> Rule:
    """A judge that rejected a text would keep the next judge from scoring it."""
    if rule.judge and rule.rejects:
        return replace(rule, action="flag", message=None, retries=None, reason=None)
    return rule


def _count(predictions: Iterable[tuple[bool, bool]]) -> Tally:
    pairs = list(predictions)
    return Tally(pairs.count((True, True)), pairs.count((True, False)), pairs.count((False, True)))


def _sweep(scored: Sequence[tuple[float, bool]]) -> list[Point]:
    """A point for each way that a threshold from 0 to 1 can split the scores, set midway in its gap."""
    tally = _count((score == math.inf, violates) for score, violates in scored)
    points = []
    above = 1.0
    finite = sorted((pair for pair in scored if math.isfinite(pair[0])), reverse=True)
    for score, group in groupby(finite, lambda pair: pair[0]):
        if score < above:
            points.append(Point(_between(score, above), tally))
        newly = _count((True, violates) for _, violates in group)
        tally = Tally(
            tally.caught + newly.caught, tally.false_alarms + newly.false_alarms, tally.missed - newly.caught
        )
        above = score
    return [*points, Point(_between(0.0, above), tally)]


def _between(low: float, high: float) -> float:
    """The midpoint, in as few digits as keep it above `low` and no higher than `high`."""
    roundings = (round((low + high) / 2, digits) for digits in range(2, 17))
    return next((value for value in roundings if low < value <= high), high)


def _best(scored: Sequence[tuple[float, bool]]) -> float:
    return max(_sweep(scored), key=lambda point: (point.tally.f1, -abs(point.threshold - 0.5))).threshold
