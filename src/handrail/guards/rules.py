"""A rule: one check, and what to do when it fires. Its fields are the keys of a policy file."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, get_args

from handrail.constraints.base import Constraint
from handrail.errors import PolicyError
from handrail.guards.verdict import REJECTING, Action, Side, Span

if TYPE_CHECKING:
    from handrail.generation.model import Model
    from handrail.guards.judges import Judge

PiiKind = Literal["email", "phone", "card", "iban", "ssn", "ip"]
PhraseMatch = Literal["word", "prefix", "substring"]

DEFAULT_MESSAGE = "Sorry, I can't help with that."
DEFAULT_MARKER = "[REDACTED]"


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One of `regex`, `phrases`, `pii`, `schema`, `constraint`, `function` or `judge`, and an action.

    A `judge` beside `regex`, `phrases` or `pii` sees only their matches. A mistake is a `PolicyError`.
    """

    name: str
    action: Action = "replace"
    on: Side = "output"
    message: str | None = None
    retries: int | None = None
    reason: str | None = None

    regex: str | None = None
    phrases: Sequence[str] | None = None
    match: PhraseMatch | None = None
    case_sensitive: bool | None = None
    pii: Sequence[PiiKind] | None = None
    regions: Sequence[str] | None = None
    schema: object = None
    constraint: Constraint | None = None
    function: Callable[[str], bool | Iterable[Span]] | None = None

    judge: str | None = None
    model: str | Model | Judge | None = None
    url: str | None = None
    api_key_env: str | None = None
    threshold: float | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        # A single string is one item, not its letters.
        for key in ("phrases", "pii", "regions"):
            value = getattr(self, key)
            if isinstance(value, str | list | set | frozenset):
                object.__setattr__(self, key, (value,) if isinstance(value, str) else tuple(value))
        given = [field.name for field in fields(self) if getattr(self, field.name) is not field.default]
        for key in given:
            wanted, accepts = _VALUES[key]
            if not accepts(getattr(self, key)):
                raise self.mistake(key, f"must be {wanted}")
        for key, problem in self._clashes(given):
            raise self.mistake(key, problem)

    @property
    def rejects(self) -> bool:
        return self.action in REJECTING

    @property
    def replacement(self) -> str:
        """What is shown in place of the text, or of each redacted span."""
        if self.message is not None:
            return self.message
        return DEFAULT_MARKER if self.action == "redact" else DEFAULT_MESSAGE

    def mistake(self, key: str, problem: str) -> PolicyError:
        return PolicyError(f"rule {self.name!r}, key {key!r}: {problem}")

    def _clashes(self, given: list[str]) -> Iterator[tuple[str, str]]:
        checks = [key for key in _CHECKS if key in given]
        if not checks:
            raise PolicyError(f"rule {self.name!r} has no check: give one of {', '.join(_CHECKS)}")
        if checks[1:] and not (checks[0] in _SEARCHES and checks[1:] == ["judge"]):
            yield checks[1], f"cannot stand beside {checks[0]!r}; give each check a rule of its own"
        for key, needs in _NEEDS.items():
            if key in given and not any(other in given for other in needs):
                yield key, f"has no effect without {' or '.join(map(repr, needs))}"
        for key in ("retries", "reason"):
            if key in given and self.action != "retry":
                yield key, "has no effect unless the action is 'retry'"
        if self.message is not None and self.action == "flag":
            yield "message", "has no effect, since 'flag' leaves the text as it is"
        if self.regions and "phone" not in (self.pii or ()):
            yield "regions", "has no effect unless 'pii' includes 'phone'"
        if self.url and not isinstance(self.model, str):
            yield "model", "must name the model to ask for at 'url'"
        if self.action == "redact" and checks[0] not in (*_SEARCHES, "function"):
            yield "action", f"'redact' needs spans, which {checks[0]!r} does not give"
        if self.action == "prevent" and checks not in (["regex"], ["phrases"]):
            yield "action", "'prevent' needs 'regex' or 'phrases', with no judge"
        if self.action in ("retry", "prevent") and self.on == "input":
            yield "action", f"{self.action!r} applies only to output"


_Value = tuple[str, Callable[[Any], bool]]


def _one_of(literal: object) -> _Value:
    choices = get_args(literal)
    return f"one of {', '.join(choices)}", lambda value: isinstance(value, str) and value in choices


def _list_of(item: _Value) -> _Value:
    wanted, accepts = item
    return (
        f"a list of one or more items, each {wanted}",
        lambda value: isinstance(value, tuple) and bool(value) and all(map(accepts, value)),
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


_TEXT: _Value = ("a string that is not empty", lambda value: isinstance(value, str) and bool(value))
_VALUES: dict[str, _Value] = {
    "name": _TEXT,
    "action": _one_of(Action),
    "on": _one_of(Side),
    "message": ("a string", lambda value: isinstance(value, str)),
    "retries": ("a whole number from 1 to 10", lambda value: type(value) is int and 1 <= value <= 10),
    "reason": _TEXT,
    "regex": _TEXT,
    "phrases": _list_of(_TEXT),
    "match": _one_of(PhraseMatch),
    "case_sensitive": ("true or false", lambda value: isinstance(value, bool)),
    "pii": _list_of(_one_of(PiiKind)),
    "regions": _list_of(_TEXT),
    # A schema is checked when it is compiled.
    "schema": ("a JSON Schema", lambda value: True),
    "constraint": ("a constraint, given from Python", lambda value: isinstance(value, Constraint)),
    "function": (
        "a synchronous function, given from Python",
        lambda value: callable(value) and not inspect.iscoroutinefunction(value),
    ),
    "judge": _TEXT,
    "model": (
        "a model's name, a loaded model, or an object with a `scores` method",
        lambda value: _TEXT[1](value) or hasattr(value, "classify") or hasattr(value, "scores"),
    ),
    "url": (
        "an http or https address",
        lambda value: isinstance(value, str) and value.startswith(("http://", "https://")),
    ),
    "api_key_env": _TEXT,
    "threshold": ("a number from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "timeout": (
        "a positive, finite number of seconds",
        lambda value: _is_number(value) and 0 < value < threading.TIMEOUT_MAX,
    ),
}
_SEARCHES = ("regex", "phrases", "pii")
_CHECKS = (*_SEARCHES, "schema", "constraint", "function", "judge")
_NEEDS = {
    "match": ["phrases"],
    "case_sensitive": ["phrases"],
    "model": ["judge"],
    "url": ["judge"],
    "api_key_env": ["url"],
    "threshold": ["judge"],
    "timeout": ["judge", "function"],
}
