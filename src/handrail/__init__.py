"""Make a language model's output obey rules, and see what that did to the answer."""

import importlib
import typing

from handrail.constraints import (
    Constraint,
    ban,
    choice,
    grammar,
    json_schema,
    optional,
    regex,
    repeat,
    special,
    text,
)
from handrail.engine.batch import fill_draft_masks, fill_masks
from handrail.engine.logits import allocate_mask, apply_mask, masked_softmax
from handrail.engine.matcher import Matcher
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import (
    BudgetError,
    ConstraintError,
    DeadEndError,
    GuardError,
    HandrailError,
    LimitError,
    ModelError,
    PolicyError,
    RequestError,
    VocabularyError,
    WorkLimitError,
)
from handrail.generation.loading import load

# These load on first use, because most programs need none of them.
_LAZY_MODULES = {
    **dict.fromkeys(["structural_tag", "tool_calls"], "handrail.constraints.tools"),
    **dict.fromkeys(["Finding", "Guard", "Rule", "Verdict"], "handrail.guards"),
}

if typing.TYPE_CHECKING:
    from handrail.constraints.tools import structural_tag, tool_calls
    from handrail.guards import Finding, Guard, Rule, Verdict
else:  # a type checker that saw `__getattr__` would pass any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_LAZY_MODULES[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*globals().keys() | _LAZY_MODULES.keys()]


__all__ = [
    "BudgetError",
    "Constraint",
    "ConstraintError",
    "DeadEndError",
    "Finding",
    "Guard",
    "GuardError",
    "HandrailError",
    "LimitError",
    "Matcher",
    "ModelError",
    "PolicyError",
    "RequestError",
    "Rule",
    "Verdict",
    "Vocabulary",
    "VocabularyError",
    "WorkLimitError",
    "allocate_mask",
    "apply_mask",
    "ban",
    "choice",
    "fill_draft_masks",
    "fill_masks",
    "grammar",
    "json_schema",
    "load",
    "masked_softmax",
    "optional",
    "regex",
    "repeat",
    "special",
    "structural_tag",
    "text",
    "tool_calls",
]
