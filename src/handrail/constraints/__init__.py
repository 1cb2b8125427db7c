"""Front ends: what a constraint can be written in. Tool calls are in `tools`, which is not loaded here."""

from handrail.constraints.bans import Ban, ban
from handrail.constraints.base import Constraint, Mismatch
from handrail.constraints.composition import optional, repeat
from handrail.constraints.grammar_constraint import grammar
from handrail.constraints.json_constraint import json_schema
from handrail.constraints.regular import choice, regex, special, text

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
    "text",
]
