"""Checks on finished or streaming text, and what to do when one fires."""

from handrail.guards.guard import Guard
from handrail.guards.rules import Rule
from handrail.guards.verdict import Finding, Verdict

__all__ = ["Finding", "Guard", "Rule", "Verdict"]
