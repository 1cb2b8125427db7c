"""What a guard decided about a text, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Span = tuple[int, int]
Side = Literal["input", "output"]
# Strongest first: when several rules fire, the earliest action here decides what is shown.
Action = Literal["raise", "replace", "retry", "prevent", "redact", "flag"]
REJECTING: tuple[Action, ...] = ("raise", "replace", "retry", "prevent")


@dataclass(frozen=True, slots=True)
class Finding:
    """One place where a rule fired. It holds offsets, never the text, so it is safe to log."""

    rule: str
    action: Action
    span: Span
    score: float = 1.0
    on: Side = "output"
    # The kind of personal data, or what a schema expected.
    detail: str | None = None
    # Set when the rule fired because its check crashed or timed out.
    error: str | None = None


@dataclass(frozen=True)
class Verdict:
    """`text` is what to show. `action` is the one that decided it, if a rule fired."""

    text: str
    findings: tuple[Finding, ...] = ()
    action: Action | None = None
    # For each judge rule that ran, its highest score, whether or not that reached the threshold.
    scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Every check ran, and nothing fired but `flag` rules."""
        return all(finding.action == "flag" and not finding.error for finding in self.findings)

    @property
    def rejected(self) -> bool:
        """`text` is a rule's message, in place of the whole text."""
        return self.action in REJECTING
