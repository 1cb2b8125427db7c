"""What generation returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from handrail.constraints.base import Constraint
from handrail.generation.fields import Field, describe_forcing, measure_fields
from handrail.generation.request import Request
from handrail.generation.trace import Step

FinishReason = Literal["stop", "length", "abstained", "content_filter"]


class Verdict(Protocol):
    """As much of a guard's verdict as generation reads."""

    @property
    def text(self) -> str: ...
    @property
    def rejected(self) -> bool: ...


class Delta(NamedTuple):
    """The next piece of one of a job's outputs. It is never taken back."""

    output: int
    text: str
    steps: Sequence[Step]


@dataclass(frozen=True)
class Estimate:
    """What a run of the method smc learned about the model conditioned on a valid output."""

    probabilities: Mapping[str, float]  # of each output that was found
    valid_probability: float  # that the unconstrained model writes a valid output
    effective_sample_size: float  # the lowest at any step, out of the number of particles
    masking_distance: float  # total variation between per-step masking and the conditional


@dataclass(frozen=True)
class Result:
    """One output. docs/generation.md describes each attribute."""

    text: str
    finish_reason: FinishReason
    steps: tuple[Step, ...] = field(default=(), repr=False)
    fields: Mapping[str, Field] = field(default_factory=dict, repr=False)
    prompt_tokens: int = 0
    output_tokens: int = 0
    abstention: str | None = None
    estimate: Estimate | None = field(default=None, repr=False)
    is_proved_best: bool | None = None
    verdict: Verdict | None = field(default=None, repr=False)
    # None when the text is not an output of the constraint.
    constraint: Constraint | None = field(default=None, repr=False, compare=False)

    @cached_property
    def value(self) -> Any:
        """The text as its constraint parses it, or None after an abstention or a guard's rejection."""
        return None if self.constraint is None else self.constraint.parse(self.text)

    @property
    def allowed_mass(self) -> float:
        """The product of every step's allowed mass."""
        return math.prod(step.allowed_mass for step in self.steps)

    def weakest_steps(self, count: int = 5) -> list[Step]:
        """The steps with the least allowed mass, weakest first."""
        return sorted(self.steps, key=lambda step: step.allowed_mass)[:count]

    def _repr_html_(self) -> str:
        from handrail.generation.explanation import Explanation  # which is built on results

        return Explanation(self)._repr_html_()


def conclude(request: Request, steps: Sequence[Step], stop_offset: int | None = None) -> Result:
    """The result of a finished path, whose text ends at the byte where a stop string began, if one did."""
    # Only free text that was cut at the limit can end in half a character.
    text = b"".join(step.output for step in steps)[:stop_offset].decode(errors="ignore")
    fields = measure_fields(text, request.constraint.json_spans(text), steps)
    has_ended = steps[-1].is_end or stop_offset is not None
    finish_reason: FinishReason = "stop"
    if not has_ended or any(step.is_forced_by_budget for step in steps):
        finish_reason = "length"
    forced = [item for item in fields.items() if item[1].allowed_mass < (request.options.min_mass or 0)]
    abstention = describe_forcing(*min(forced, key=lambda item: item[1].allowed_mass)) if forced else None
    return Result(
        "" if abstention else text,
        "abstained" if abstention else finish_reason,
        tuple(steps),
        fields,
        prompt_tokens=len(request.prompt),
        output_tokens=len(steps),
        abstention=abstention,
        constraint=None if abstention else request.constraint,
    )
