"""From checks to a verdict, for the rules of one side: input or output."""

import logging
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import get_args

from handrail.errors import GuardError, RequestError
from handrail.guards.checks import Case, Check
from handrail.guards.reading import Reading
from handrail.guards.redaction import Cut, redact
from handrail.guards.verdict import REJECTING, Action, Finding, Span, Verdict

_log = logging.getLogger("handrail.guards")
_STRONGEST_FIRST: tuple[Action, ...] = get_args(Action)


class Reviewer:
    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = checks
        self.rules = {check.rule.name: check.rule for check in checks}
        self.expects_json = any(rule.schema is not None for rule in self.rules.values())
        # Searches all run, so that a verdict lists every cheap finding. Dearer checks stop at a rejection.
        by_cost = sorted(checks, key=lambda check: check.cost)
        self._stages = [
            list(stage) for _, stage in groupby(by_cost, lambda check: check.cost and check.rule.name)
        ]

    def read(self, text: str, json_spans: Iterable[Span] = ()) -> Reading:
        require_text(text)
        return Reading(text, [(0, len(text)), *json_spans] if self.expects_json else json_spans)

    def review(self, readings: Iterable[Reading]) -> list[Verdict]:
        cases = open_cases = [Case(reading) for reading in readings]
        for stage in self._stages:
            for check in stage:
                check.run(open_cases)
            open_cases = [
                case for case in open_cases if not any(found.action in REJECTING for found in case.findings)
            ]
        return [self._decide(case) for case in cases]

    def _decide(self, case: Case) -> Verdict:
        text = case.reading.text
        if not case.findings:
            return Verdict(text, scores=case.scores)
        _report(case.findings)
        strongest = min(case.findings, key=lambda finding: _STRONGEST_FIRST.index(finding.action))
        if strongest.action in REJECTING:
            text = self.rules[strongest.rule].replacement
        elif strongest.action == "redact":
            cuts = [
                Cut(*finding.span, self.rules[finding.rule].replacement)
                for finding in case.findings
                if finding.action == "redact"
            ]
            text = redact(text, case.reading.fit(cuts))
        findings = tuple(sorted(case.findings, key=lambda finding: finding.span))
        return Verdict(text, findings, strongest.action, case.scores)


def require_text(text: object) -> None:
    if not isinstance(text, str):
        raise RequestError(f"a guard checks strings, not {type(text).__name__}")


def enforce(verdict: Verdict) -> Verdict:
    """Carries out the `raise` action."""
    if verdict.action == "raise":
        finding = next(finding for finding in verdict.findings if finding.action == "raise")
        raise GuardError(f"rule {finding.rule!r} fired: {finding.error or verdict.text}", verdict)
    return verdict


def _report(findings: list[Finding]) -> None:
    for rule, action, error in dict.fromkeys((found.rule, found.action, found.error) for found in findings):
        if error:
            _log.warning("rule %r failed closed (%s): %s", rule, action, error)
        else:
            _log.info("rule %r fired (%s)", rule, action)
