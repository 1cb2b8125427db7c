"""One prompt, from the checks on its input through each attempt at a reply to the verdict.

A turn does no input or output itself, so generation, streams, wrappers and the server all drive this one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from handrail.constraints.base import Constraint
from handrail.errors import RequestError
from handrail.guards.checks import Check
from handrail.guards.holdback import Holdback
from handrail.guards.review import Reviewer, enforce
from handrail.guards.rules import Rule
from handrail.guards.verdict import Finding, Span, Verdict

DEFAULT_RETRIES = 2
# The application writes these. Every other message is input.
_TRUSTED_ROLES = ("system", "developer", "assistant")


class Turn:
    """While `verdict` is None: ask the model with `messages`, `feed` its reply, and call `finish`.

    Show what `feed` and `finish` return. If there is a verdict from the start, the input was rejected.
    """

    def __init__(
        self,
        reviewer: Reviewer,
        watched: Sequence[Check] | None,
        constraint: Constraint | None = None,
        *,
        can_retry: bool,
    ) -> None:
        self.messages: list[dict[str, Any]] = []
        self.verdict: Verdict | None = None
        self._reviewer = reviewer
        self._watched = watched
        self._constraint = constraint
        self._can_retry = can_retry
        self._retries = 0
        self._input_findings: tuple[Finding, ...] = ()
        self._holdback = Holdback(watched)

    def admit(self, messages: Sequence[Mapping[str, Any]], reviewer: Reviewer) -> None:
        """Checks the input, and keeps a redacted copy of it as `messages`."""
        self.messages = [dict(message) for message in messages]
        if not reviewer.checks:
            return
        slots = list(_text_slots(self.messages))
        verdicts = reviewer.review([reviewer.read(holder[key]) for holder, key in slots])
        for (holder, key), verdict in zip(slots, verdicts, strict=True):
            holder[key] = enforce(verdict).text
        self._input_findings = tuple(finding for verdict in verdicts for finding in verdict.findings)
        if rejection := next((verdict for verdict in verdicts if verdict.rejected), None):
            self.verdict = replace(rejection, findings=self._input_findings)

    def feed(self, chunk: str) -> str:
        return self._holdback.feed(chunk)

    def finish(self) -> str:
        text = self._holdback.text
        constraint = self._constraint
        json_spans: list[Span] = []
        if constraint:
            # A model that was not masked may write JSON that the constraint refuses.
            json_spans = constraint.json_spans(text) if constraint.matches(text) else [(0, len(text))]
        [verdict] = self._reviewer.review([self._reviewer.read(text, json_spans)])
        if complaint := self._complaint(verdict, text):
            self.messages = [
                *self.messages,
                {"role": "assistant", "content": text},
                {"role": "user", "content": complaint},
            ]
            self._retries += 1
            self._holdback = Holdback(self._watched)
            return ""
        self.verdict = enforce(replace(verdict, findings=self._input_findings + verdict.findings))
        return self._holdback.rest(verdict)

    def _complaint(self, verdict: Verdict, text: str) -> str | None:
        """What to tell the model, if it is to try again. A broken check is not the model's to mend."""
        if verdict.action != "retry" or not self._can_retry or self._holdback.has_released:
            return None
        reasons: dict[str, None] = {}
        for finding in verdict.findings:
            rule = self._reviewer.rules[finding.rule]
            if rule.action == "retry":
                if finding.error or self._retries >= (rule.retries or DEFAULT_RETRIES):
                    return None
                reasons[_reason(rule, finding, text)] = None
        listed = "".join(f"\n- {reason}" for reason in reasons)
        return f"That reply cannot be used:{listed}\nWrite a new reply that avoids this."


def _reason(rule: Rule, finding: Finding, text: str) -> str:
    if reason := rule.reason or rule.judge:
        return reason
    start, end = finding.span
    if rule.pii:
        return f"It contains personal data ({finding.detail})."
    if rule.regex or rule.phrases:
        return f"It contains {text[start:end]!r}."
    if finding.detail:
        return (
            f"It is not in the required form: after {text[max(start - 30, 0) : start]!r}, {finding.detail}."
        )
    return f"It breaks the rule {rule.name!r}."


def _text_slots(messages: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each dictionary and key that holds input text, safe to write to."""
    for message in messages:
        if message.get("role") in _TRUSTED_ROLES or message.get("content") is None:
            continue
        if isinstance(message["content"], list | tuple):
            if not all(isinstance(part, Mapping) for part in message["content"]):
                raise RequestError("a message's content must be a string or a list of parts")
            message["content"] = [dict(part) for part in message["content"]]
            yield from ((part, "text") for part in message["content"] if "text" in part)
        else:
            yield message, "content"
