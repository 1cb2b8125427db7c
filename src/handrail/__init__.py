"""Make a language model's output obey rules, and see what that did to the answer."""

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
    structural_tag,
    text,
    tool_calls,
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
from handrail.guards import Finding, Guard, Rule, Verdict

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
