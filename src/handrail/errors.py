"""Every error Handrail raises on purpose."""

from typing import Any


class HandrailError(Exception):
    """The base of all Handrail's errors."""


class ConstraintError(HandrailError):
    """A constraint is malformed, unsupported, unsatisfiable or over a limit. The message names the place."""


class LimitError(ConstraintError):
    """A constraint needs more than one of the limits in `handrail.limits` allows."""


class BudgetError(ConstraintError):
    """No valid output was found that fits in `max_tokens`; `needed` is a budget that would do."""

    def __init__(self, message: str, needed: int | None = None) -> None:
        super().__init__(message)
        self.needed = needed


class DeadEndError(HandrailError):
    """No token is allowed. Raised in place of an empty mask or a NaN."""


class VocabularyError(HandrailError):
    """A tokenizer cannot be mapped exactly to bytes, or a vocabulary is malformed."""


class ModelError(HandrailError):
    """A model cannot be loaded, or gave scores that are not numbers."""


class RequestError(HandrailError):
    """A prompt, option or file cannot be used as given."""


class WorkLimitError(HandrailError):
    """A decoding method reached its work limit before it had an answer it could stand by."""


class PolicyError(HandrailError):
    """A guard's policy has a mistake. The message names the rule and the key."""


class CheckError(HandrailError):
    """A guard's check could not decide, so its rule fires. The message never quotes the checked text."""


class GuardError(HandrailError):
    """A rule whose action is `raise` fired; `verdict` is the `Verdict`."""

    def __init__(self, message: str, verdict: Any = None) -> None:
        super().__init__(message)
        self.verdict = verdict
