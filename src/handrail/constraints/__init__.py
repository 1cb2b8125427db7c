"""Front ends: what a constraint can be written in."""

from handrail.constraints.bans import Ban, ban
from handrail.constraints.base import Constraint, Mismatch
from handrail.constraints.composition import optional, repeat
from handrail.constraints.grammar_constraint import grammar
from handrail.constraints.json_constraint import json_schema
from handrail.constraints.regular import choice, regex, special, text
from handrail.constraints.tools import structural_tag, tool_calls

__all__ = [
    "Ban",
    "Constraint",
    "Mismatch",
    "ban",
    "choice",
    "grammar",
    "json_schema",
    "optional",
    "regex",
    "repeat",
    "special",
    "structural_tag",
    "text",
    "tool_calls",
]
